"""Chat exports, through `index`. The samples are our own, in the shapes that the apps write."""

import json
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from omnimem import InputError, cli
from omnimem.sources import formats
from omnimem.sources.exports import SourceTurn
from support.make import TOY, photo, recording

MORNING = 1709335800  # 2024-03-02 07:30 at UTC+8, and the day before in UTC


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def zipped(folder, name="export"):
    return Path(shutil.make_archive(folder.with_name(name), "zip", folder.parent, folder.name))


def said(memory):
    return [(one.speaker, one.text, *(item.modality for item in one.media)) for one in reversed(memory.list())]


def node(parent, role, *parts, **more):
    content = {"content_type": "multimodal_text", "parts": parts}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **more}}


def telegram(*messages):
    common = {
        "type": "message",
        "date": "2024-03-02T00:30:00",
        "date_unixtime": str(MORNING),
        "from": "Ana",
        "text": "",
    }
    numbered = [{"id": number, **common, **message} for number, message in enumerate(messages, start=1)]
    return {"name": "Clay", "type": "private_group", "id": 7, "messages": numbered}


def test_chatgpt_follows_the_current_branch_over_several_files(memory, tmp_path):
    root = tmp_path / "gpt"
    photo(root / "file-Ab1-bowl.png", "blue"), photo(root / "file_0d.dat", "red", format="PNG")
    photo(root / "file-Old-draft.png", "green")
    (root / "c2" / "audio").mkdir(parents=True)
    recording(root / "c2" / "audio" / "file_0e-1.flac", [("cherry", 1)])
    first = {
        "root": {"parent": None, "message": None},
        "s": node("root", "system", ""),
        "u": node("s", "user", {"asset_pointer": "file-service://file-Ab1"}, "Glaze?", create_time=MORNING + 60),
        "old": node("u", "assistant", "Tenmoku", {"asset_pointer": "file-service://file-Old"}, create_time=2e9),
        "call": node("u", "assistant", "draw()", recipient="dalle.text2im"),
        "tool": node("call", "tool", {"asset_pointer": "sediment://file_0d"}, "Do not mention this"),
        "a": node("tool", "assistant", "Celadon\ue200cite\ue202turn0\ue201 \ud83d", metadata=None),
    }
    voice = {"audio_asset_pointer": {"asset_pointer": "sediment://file_0e"}, "video_container_asset_pointer": None}
    second = {"u": node(None, "user", {"text": "Hello"}, voice, {"asset_pointer": "sediment://file_0"})}
    write(root / "conversations-000.json", [{"id": "c1", "title": "Clay", "mapping": first, "current_node": "a"}])
    write(root / "conversations-001.json", [{"id": "c2", "create_time": MORNING + 99, "mapping": second}])
    report = memory.index(root)
    assert said(memory) == [
        ("user", "Glaze?", "image"),
        ("assistant", "", "image"),
        ("assistant", "Celadon \ufffd"),
        ("user", "Hello", "audio"),
    ]
    oldest = memory.list()[-1]
    assert (oldest.at.isoformat(), oldest.metadata["chat"]) == ("2024-03-02T07:31:00+08:00", "Clay")
    assert [one.reason for one in report.skipped] == [
        "the chat was read, and only these were left out: "
        "messages on abandoned branches (1); system, tool and reasoning messages (2)"
    ]
    assert [one.missing for one in report.failed] == [True]
    archive = zipped(root)
    assert (memory.index(archive).added, memory.index(archive).unchanged) == (0, 4)
    shutil.rmtree(root)
    assert memory.search("blue")[0].record.media[0].path.is_relative_to(memory.path)
    assert memory.check().problems == []


def test_claude_has_its_words_in_either_field_and_its_documents_as_text(memory, tmp_path):
    blocks = [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "Cone six"}]
    attached = {
        "attachments": [{"file_name": "log.txt", "extracted_content": "1220 C"}],
        "files": [{"file_name": "a.png"}],
    }
    messages = [
        {"uuid": "1", "sender": "human", "text": "How hot?", "created_at": "2024-03-01T23:30:00.000000Z", **attached},
        {"uuid": "2", "sender": "assistant", "text": "", "content": blocks},
        {"uuid": "3", "sender": "assistant", "text": "", "content": []},
        {"uuid": "4", "sender": "human", "text": "Too late", "created_at": "9999-01-01T00:00:00Z"},
    ]
    report = memory.index(write(tmp_path / "renamed.json", [{"uuid": "c", "name": "", "chat_messages": messages}]))
    assert said(memory) == [("user", "How hot?\n\n[log.txt]\n1220 C"), ("assistant", "Cone six")]
    assert len(memory.list(after="2024-03-02", before="2024-03-02")) == 2
    assert (report.skipped[0].reason, [one.missing for one in report.failed]) == (
        "the chat was read, and only these were left out: empty messages (1)",
        [True, False],
    )


