"""Send many files or whole folders in as many requests as it takes, and have one job index them."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Form

from omnimem.base.errors import InputError
from omnimem.base.types import Failure, OnProgress, Report
from omnimem.ingest.dropped import index_dropped
from omnimem.server.bodies import IndexingUpload, Listing
from omnimem.server.jobs import Job
from omnimem.server.routes.common import Files, MemoryDep, ServiceDep, new_router, parsed

router = new_router("uploads")


@dataclass(frozen=True)
class Begun:
    id: str


@router.post("/uploads")
def begin_upload(memory: MemoryDep, service: ServiceDep) -> Begun:
    """Its files are erased once they are indexed, when the server stops, or after 30 minutes without another."""
    return Begun(service.uploads.begin(memory.namespace).id)


@router.post("/uploads/files", status_code=204)
def continue_upload(
    memory: MemoryDep,
    service: ServiceDep,
    id: str,
    files: Files,
    listing: Annotated[str, Form(description='JSON: {"files": [{"path": …, "modified": …}, …]}, in order.')] = "",
) -> None:
    """Without a listing, each file's name is its path. A path that cannot be used fails in the job's result."""
    upload = service.uploads.get(memory.namespace, id)
    given = [(one.path, one.modified) for one in parsed(Listing, listing).files] if listing else None
    if given is not None and len(given) != len(files):
        raise InputError(f"The listing has {len(given)} files, but {len(files)} were sent. List each one, in order.")
    for file, (path, modified) in zip(files, given or [(one.filename or "", None) for one in files], strict=True):
        upload.receive(path, modified, file.file)


@router.post("/uploads/index", status_code=202)
def index_upload(memory: MemoryDep, service: ServiceDep, id: str, body: IndexingUpload | None = None) -> Job:
    """As /v1/index, but the store keeps the files. What it has is not added again, nor is what was forgotten."""
    upload, asked = service.uploads.take(memory.namespace, id), body or IndexingUpload()

    def work(progress: OnProgress) -> Report:
        report = index_dropped(*memory.workspace, upload.root, asked.describe, asked.date_order, progress)
        failed, skipped = ([Failure(one.source, one.reason) for one in some] for some in (asked.failed, asked.skipped))
        return replace(report, failed=[*failed, *upload.failed, *report.failed], skipped=[*report.skipped, *skipped])

    def afterwards() -> None:
        upload.erase()
        service.changed(memory.namespace)

    return service.jobs.start("upload", memory.namespace, memory, work, afterwards)


@router.delete("/uploads", status_code=204)
def abandon_upload(memory: MemoryDep, service: ServiceDep, id: str) -> None:
    service.uploads.take(memory.namespace, id).erase()
