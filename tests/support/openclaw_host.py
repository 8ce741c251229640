"""The real OpenClaw, in a home of its own, with a mock endpoint as its only model."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from support.mock_endpoint import Response

PLUGIN = Path(__file__).parents[2] / "integrations" / "openclaw"
INSTALLED = PLUGIN / "test" / "host"
NODE = INSTALLED / "node" / "node_modules" / ".bin" / "node"
TOKEN = "the-token-of-this-test-gateway"


def streamed(**delta):
    """The host reads a model's reply as server-sent events."""
    choices = [
        {"index": 0, "delta": {"role": "assistant", **delta}},
        {"index": 0, "delta": {}, "finish_reason": "tool_calls" if "tool_calls" in delta else "stop"},
    ]
    events = [json.dumps({"id": "reply", "object": "chat.completion.chunk", "choices": [one]}) for one in choices]
    body = "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])
    return Response(body.encode(), headers={"Content-Type": "text/event-stream"})


def tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return streamed(tool_calls=[{"index": 0, "id": "call1", "type": "function", "function": function}])


def environment(home):
    """Nothing of the user's own keys, proxies or settings gets in."""
    folders = [NODE.parent, INSTALLED / "openclaw" / "node_modules" / ".bin", Path(sys.executable).parent, os.defpath]
    return {
        **{name: os.environ[name] for name in ("PYTHONPATH", "OMNIMEM_CACHE") if name in os.environ},
        "PATH": os.pathsep.join(map(str, folders)),
        "HOME": str(home),
        "TMPDIR": str(home),
    }


def eventually(find, seconds=60):
    until = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < until, f"Nothing came in {seconds} seconds."
        time.sleep(0.1)
    return found


class Host:
    def __init__(self, home, model_url, **variables):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.home, self.log = home, home / "gateway.log"
        switches = "NO_AUTO_UPDATE", "NO_RESPAWN", "DISABLE_BONJOUR", "SKIP_CHANNELS", "SKIP_CRON", "SKIP_CANVAS_HOST"
        self.env = {
            **environment(home),
            **{f"OPENCLAW_{name}": "1" for name in (*switches, "SKIP_GMAIL_WATCHER", "DISABLE_BUNDLED_PLUGINS")},
            "DO_NOT_TRACK": "1",
            "NODE_COMPILE_CACHE": str(INSTALLED / "node_modules" / ".cache"),  # the host copies all other folders
            **variables,
        }
        self.config_file = home / ".openclaw" / "openclaw.json"
        self.config_file.parent.mkdir(parents=True)
        self.config_file.write_text(json.dumps(self._config(model_url)))

    def configure_plugin(self, **settings):
        config = json.loads(self.config_file.read_text())
        config["plugins"]["entries"]["omnimem"]["config"] = settings
        self.config_file.write_text(json.dumps(config))

    def _config(self, model_url):
        model = {"id": "scripted", "name": "scripted", "input": ["text", "image"], "contextWindow": 200_000}
        provider = {"baseUrl": model_url, "apiKey": "none", "api": "openai-completions", "models": [model]}
        return {
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "discovery": {"mdns": {"mode": "off"}},
            "logging": {"file": str(self.home / "openclaw.log")},
            "models": {"mode": "replace", "catalogRefresh": {"enabled": False}, "providers": {"mock": provider}},
            "agents": {"defaults": {"model": "mock/scripted", "skipBootstrap": True, "heartbeat": {"every": "0m"}}},
            "tools": {  # left on, the host would look for a transcriber on the PATH and run it
                "profile": "coding",
                "media": {kind: {"enabled": False} for kind in ("image", "audio", "video")},
            },
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": self.port,
                "auth": {"mode": "token", "token": TOKEN},
                "controlUi": {"enabled": False},
                "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
            },
        }

    def shell(self, script, cwd=None):
        options = {"env": self.env, "cwd": cwd or self.home, "stdin": subprocess.DEVNULL, "timeout": 300}
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def gateway(self):
        with self.log.open("w") as log:
            options = {"env": self.env, "cwd": self.home, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(["openclaw", "gateway", "run"], start_new_session=True, **options)
        try:
            eventually(lambda: process.poll() is not None or "[gateway] ready" in self.log.read_text(), 180)
            assert process.poll() is None, self.log.read_text()
            yield
        finally:
            try:
                process.terminate()
                process.wait(60)
            finally:
                with suppress(ProcessLookupError):  # nothing of its group is left
                    os.killpg(process.pid, signal.SIGKILL)
                print(self.log.read_text())  # noqa: T201 (pytest shows it after a failure)

    def say(self, content, session):
        """One turn. Gives the reply."""
        reply = httpx.post(
            f"http://127.0.0.1:{self.port}/v1/chat/completions",
            json={"model": "openclaw", "messages": [{"role": "user", "content": content}]},
            headers={"Authorization": f"Bearer {TOKEN}", "x-openclaw-session-key": f"agent:main:{session}"},
            trust_env=False,
            timeout=180,
        )
        assert reply.is_success, reply.text
        return reply.json()["choices"][0]["message"]["content"]