def test_telegram_gains_edits_and_files_and_keeps_corrections_and_forgetting(memory, tmp_path):
    left_out = "(File not included. Change data exporting settings to download.)"
    rest = [{"text": "Secret"}, {"text": "Tpyo"}, {"type": "service", "action": "pin_message"}]
    old = write(
        tmp_path / "old" / "result.json",
        telegram({"text": ["Fire at ", {"type": "bold", "text": "nine"}]}, {"photo": left_out}, *rest),
    )
    report = memory.index(old)
    assert said(memory)[:2] == [("Ana", "Fire at nine"), ("Ana", "")]
    assert [(one.id, one.missing) for one in report.failed] == [(report.ids[1], True)]
    memory.forget(report.ids[2]), memory.update(report.ids[3], text="Typo")
    new = tmp_path / "new"
    photo(new / "chats" / "a.png", "blue"), photo(new / "chats" / "a_thumb.png", "red")
    chat = telegram(
        {"text": "Fire at ten", "edited_unixtime": str(MORNING + 9)},
        {"file": "chats/a.png", "thumbnail": "chats/a_thumb.png"},
        *rest,
        {"poll": {"question": "When?", "answers": [{"text": "Monday"}]}},
    )
    write(new / "result.json", {"about": "", "chats": {"list": [chat]}})
    report = memory.index(new)
    assert (report.added, report.updated, report.unchanged, report.forgotten) == (1, 2, 1, 1)
    assert memory.index(old).failed == []
    assert said(memory) == [("Ana", "Fire at ten"), ("Ana", "", "image"), ("Ana", "Typo"), ("Ana", "When?, Monday")]
    assert (len(memory.search("ten")), memory.search("nine")) == (1, [])
    assert memory.index(new.rename(tmp_path / "moved")).updated == 1
    assert memory.search("blue")[0].record.media[0].path.is_file()


def test_an_export_among_other_files_takes_only_its_own(memory, tmp_path):
    root = tmp_path / "home"
    lines = [f"02/03/2024, 09:15 - Ana: {name} (file attached)" for name in ("a.png", "b.vcf", "c.png", "d.png")]
    write(root / "WhatsApp Chat with Bo.txt", "\n".join(lines))
    (
        photo(root / "a.png", "blue"),
        write(root / "b.vcf", "BEGIN:VCARD"),
        write(root / "c.png", "12"),
        photo(root / "x.png", "red"),
    )
    write(root / "server.txt", "[2024-03-02 10:00:00] INFO: up\n[2024-03-02 10:00:01] INFO: down")
    write(root / "other" / "conversations.json", {"mapping": {"a": 1}, "author": "me"})
    write(root / "rows.jsonl", {"text": "spam", "label": 1}), zipped(root / "other")
    report = memory.index(root)
    undated, unknown = report.failed
    assert (report.added, "--date-order" in undated.reason, "'label'" in unknown.reason) == (2, True, True)
    assert {Path(one.source).name for one in report.skipped} == {"conversations.json", "export.zip"}
    (root / "rows.jsonl").unlink()
    report = memory.index(root, date_order="dmy")
    assert (report.added, [one.missing for one in report.failed]) == (4, [False, True])
    memory.forget(memory.search("blue")[0].record.id)
    assert (memory.index(root, date_order="dmy").added, memory.search("blue")) == (0, [])


def test_an_import_that_stores_nothing_is_an_error(memory, tmp_path):
    path = write(tmp_path / "a" / "result.json", telegram({"type": "service"}))
    with pytest.raises(InputError, match=r"no message to store \(system notices: 1\)"):
        memory.index(path)
    write(path, path.read_text()[:-9])
    with pytest.raises(InputError, match=r"export\.zip.a.result\.json is not valid JSON"):
        memory.index(zipped(path.parent))
    with pytest.raises(InputError, match="date_order must be"):
        memory.index(path, date_order="day first")


