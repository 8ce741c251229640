"""The resident process. Between commands it holds libraries and models, and nothing of any store."""

import gc
import logging
import os
import pickle
import select
import socket
import threading
import time
from contextlib import suppress
from logging.handlers import QueueHandler
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from omnimem.base.errors import OmnimemError
from omnimem.cli.resident import Query, send
from omnimem.cli.resident.surroundings import LoadedCode, change_times
from omnimem.runtime.config import ModelSpec
from omnimem.runtime.heap import keep_freed_memory, stay_level
from omnimem.runtime.plugins import build_backend

_LOOK_SECONDS = 1.0
_OURS = ("omnimem_encoders.", "omnimem_models.")

log = logging.getLogger("omnimem")


class KeptModels:
    """A `Models`'s builder, which builds a role's model again only when its settings or its own files have changed.

    A plug-in's is always built again, since it may depend on anything, and so is an endpoint's.
    """

    def __init__(self) -> None:
        self._kept: dict[str, tuple[object, Any]] = {}

    def __call__(self, role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
        names = [spec.model, *(one for one in spec.options.values() if isinstance(one, str) and one)]
        paths = [Path(os.path.expanduser(name)).absolute() for name in names]  # noqa: PTH111 - that raises for "~x"
        inside = paths[0].rglob("*") if os.path.isdir(paths[0]) else ()  # noqa: PTH112
        key = spec, revision, device, change_times([*paths, *inside])
        if role in self._kept and self._kept[role][0] == key:
            return self._kept[role][1]
        model = build_backend(role, spec, revision, device)
        if type(model).__module__.startswith(_OURS) and spec.backend != "openai":
            self._kept[role] = key, model
        return model


def serve(started: int, descriptor: str, address: str, fingerprint: str, idle_seconds: str) -> None:
    """Run commands until it is idle, outdated or without its socket. After a crash, the command shows the error."""
    try:
        keep_freed_memory()
        stay_level()
        log.setLevel(logging.INFO)
        listener, models, code = socket.socket(fileno=int(descriptor)), KeptModels(), LoadedCode(started)
        own = change_times([address])
        while _is_called(listener, own, int(idle_seconds)):
            with listener.accept()[0] as connection:
                if connection.recv(len(fingerprint), socket.MSG_WAITALL) != fingerprint.encode():
                    return
                if not code.is_current():
                    return
                connection.sendall(b"\n")
                _attend(connection, models)
            code.note_imports()
            gc.unfreeze()
            gc.collect()
            gc.freeze()  # closing a store collects garbage, which need not go through the libraries
    finally:
        os._exit(0)


def _is_called(listener: socket.socket, own: dict[str, int], seconds: int) -> bool:
    """Wait for a command. False once the time is up, or the socket's file is gone or another's."""
    began = time.monotonic()
    while time.monotonic() - began < seconds and own and change_times(own) == own:
        if select.select([listener], [], [], _LOOK_SECONDS)[0]:
            return True
    return False


def _attend(connection: socket.socket, models: KeptModels) -> None:
    """Run one command. If it is interrupted or killed meanwhile, this process ends with it."""
    is_done = threading.Event()

    def end_with_command() -> None:
        select.select([connection], [], [])
        if not is_done.is_set():
            os._exit(0)

    with connection.makefile("rwb") as stream:
        query: Query = pickle.load(stream)
        (watcher := threading.Thread(target=end_with_command)).start()
        relay: Any = SimpleNamespace(put_nowait=lambda record: send(stream, record))
        log.handlers = [QueueHandler(relay)]
        result = _run(query, models)
        log.handlers = []
        is_done.set()
        send(stream, result)
    with suppress(OSError):  # the command may have hung up already
        connection.shutdown(socket.SHUT_RD)
    watcher.join()


def _run(query: Query, models: KeptModels) -> object:
    """Return the result, or the error to show."""
    os.chdir(query.folder)
    try:
        with query.options.open() as memory:
            memory._open.build_with(models)
            return getattr(memory, query.method)(**query.arguments)
    except OmnimemError as error:
        return OmnimemError(str(error))
    finally:
        os.chdir("/")
