"""What the store holds and how it is set up, and signing the page in and out."""

from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from omnimem.base.errors import InputError
from omnimem.base.redaction import redacted
from omnimem.server.guards import MEDIA_ROUTES, bearer_of
from omnimem.server.keys import Session
from omnimem.server.routes.common import ONLY_READS, GrantDep, MemoryDep, ServiceDep, StoreDep, new_router

router, session_router = new_router("status"), new_router("session")

_PERCEIVING = {"visual": "files_to_embed", "speech": "files_to_transcribe"}


@router.get("/namespaces")
def namespaces(service: ServiceDep, grant: GrantDep) -> list[str]:
    """Those that hold records and that the key covers."""
    return [name for name in service.memory.namespaces() if grant.allows(name)]


@router.get("/stats")
def stats(memory: MemoryDep, service: ServiceDep) -> dict[str, Any]:
    """Counts, the work that is left, and why the last consolidation failed if it did.

    At least so many files and records are `unsearchable` until /v1/index finishes them.
    """
    problem = service.consolidator.problems.get(memory.namespace) if service.consolidator else None
    counts, models = memory.stats(), memory.workspace.models
    pending = counts["pending"]
    files = max(pending[work] if models.enabled(role) else 0 for role, work in _PERCEIVING.items())
    unsearchable = {"files": files, "records": pending["turns_to_index"]}
    return {**counts, "unsearchable": unsearchable, "consolidation_problem": problem}


@router.get("/config")
def config(memory: StoreDep) -> dict[str, Any]:
    return dict(redacted(memory.config.model_dump(mode="json")))


@session_router.post("/session", openapi_extra=ONLY_READS)
async def sign_in(request: Request, service: ServiceDep, grant: GrantDep) -> Response:
    """Exchanges a key for a `token` that does the same until it signs out. With a token, returns its session again.

    Pictures and players add `?ticket=` to a route under /v1/media, and send the cookie that this sets.
    """
    key = bearer_of(request.headers)
    session: Session = request.scope["session"] or service.sessions.begin(key, grant)
    response = JSONResponse({"token": session.token, "ticket": session.ticket, "read_only": grant.read_only})
    response.set_cookie(session.cookie_name, session.cookie, **_cookie_rules(request))
    return response


@session_router.delete("/session", status_code=204, response_class=Response, openapi_extra=ONLY_READS)
async def sign_out(request: Request, service: ServiceDep) -> Response:
    """Ends this token, with its ticket and its cookie."""
    session: Session | None = request.scope["session"]
    if session is None:
        raise InputError("A key cannot sign out. Send the token that POST /v1/session gave.")
    service.sessions.end(session)
    response = Response(status_code=204)
    response.delete_cookie(session.cookie_name, **_cookie_rules(request))
    return response


def _cookie_rules(request: Request) -> dict[str, Any]:
    is_secure = request.headers.get("origin", "").startswith("https:")  # behind a proxy, only the browser knows
    return {"path": MEDIA_ROUTES, "secure": is_secure, "httponly": True, "samesite": "strict"}