def test_nothing_outside_an_export_is_read_or_written(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("omnimem.ingest.acquire.download", lambda *_: pytest.fail("fetched"))
    outside = photo(tmp_path / "private.png", "red")
    paths = ["../private.png", str(outside), "link.png", "https://example.invalid/a.png"]
    chat = write(tmp_path / "chat" / "result.json", telegram(*({"photo": path} for path in paths)))
    (chat.parent / "link.png").symlink_to(outside)
    assert len(memory.index(chat.parent).failed) == 4
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(chat, "result.json")
        archive.writestr("../private.png", b"overwritten")
        archive.writestr("turns.jsonl", json.dumps({"text": "Look", "media": [paths[-1]]}))
    assert len(memory.index(tmp_path / "a.zip").failed) == 5
    assert (len(memory), any(one.media for one in memory.list()), outside.read_bytes()[1:4]) == (5, False, b"PNG")


def test_a_zip_expands_only_so_far(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("omnimem.sources.bundles.MIN_EXPANDED_BYTES", 0)
    chat = write(tmp_path / "chat" / "result.json", telegram({"file": "big.bin"}))
    write(chat.with_name("big.bin"), " " * 10**6)
    report = memory.index(zipped(chat.parent))
    assert (report.added, ["100 times its size" in one.reason for one in report.failed]) == (1, [True])
    write(chat, chat.read_text() + " " * 10**6)
    with pytest.raises(InputError, match="100 times its size"):
        memory.index(zipped(chat.parent))
    assert not list((memory.path / "staging").glob("*/*"))


def test_our_own_export_is_read_as_import_reads_it(memory, open_memory, tmp_path):
    kept = memory.add("Kiln", [(photo(tmp_path / "a.png", "blue"), "Bowls")], at="2024-03-02", speaker="Ana")
    memory.update(kept.id, text="Kiln day"), memory.pin(kept.id), memory.forget(memory.add("Secret", id="s").id)
    memory.export(tmp_path / "out")
    other = open_memory("other")
    assert (other.index(zipped(tmp_path / "out")).added, other.index(tmp_path / "out").unchanged) == (1, 1)
    assert (other.history(kept.id), other.retention(kept.id).pinned) == (memory.history(kept.id), True)
    assert other.index(write(tmp_path / "late.jsonl", {"id": "s", "text": "Secret"})).forgotten == 1


def test_the_documented_example_runs(tmp_path, monkeypatch, capsys, models):
    page = (Path(__file__).parents[1] / "docs" / "imports.md").read_text()
    [(name, chat, commands)] = re.findall(r"`([^`]+txt)`:\n\n```text\n(.*?)```\n\n```sh\n(.*?)```", page, re.DOTALL)
    write(tmp_path / name, chat + "02/03/2024, 09:18 - Bo: <Media omitted>")
    monkeypatch.chdir(tmp_path)
    for command in commands.splitlines():
        monkeypatch.setattr(sys, "argv", [*shlex.split(command), "--config", str(TOY)])
        with pytest.raises(SystemExit) as exited:
            cli.main()
        assert exited.value.code == 0
    output = capsys.readouterr().out
    assert all(words in output for words in ("3 added", "missing: 1 file", "2024-03-02", "Use the celadon glaze"))


def test_a_zip_that_was_cut_short_fails_and_one_without_chats_is_skipped(memory, tmp_path):
    write(tmp_path / "in/notes/kiln.txt", "Kiln day")
    whole = Path(zipped(tmp_path / "in/notes"))
    (tmp_path / "in/cut.zip").write_bytes(whole.read_bytes()[:-30])
    report = memory.index(tmp_path / "in")
    assert [(Path(one.source).name, "get it again" in one.reason) for one in report.failed] == [("cut.zip", True)]
    assert [(Path(one.source), "unzip it" in one.reason) for one in report.skipped] == [(whole, True)]


def test_a_new_source_needs_only_its_reader_and_a_line_in_the_table(memory, tmp_path, monkeypatch):
    def read_events(export, path):
        return [SourceTurn(text, at="2024-03-02", id=id) for id, text in map(str.split, path.read_text().splitlines())]

    calendar = formats.ExportFormat((".events",), lambda export: True, read_events)
    document = formats.DocumentFormat((".loud",), lambda path: path.read_text().lower())
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, calendar, document])
    write(tmp_path / "in" / "a.events", "e1 Dentist\ne2 Garage"), write(tmp_path / "in" / "b.loud", "KILN DAY")
    assert memory.index(tmp_path / "in").added == 3
    memory.forget("e1")
    report = memory.index((tmp_path / "in").rename(tmp_path / "moved"))
    assert (report.added, report.forgotten, [one.text for one in memory.list()]) == (0, 1, ["kiln day", "Garage"])
