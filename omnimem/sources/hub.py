"""OmniMemBench tier files from the Hugging Face hub. The hub has none of their media."""

import os
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from omnimem.base.errors import InputError
from omnimem.sources.tiers import character_name, tier_name

DEFAULT_REPO = "jshmsjh/OmniMemBench"


def download_tier(tier: str, character: str | None) -> Path:
    """Fetch one character's tier file, or everyone's, and return the folder that holds `data/`."""
    from huggingface_hub import snapshot_download

    tier = tier_name(tier)
    repo = os.environ.get("OMNIMEMBENCH_HF_REPO") or DEFAULT_REPO
    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    pattern = _pattern(tier, "*" if character is None else character_name(character))
    try:
        folder = Path(snapshot_download(repo, repo_type="dataset", allow_patterns=pattern, endpoint=endpoint))
    except Exception as error:  # the client's errors and those of its HTTP library share no base
        # The client turns to its cache by itself, but not when a proxy refuses.
        cached = _cached(repo, pattern)
        if cached is None:
            raise _unreachable(repo, pattern, error) from error
        folder = cached
    if not any(folder.glob(pattern)):
        raise _not_listed(repo, tier, character)
    return folder


def _pattern(tier: str, character: str) -> str:
    return f"data/{character}/benchmark_{tier}.json"


def _cached(repo: str, pattern: str) -> Path | None:
    """Return the cached copy, if it has every file that matches."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, LocalEntryNotFoundError

    try:
        return Path(snapshot_download(repo, repo_type="dataset", allow_patterns=pattern, local_files_only=True))
    except (HFValidationError, LocalEntryNotFoundError):
        return None


def _unreachable(repo: str, pattern: str, error: Exception) -> InputError:
    cause = " ".join(str(error).split()) or type(error).__name__
    return InputError(
        f"Cannot download the dataset {repo}. Check the connection, HF_ENDPOINT and HF_TOKEN. "
        f"Or run `hf download {repo} --repo-type dataset --include '{pattern}' --local-dir OmniMemBench` "
        f"on a machine that reaches the hub, copy that folder here and pass it as --data. Cause: {cause}"
    )


def _not_listed(repo: str, tier: str, character: str | None) -> InputError:
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        paths = [file.path for file in get_cached_repo_tree(repo, repo_type="dataset")]
    except CachedRepoTreeNotFoundError:
        return InputError(f"The cached copy of {repo} lacks these files. Go online, or pass --data.")
    characters = sorted(PurePosixPath(path).parent.name for path in paths if fnmatchcase(path, _pattern(tier, "*")))
    if not characters:
        return InputError(f"{repo} has no {_pattern(tier, '<character>')}. Check OMNIMEMBENCH_HF_REPO.")
    return InputError(
        f"{repo} has no character {character!r} in the {tier} tier. Choose one that it has: {', '.join(characters)}."
    )
