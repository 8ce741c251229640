import json
import subprocess
import sys

import huggingface_hub
import pytest

from omnimem.base.errors import InputError
from omnimem.sources.hub import download_tier
from omnimem.sources.tiers import find_histories
from support.mock_hub import mock_hub


def tier_file(said):
    session = {"date": "2024-03-02", "dialogues": [{"user": said, "assistant": "Noted."}]}
    return json.dumps({"multi_session_dialogues": [session]}).encode()


FILES = {
    "data/00001/benchmark_128k.json": tier_file("one, short"),
    "data/00001/benchmark_512k.json": tier_file("one, long"),
    "data/00003/benchmark_512k.json": tier_file("three, long"),
    "crosswalk/datasets/original/esc50.jsonl": b"{}",
}


@pytest.fixture
def hub(tmp_path):
    with mock_hub(FILES, tmp_path / "cache") as server:
        yield server


def test_only_the_tier_is_fetched(hub, tmp_path):
    folder = download_tier("512K", None)
    assert sorted(hub.downloads) == ["data/00001/benchmark_512k.json", "data/00003/benchmark_512k.json"]
    assert folder.is_relative_to(tmp_path.resolve() / "cache")
    assert [history.character for history in find_histories(folder, "512k", None)] == ["00001", "00003"]


def test_only_the_character_is_fetched(hub):
    [history] = find_histories(download_tier("512k", "3"), "512k", "3")
    assert hub.downloads == ["data/00003/benchmark_512k.json"]
    assert history.turns(None, "raw")[0].text == "user: three, long\nassistant: Noted."


def test_nothing_is_fetched_twice(hub):
    assert download_tier("128k", None) == download_tier("128k", "1")
    assert len(hub.downloads) == 1


def test_the_repository_comes_from_the_environment(hub, monkeypatch):
    hub.repo = "mirror/tiers"
    with pytest.raises(InputError, match=r"jshmsjh/OmniMemBench.*Not Found"):
        download_tier("128k", None)
    with monkeypatch.context() as patch:
        patch.setenv("OMNIMEMBENCH_HF_REPO", "mirror/tiers")
        assert (download_tier("128k", None) / "data/00001/benchmark_128k.json").is_file()


def test_the_cached_copy_serves_offline(hub):
    folder = download_tier("512k", None)
    hub.stop()
    assert download_tier("512k", "1") == folder


def test_the_cached_copy_serves_when_the_client_gives_up(hub, monkeypatch):
    folder = download_tier("512k", None)
    download = huggingface_hub.snapshot_download

    def behind_a_proxy(*args, local_files_only=False, **options):
        if not local_files_only:
            raise RuntimeError("the proxy refused")
        return download(*args, local_files_only=True, **options)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", behind_a_proxy)
    assert download_tier("512k", None) == folder
    with pytest.raises(InputError, match="Cause: the proxy refused"):
        download_tier("128k", None)


def test_part_of_a_tier_does_not_pass_for_all_of_it_offline(hub):
    download_tier("512k", "1")
    hub.stop()
    with pytest.raises(InputError, match="--data"):
        download_tier("512k", None)


def test_an_unreachable_hub_is_met_with_another_way(hub):
    hub.stop()
    with pytest.raises(InputError) as caught:
        download_tier("512k", "1")
    command = "hf download jshmsjh/OmniMemBench --repo-type dataset --include 'data/00001/benchmark_512k.json'"
    assert command in str(caught.value)
    assert "--data" in str(caught.value)


@pytest.mark.parametrize("status", [401, 403, 500])
def test_a_refusal_is_reported_with_its_status(hub, status):
    hub.status = status
    with pytest.raises(InputError, match=f"--data.*{status}"):
        download_tier("512k", None)


def test_an_unknown_character_is_met_with_those_there_are(hub):
    with pytest.raises(InputError, match=r"no character '2'.*00001, 00003"):
        download_tier("512k", "2")
    assert hub.downloads == []


def test_a_repository_without_the_tier_is_named(hub):
    with pytest.raises(InputError, match=r"has no data/<character>/benchmark_1m\.json"):
        download_tier("1m", None)


def test_the_client_is_imported_only_when_needed():
    code = "import sys, omnimem.sources.hub; print('huggingface_hub' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
