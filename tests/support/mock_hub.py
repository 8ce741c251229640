"""A Hugging Face hub on the loopback interface, holding one repository, as a dataset and as a model.

with mock_hub({"data/00001/benchmark_128k.json": b"{}"}, tmp_path / "cache") as hub:
    ...  # this process and its children now download from it, into that cache
"""

import hashlib
import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants

from omnimem.sources.hub import DEFAULT_REPO


class MockHub(ThreadingHTTPServer):
    """`downloads` lists the files sent. Set `status` to fail every request, or `stop()` to go offline."""

    def __init__(self, files, repo):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = dict(files)
        self.repo = repo
        self.downloads = []
        self.status = None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def commit(self):
        return _digest(repr(sorted(self.files.items())).encode())

    def stop(self):
        self.shutdown()
        self.server_close()


@contextmanager
def mock_hub(files, cache, repo=DEFAULT_REPO):
    """Serve `files` (path to bytes). The client sends no token and contacts nothing else meanwhile."""
    hub = MockHub(files, repo)
    # The client reads these from the environment once, on import.
    settings = {
        "HF_HUB_CACHE": str(cache),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    environment = {name: str(value) for name, value in settings.items()}
    environment |= {"HF_ENDPOINT": hub.url, "OMNIMEMBENCH_HF_REPO": "", "no_proxy": "127.0.0.1"}
    try:
        with mock.patch.dict(os.environ, environment), mock.patch.multiple(constants, **settings):
            yield hub
    finally:
        hub.stop()


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        path, api = path.replace("/api/models/", "/api/datasets/"), f"/api/datasets/{hub.repo}"
        name = path.removeprefix("/datasets").removeprefix(f"/{hub.repo}/resolve/{hub.commit}/")
        if hub.status:
            self.reply(hub.status, b"")
        elif path.startswith(f"{api}/tree/"):
            tree = [
                {"type": "file", "path": file, "size": len(content), "oid": _digest(content)}
                for file, content in hub.files.items()
            ]
            self.reply(200, json.dumps(tree).encode())
        elif path in (api, f"{api}/revision/main"):
            self.reply(200, json.dumps({"id": hub.repo, "sha": hub.commit}).encode(), {"X-HF-Warning": "Get a token"})
        elif name in hub.files:
            if self.command == "GET":
                hub.downloads.append(name)
            self.reply(200, hub.files[name], {"ETag": _digest(hub.files[name]), "X-Repo-Commit": hub.commit})
        else:
            self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, format, *args):
        """Keep requests out of the test output."""
