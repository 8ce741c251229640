"""The HTTP interface, through a real server and a real client."""

import base64
import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import httpx
import pytest
from PIL import Image

from omnimem import Attachment, Memory
from omnimem.server.batching import Batcher
from omnimem.server.consolidator import Consolidator
from omnimem.server.jobs import Jobs
from omnimem.server.keys import Grant
from omnimem.server.sources import Allowed
from support.make import TOY, photo, recording, video


def finished(client, started):
    assert started.status_code == 202, started.text
    return client.get(f"/v1/jobs/{started.json()['id']}", params={"wait": 60}).json()


def ids(reply):
    return [one.get("record", one)["id"] for one in reply.json()]


def test_a_record_is_added_found_corrected_and_forgotten(serve, tmp_path):
    client, id = serve(), {"id": "a/../b?c"}
    data = base64.b64encode(photo(tmp_path / "a.png", "blue").read_bytes()).decode()
    turn = {"text": "Kiln day", "at": "2024-03-02T07:00+08:00", "media": [{"data": data, "name": "a.png"}], **id}
    assert client.post("/v1/records", json=turn).json()["media"][0]["modality"] == "image"
    assert ids(client.post("/v1/search", json={"query": "blue", "before": "2024-03-02"})) == [id["id"]]
    assert ids(client.get("/v1/records", params={"after": "2024-03-02", "before": "2024-03-02"})) == [id["id"]]
    assert ids(client.get("/v1/records", params={"before": "2024-03-01"})) == []
    assert "Kiln day" in client.post("/v1/context", json={"question": "kiln"}).json()["text"]
    assert client.post("/v1/ask", json={"question": "What happened on kiln day?"}).json().keys() >= {"evidence"}
    assert client.post("/v1/records", json={**turn, "text": "Other"}).status_code == 409
    assert client.patch("/v1/record", params=id, json={"text": "Glaze day"}).json()["at"].startswith("2024-03-02T07")
    assert [one["text"] for one in client.get("/v1/record/history", params=id).json()] == ["Kiln day", "Glaze day"]
    client.post("/v1/record/pin", params=id)
    assert client.get("/v1/record/retention", params=id).json()["pinned"]
    assert client.delete("/v1/record", params=id).status_code == 204
    assert client.get("/v1/record", params=id).json()["error"] == "NotFoundError"


def test_every_method_of_memory_has_a_route(serve):
    paths = serve().get("/openapi.json").json()["paths"]
    offered = {operation["operationId"] for path in paths.values() for operation in path.values()}
    assert {name for name in vars(Memory) if name[0] != "_"} - offered == {"close", "for_namespace", "workspace"}


def test_uploads_come_back_in_ranges_as_thumbnails_and_as_clips(serve, tmp_path):
    client = serve()
    path = video(tmp_path / "v.mp4", [("red", 2), ("green", 2)], sound=[("apple", 4)])
    sent = client.post("/v1/records/upload", files={"files": path.open("rb")}, data={"turn": '{"text": "Hi"}'}).json()
    url = f"/v1/media/{sent['media'][0]['id']}"
    part = client.get(url, headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.content) == (206, path.read_bytes()[10:20])
    assert part.headers["content-type"] == "video/mp4"
    frame = Image.open(io.BytesIO(client.get(f"{url}/picture", params={"second": 3, "side": 32}).content))
    assert frame.width == 32 and frame.getpixel((5, 5))[1] > 150
    assert client.get(f"{url}/clip", params={"start": 1, "end": 2}).content[:4] == b"RIFF"
    example = {"files": photo(tmp_path / "g.png", "green").open("rb")}
    assert ids(client.post("/v1/search/upload", files=example)) == [sent["id"]]
    refused = client.post("/v1/records/upload", files={"files": ("notes.png", b"no picture")})
    assert (refused.status_code, len(client.get("/v1/records").json())) == (400, 1)
    assert "Cannot read notes.png" in refused.json()["message"]


