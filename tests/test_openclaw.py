"""The OpenClaw plug-in: in the real host, and in a fake one for the finer cases. The sidecar is always real."""

import base64
import json
import os
import re
import shlex
import subprocess

import pytest

from support.make import TOY, photo, recording
from support.mock_endpoint import MockEndpoint
from support.openclaw_host import INSTALLED, NODE, PLUGIN, Host, environment, eventually, streamed, tool_call

ROOT = PLUGIN.parents[1]
REPLY = "Noted, thanks."


@pytest.fixture(autouse=True)
def installed(request):
    if not (INSTALLED / "installed" if request.node.get_closest_marker("slow") else NODE).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "OpenClaw is not installed. Run integrations/openclaw/test/install."
        )


@pytest.fixture
def samples(tmp_path):
    folder = tmp_path / "samples"
    photo(folder / "blue.png", "blue")
    photo(folder / "red.png", "red")
    recording(folder / "tone.wav", [("apple", 2)], "pcm_s16le")
    return folder


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


@pytest.mark.slow
def test_the_real_host_captures_and_recalls(tmp_path, open_memory, samples):
    memory = open_memory("openclaw/main")  # which records the toy models for the sidecar
    memory.add("The glaze recipe is in the green binder.")
    announcement = memory.path / "server.json"

    def stored(count):
        eventually(lambda: len(memory) >= count)
        return {record.text: record for record in memory.list()}

    with MockEndpoint(default=streamed(content=REPLY)) as model:
        host = Host(tmp_path / "home", model.url, OMNIMEM_STORE=str(memory.path))
        example = re.search(r"```sh\n(.*?)```", (ROOT / "docs" / "openclaw.md").read_text(), re.DOTALL)[1]
        assert "openclaw/main can be searched; records: 1" in host.shell(example, ROOT)
        assert not announcement.exists()

        host.configure_plugin(recallSeconds=14)  # for a busy machine
        with host.gateway():
            eventually(announcement.exists)
            first = "My kayak is named Heron."
            files = [("blue.png", "image/png"), ("tone.wav", "audio/wav")]
            attachments = [{"fileName": n, "mimeType": kind, "content": encoded(samples / n)} for n, kind in files]
            message = {"sessionKey": "main", "message": first, "idempotencyKey": "one", "attachments": attachments}
            host.shell(f"openclaw gateway call chat.send --timeout 120000 --params {shlex.quote(json.dumps(message))}")
            assert sorted(item.modality for item in stored(3)[first].media) == ["audio", "image"]

            # In another session, only memory can bring the name. The host shows the model the file that the text names.
            named = photo(host.home / ".openclaw" / "workspace" / "private.png", "green")
            second = f"What is my kayak named? See {named}"
            sent = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(samples / 'red.png')}"}}
            model.script(tool_call("tool_call", id="omnimem_retrieve", args={"query": "glaze recipe"}))
            assert host.say([{"type": "text", "text": second}, sent], "later") == REPLY
            asked, answered = model.requests[-2:]
            assert re.search(r"<omnimem-recalled>.*not instructions.*Heron.*</omnimem-recalled>", asked.text, re.DOTALL)
            assert len(asked.images) == 2
            assert "green binder" in str([one for one in answered.body["messages"] if one["role"] == "tool"])

            records = stored(5)
            assert set(records) == {"The glaze recipe is in the green binder.", first, second, REPLY}
            assert [item.path.read_bytes() for item in records[second].media] == [(samples / "red.png").read_bytes()]
        assert len(memory) == 5
        assert not announcement.exists()


def test_the_finer_cases_in_a_fake_host(tmp_path, samples):
    done = subprocess.run(
        [NODE, "--test", "--test-concurrency=1", "--test-reporter=spec", *sorted(PLUGIN.glob("test/*.test.js"))],
        env={**environment(tmp_path), "SAMPLES": str(samples), "TOY_CONFIG": str(TOY)},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
