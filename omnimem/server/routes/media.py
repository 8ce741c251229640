"""Stored files, and pictures and sound cut from them. None is ever sent as something that a browser would run."""

import mimetypes
import re
from typing import Any

from fastapi import Response
from fastapi.responses import FileResponse

from omnimem.server.routes.wiring import Scoped, Served, new_router

router = new_router("media")

_PASSIVE = re.compile(r"(?:image|audio|video)/[a-z0-9.-]+")  # which leaves out image/svg+xml
_HEADERS = {"Content-Security-Policy": "sandbox; default-src 'none'"}


def _bytes_of(kind: str, *statuses: int) -> dict[str, Any]:
    return {"response_class": Response, "responses": {one: {"content": {kind: {}}} for one in (200, *statuses)}}


@router.head("/media/{id}", include_in_schema=False)
@router.get("/media/{id}", **_bytes_of("*/*", 206, 416))
def media(memory: Scoped, id: str) -> Response:
    """The original. It takes a Range header."""
    item = memory.media(id)
    kind = mimetypes.guess_type(f"file.{item.name.rpartition('.')[2]}")[0] or ""
    return FileResponse(
        item.path,
        headers=_HEADERS,
        media_type=kind if _PASSIVE.fullmatch(kind) else "application/octet-stream",
        filename=item.name,
        content_disposition_type="inline" if _PASSIVE.fullmatch(kind) else "attachment",
    )


@router.get("/media/{id}/picture", **_bytes_of("image/jpeg"))
def picture(memory: Scoped, service: Served, id: str, second: float | None = None, side: int = 512) -> Response:
    """A thumbnail of a photo, or of a video's frame."""
    with service.previewing:
        return Response(memory.picture(id, second, side), headers=_HEADERS, media_type="image/jpeg")


@router.get("/media/{id}/clip", **_bytes_of("audio/wav"))
def clip(memory: Scoped, service: Served, id: str, start: float, end: float) -> Response:
    with service.previewing:
        return Response(memory.clip(id, start, end), headers=_HEADERS, media_type="audio/wav")