def test_files_are_dated_as_in_a_folder_and_sending_them_again_adds_nothing(serve, memory, tmp_path):
    client = serve()

    def send(name, content, **turn):
        body = {"turn": json.dumps({"modified": [1_600_000_000], **turn})}
        reply = client.post("/v1/records/files", files={"files": (name, content)}, data=body).json()
        return reply["at"][:7], reply["metadata"].get("date_source"), reply["id"]

    film = video(tmp_path / "v.mp4", [("red", 1)], metadata={"creation_time": "2018-07-14T12:00:00Z"}).read_bytes()
    red, blue = (photo(tmp_path / f"{colour}.png", colour).read_bytes() for colour in ("red", "blue"))
    assert send("VID_20230514.mp4", film)[:2] == ("2018-07", "content")
    assert send("../IMG-20230514-WA0001.png", blue)[:2] == ("2023-05", "name")
    assert send("a.png", red, at="2024-03-02")[:2] == ("2024-03", None)
    worded, first = send("a.png", red, text="Just now"), send("a.png", red)
    assert worded[1] is None and worded == send("a.png", red, text="Just now")
    assert first[:2] == ("2020-09", "modified")
    assert send("copy.png", red, modified=[]) == first and len(memory) == 5
    memory.forget(first[2])
    assert send("a.png", red) == send("a.png", red) != first and len(memory) == 5


def test_an_uploaded_note_or_chat_is_stored_as_in_a_folder(serve, memory, tmp_path):
    client, folder, indexed = serve(), tmp_path / "in", memory.for_namespace("indexed")
    picture = base64.b64encode(photo(folder / ".red.png", "red").read_bytes())
    files = {
        "kiln.md": b"---\ndate: 2021-03-04\n---\nThe kiln ![](data:image/png;base64,%s)" % picture,
        "2022-05-06 café.TXT": "Le café est fermé.\r\n".encode("utf-16"),
        "plain.markdown": b"Buy clay.",
        "WhatsApp Chat with Ana.txt": b"25/03/2023, 10:00 - Ana: Lunch?\n25/03/2023, 10:01 - Bo: At noon.\n",
    }

    def send(name, content, **turn):
        body = {"turn": json.dumps({"modified": [1_600_000_000], **turn})}
        return client.post("/v1/records/files", files={"files": (name, content)}, data=body).json()

    def held(own):
        return [(one.text, one.at, one.speaker, one.session, one.metadata, len(one.media)) for one in own.list()]

    for name, content in files.items():
        (folder / name).write_bytes(content)
        os.utime(folder / name, (1_600_000_000, 1_600_000_000))
        assert send(name, content)["id"] == send(name, content)["id"]
    indexed.index(folder)
    assert held(memory) == held(indexed) and len(memory) == 5
    assert send("a.txt", b"Buy glaze.", text="My list")["text"] == "My list\n\nBuy glaze."
    assert send("a.txt", b" \n")["message"].startswith("a.txt is empty")
    assert send("a.md", bytes(range(256)))["message"].startswith("Cannot read a.md: it is binary")


def test_jobs_report_progress_results_and_failures(serve, tmp_path):
    photo(tmp_path / "in" / "album" / os.fsdecode(b"caf\xe9.png"), "red")
    client = serve(allowed=Allowed([tmp_path / "in"]))
    job = finished(client, client.post("/v1/index", json={"paths": [str(tmp_path / "in" / "album")]}))
    assert (job["state"], job["result"]["added"], job["done"]) == ("done", 1, job["total"])
    assert len(client.get("/v1/records").json()) == 1
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "My cello is from Cremona"}]
    assert finished(client, client.post("/v1/records/many", json={"messages": messages}))["result"]["added"] == 1
    out = str(tmp_path / "in" / "out")
    assert finished(client, client.post("/v1/export", json={"folder": out}))["state"] == "done"
    assert "empty" in finished(client, client.post("/v1/export", json={"folder": out}))["error"]
    assert finished(client, client.post("/v1/import?namespace=bo", json={"source": out}))["result"]["added"] == 2
    assert finished(client, client.post("/v1/check", json={}))["result"]["problems"] == []


def test_a_jobs_result_no_longer_names_what_has_been_forgotten(serve, memory, tmp_path):
    client = serve(allowed=Allowed([tmp_path]))
    turns = [{"text": "Hi", "id": id, "media": [{"source": str(tmp_path / f"{id}.png")}]} for id in ("gone", "kept")]
    finished(client, client.post("/v1/records/many", json={"turns": turns}))
    assert "gone" in finished(client, client.post("/v1/consolidate", json={"now": "2999-01-01"}))["result"]["moves"]
    memory.add("Hi", [Attachment(absent := photo(tmp_path / "gone-too.png", "red"), copy=False)], id="moved")
    absent.unlink()
    assert "gone-too" in str(finished(client, client.post("/v1/check"))["result"])
    memory.forget("gone")
    memory.forget("moved")
    jobs = client.get("/v1/jobs")
    added = jobs.json()[0]["result"]
    assert "gone" not in jobs.text
    assert (added["added"], added["ids"], [one["id"] for one in added["failed"]]) == (2, ["kept"], ["kept"])


