"""Store a benchmark's history whole, since a score without its media would measure something else."""

from omnimem.base.errors import MediaError
from omnimem.base.types import Describe, OnProgress
from omnimem.cli.output import counted
from omnimem.memory import Memory
from omnimem.sources.tiers import rebuild_command, unread_media
from omnimem_eval.types import Case


def index_case(
    memory: Memory, case: Case, progress: OnProgress, describe: Describe | None = None, allow_missing: bool = False
) -> int:
    """Return the number of media files that could not be read. Unless that is allowed, one raises `MediaError`."""
    failed = memory.add_many(case.turns, describe=describe, progress=progress).failed
    if (unread := unread_media(case.turns, failed)) and not allow_missing:
        remedy = "Put them in place, or take them out of the history."
        if case.benchmark == "omnimembench":
            remedy = (
                f"Run `{rebuild_command([case.id])}` in the benchmark's clone. `omnimem eval omnimembench` takes the "
                "folder that holds multimodal/ as --media, and with --allow-missing-media runs without such files."
            )
        raise MediaError(
            f"{counted(len(unread), 'media file')} of the history {case.id} could not be read, such as "
            f"{unread[0].source}: {unread[0].reason}. {remedy}"
        )
    return len({failure.source for failure in failed})
