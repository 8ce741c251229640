"""What the store holds, and how it is set up."""

from typing import Any

from omnimem.base.redaction import redacted
from omnimem.server.routes.wiring import Granted, Scoped, Served, Whole, new_router

router = new_router("status")


@router.get("/namespaces")
def namespaces(service: Served, grant: Granted) -> list[str]:
    """Those that hold records and that the key covers."""
    return [name for name in service.memory.namespaces() if grant.allows(name)]


@router.get("/stats")
def stats(memory: Scoped, service: Served) -> dict[str, Any]:
    """Counts, the work that is left, and why the last consolidation failed if it did."""
    problem = service.upkeep.problems.get(memory.namespace) if service.upkeep else None
    return {**memory.stats(), "consolidation_problem": problem}


@router.get("/config")
def config(memory: Whole) -> dict[str, Any]:
    return dict(redacted(memory.config.model_dump(mode="json")))