def test_what_another_process_writes_and_forgets_is_seen_by_the_next_request(serve, memory):
    client = serve()
    client.post("/v1/records", json={"text": "Kiln day", "id": "old"})
    assert ids(client.post("/v1/search", json={"query": "kiln"})) == ["old"]
    code = "import omnimem; m = omnimem.Memory(); m.add('Kiln night', id='new'); m.forget('old')"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert ids(client.post("/v1/search", json={"query": "kiln"})) == ["new"]


def test_concurrent_adds_share_batches_and_a_bad_one_fails_alone(serve, memory, models):
    client = serve()
    memory.add("Taken", id="13")

    def add(number):
        return client.post("/v1/records", json={"text": f"Entry number{number}", "id": str(number)}).status_code

    with ThreadPoolExecutor(16) as threads:
        statuses = [*threads.map(add, range(64))]
    assert statuses == [200] * 13 + [409] + [200] * 50
    assert len(memory) == 64 and max(models.batches["passages"]) > 1
    assert memory.check().problems == []


def test_calls_that_queue_up_run_as_one_batch():
    entered, go_on, batches = threading.Event(), threading.Event(), []

    def invert(numbers):
        batches.append(len(numbers))
        entered.set()
        go_on.wait()
        return [1 / number for number in numbers]

    batcher = Batcher(invert)
    with ThreadPoolExecutor(4) as threads:
        futures = [threads.submit(batcher, 1)]
        entered.wait()
        futures += [threads.submit(batcher, number) for number in (2, 0, 4)]
        while len(batcher._waiting) < 3:
            time.sleep(0.01)
        go_on.set()
    assert isinstance(futures.pop(2).exception(), ZeroDivisionError)
    assert [one.result() for one in futures] == [1, 0.5, 0.25] and batches == [1, 3, 1, 1, 1]


@pytest.mark.parametrize("is_own", [True, False])
def test_a_namespace_is_consolidated_after_its_writes_whoever_made_them(memory, monkeypatch, is_own):
    monkeypatch.setattr("omnimem.server.consolidator._LOOK_SECONDS", 0.1)
    consolidator = Consolidator(memory, list if is_own else memory.namespaces, pause=0)
    (ana := memory.for_namespace("ana")).add("I live in Bristol, near the harbour.")
    if is_own:
        consolidator.touch("ana")
    until = time.monotonic() + 120
    while not ana.episodes() and time.monotonic() < until:
        time.sleep(0.1)
    consolidator.close()
    assert ana.facts() and not consolidator.problems


def test_commands_use_the_server_of_their_store_and_survive_its_death(serve, omnimem, memory, tmp_path, monkeypatch):
    serve()
    announcement = (memory.path / "server.json").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(Memory, "__init__", None)
        id = omnimem("add", "Voicemail", "--media", recording(tmp_path / "a.flac", [("cherry", 1)])).out.strip()
        assert "a.flac" in omnimem("search", "cherry").out
        assert id in omnimem("search", "--media", tmp_path / "a.flac", "--json").out
        assert omnimem("ask", "What was in the voicemail?").out
        assert "not a date" in omnimem("search", "cherry", "--after", "soon", status=1).err
    assert "a.flac" in omnimem("search", "cherry", "-k", 2000).out
    for stale in (announcement.replace('"key": "', '"key": "x'), "{"):
        (memory.path / "server.json").write_text(stale)
        assert "a.flac" in omnimem("search", "cherry").out


