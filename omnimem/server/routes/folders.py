"""Follow folders, so that what changes in them is indexed within seconds."""

import os
from typing import Literal

from omnimem.server.bodies import Describing
from omnimem.server.following import FolderStatus, Followed
from omnimem.server.routes.common import MemoryDep, ServiceDep, new_router

router = new_router("folders")


class Watching(Describing):
    path: str
    date_order: Literal["dmy", "mdy", "ymd"] | None = None


@router.post("/folders", status_code=202)
def watch(memory: MemoryDep, service: ServiceDep, body: Watching) -> FolderStatus:
    """Indexes an allowed folder and then follows it, after a restart too."""
    root = service.allowed.tree(body.path)
    return service.following.follow(Followed(memory.namespace, str(root), body.describe, body.date_order))


@router.get("/folders")
def folders(memory: MemoryDep, service: ServiceDep) -> list[FolderStatus]:
    return service.following.of(memory.namespace)


@router.get("/folders/allowed")
def allowed_folders(_: MemoryDep, service: ServiceDep) -> list[str]:
    """Those that the server was started with as --allow-folder. Any folder in them may be followed."""
    return [os.path.realpath(folder) for folder in service.allowed.folders]


@router.delete("/folders", status_code=204)
def unfollow(memory: MemoryDep, service: ServiceDep, path: str) -> None:
    """The folder's records stay."""
    is_listed = "\0" in path or any(one.path == path for one in service.following.of(memory.namespace))
    service.following.unfollow(memory.namespace, path if is_listed else os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
