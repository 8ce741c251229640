"""What a signed-in page holds in place of its key. All of it is worthless once it signs out or the server stops."""

import hmac
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from omnimem.server.keys import Grant, digest, new_secret

_MOST_FOR_A_KEY = 100


@dataclass(frozen=True, eq=False)
class Session:
    """The `token` stands for the key. Pictures and players cannot send that, so they show two other secrets together.

    Neither is enough alone: the `cookie` also goes to servers on the host's other ports, and the `ticket` is part of
    an address, which may be copied or logged.
    """

    grant: Grant
    key_digest: str
    token: str = field(default_factory=new_secret, repr=False)
    ticket: str = field(default_factory=new_secret, repr=False)
    cookie: str = field(default_factory=new_secret, repr=False)

    @property
    def cookie_name(self) -> str:
        """Its own, so that no other tab or server replaces it."""
        return f"omnimem_{digest(self.ticket)[:12]}"


class Sessions:
    def __init__(self) -> None:
        self._by_token: dict[str, Session] = {}
        self._by_ticket: dict[str, Session] = {}
        self._lock = threading.RLock()

    def begin(self, key: str, grant: Grant) -> Session:
        """Tabs that are closed never sign out, so a key's oldest sessions make room."""
        session = Session(grant, digest(key))
        with self._lock:
            self._by_token[digest(session.token)] = self._by_ticket[digest(session.ticket)] = session
            for old in [one for one in self._by_token.values() if one.key_digest == digest(key)][:-_MOST_FOR_A_KEY]:
                self.end(old)
        return session

    def end(self, session: Session) -> None:
        with self._lock:
            self._by_token.pop(digest(session.token), None)
            self._by_ticket.pop(digest(session.ticket), None)

    def of_token(self, token: str) -> Session | None:
        return self._by_token.get(digest(token))

    def of_ticket(self, ticket: str, cookies: Mapping[str, str]) -> Session | None:
        """None unless its cookie came with it."""
        found = self._by_ticket.get(digest(ticket))
        if found and hmac.compare_digest(digest(cookies.get(found.cookie_name, "")), digest(found.cookie)):
            return found
        return None