@pytest.fixture
def command(tmp_path):
    """The address and the key of a server that was started without one."""
    arguments = [sys.executable, "-m", "omnimem", "serve", "--port", "0", "--config", TOY, "--no-consolidate"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1].split("/#key=")
        finally:
            process.terminate()
    assert process.returncode == 0 and not (tmp_path / "store" / "server.json").exists()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_with_what_was_forgotten_erased(tmp_path, ending):
    def is_on_disk():
        return any(b"Zanzibar" in path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())

    arguments = [sys.executable, "-m", "omnimem", "serve", "--port", "0", "--config", TOY, "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            headers = {"Authorization": f"Bearer {json.loads((tmp_path / 'store/server.json').read_text())['key']}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
                client.post("/v1/records", json={"text": "Zanzibar", "id": "t"})
                assert is_on_disk() and client.delete("/v1/record?id=t").is_success
        finally:
            process.send_signal(ending)
    assert process.returncode == 0 and not is_on_disk()


def test_a_job_that_a_stop_overtakes_is_logged(memory, caplog):
    jobs = Jobs()

    def endless(progress):
        while True:
            progress("Waiting", 0, 1)

    started = [jobs.start(kind, "default", memory, endless) for kind in ("index", "add_many")]
    jobs.close()
    assert [job.state for job in jobs.visible_to(Grant(frozenset("*"))).values()] == ["failed"] * len(started)
    assert "The job add_many failed: The server was stopped" in caplog.text


def test_whoever_adds_a_file_that_is_cut_short_is_told(serve, omnimem, tmp_path):
    path = recording(tmp_path / "cut.flac", [("cherry", 12)])
    client, whole = serve(), path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert "warnings" not in client.post("/v1/records/upload", files={"files": ("a.flac", whole)}).json()
    [warning] = client.post("/v1/records/upload", files={"files": ("b.flac", path.read_bytes())}).json()["warnings"]
    assert warning.startswith("b.flac is cut short at 0:0")
    assert re.search(r"Warning: cut.flac is cut short.* kept\.$", omnimem("add", "--media", path).err, re.M)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_no_key_is_printed_into_a_log(memory, omnimem, tmp_path, monkeypatch, options):
    seen = {}

    def look(thread):
        seen.update(
            {path.name: (path.read_text(), path.stat().st_mode & 0o777) for path in memory.path.glob("server.*")}
        )

    monkeypatch.setattr("omnimem.server.process.stoppable", lambda: nullcontext(look))
    with (tmp_path / "log").open("w") as log, redirect_stdout(log):
        errors = omnimem("serve", "--port", 0, "--no-consolidate", *options).err
    announced, printed = json.loads(seen["server.json"][0]), (tmp_path / "log").read_text()
    assert announced["key"] not in printed + errors and not [*memory.path.glob("server.*")]
    if options:
        assert json.loads(printed)["url"] == announced["url"]
    else:
        assert printed.split()[-1] == (memory.path / "server.html").as_uri()
        assert (
            f"{announced['url']}/#key={announced['key']}" in seen["server.html"][0] and seen["server.html"][1] == 0o600
        )


def test_the_documented_example_runs(command, tmp_path):
    page = (Path(__file__).parent.parent / "docs" / "server.md").read_text()
    example = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("http://127.0.0.1:8765", command[0])
    photo(tmp_path / "bowls.jpg", "blue")
    done = subprocess.run(["bash", "-ec", example], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.count('"name": "bowls.jpg"') >= 2


def test_schemathesis_finds_no_fault(command, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    examples = os.environ.get("FUZZ_EXAMPLES", "4")
    options = ["--checks", checks, "--max-examples", examples, "--seed", "1", "--phases", "examples,fuzzing"]
    program = Path(sys.executable).with_name("schemathesis")
    options += ["--header", f"Authorization: Bearer {command[1]}"]
    arguments = [program, "run", f"{command[0]}/openapi.json", *options, "--exclude-path", "/v1/reembed"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_misspelt_request_is_refused_and_changes_nothing(serve, tmp_path):
    client, files = serve(), {"files": photo(tmp_path / "a.png", "blue").read_bytes()}
    record = client.post("/v1/records/upload", files=files).json()
    for reply, cause in [
        (client.delete("/v1/records", params={"before": "2020-01-01", "confirm": "default"}), "parameter 'before'"),
        (client.delete("/v1/records"), "forgets all of 'default'"),
        (client.post("/v1/records", params={"namspace": "ana"}, json={"text": "Mine"}), "It takes namespace"),
        (client.post("/v1/records/upload", files=files, data={"text": "Mine"}), "form field 'text'"),
        (client.post("/v1/records", content='{"text": "Mine"}'), "Content-Type"),
    ]:
        assert reply.is_client_error and cause in reply.json()["message"]
    assert ids(client.get("/v1/records")) == [record["id"]]
    assert client.head("/health").is_success and client.head(f"/v1/media/{record['media'][0]['id']}").is_success
    assert finished(client, client.post("/v1/check"))["state"] == "done"
