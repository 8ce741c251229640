"""Keys, the sessions that stand for them in a browser, and what each lets a request do."""

import hashlib
import hmac
import os
import secrets
import threading
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from omnimem.base.errors import ConfigError, OmnimemError
from omnimem.base.text_files import read_lines

EVERY = "*"

_MIN_KEY_CHARACTERS = 16
_MAX_SESSIONS_PER_KEY = 100
_FORMS = 'Each line is like "KEY" = ["ana", "bo"], or "KEY" = { namespaces = ["ana"], read_only = true }.'


class RefusedError(OmnimemError):
    """A request that this server does not allow. `status` is HTTP's."""

    def __init__(self, message: str, status: int = 403) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Grant:
    """The namespaces that a request may use, and whether it may only read them."""

    namespaces: frozenset[str]
    read_only: bool = False

    def allows(self, namespace: str) -> bool:
        return bool({EVERY, namespace} & self.namespaces)

    def require(self, namespace: str) -> None:
        if not self.allows(namespace):
            wanted = "the whole store" if namespace == EVERY else f"the namespace {namespace!r}"
            raise RefusedError(f"This key does not cover {wanted}. Use one that does.")

    def require_writing(self) -> None:
        if self.read_only:
            raise RefusedError("This key is read-only. Use one that may write.")


class Keys:
    """Held as digests, so that looking one up tells nothing by its time. A list of namespaces may be written to."""

    def __init__(self, grants: Mapping[str, Grant | Collection[str]]) -> None:
        if not all(len(key) >= _MIN_KEY_CHARACTERS and _is_token(key) for key in grants):
            raise ConfigError(
                f"A key needs {_MIN_KEY_CHARACTERS} or more ASCII characters, without spaces. "
                "`openssl rand -hex 24` makes one."
            )
        self._grants = {
            digest(key): one if isinstance(one, Grant) else Grant(frozenset(one)) for key, one in grants.items()
        }

    @staticmethod
    def load(path: Path | None) -> "Keys":
        """`$OMNIMEM_KEY`, which covers every namespace, and the keys of a TOML file."""
        found = {key: Grant(frozenset({EVERY}))} if (key := os.environ.get("OMNIMEM_KEY")) else {}
        return Keys({**found, **(_read(path) if path else {})})

    def with_owner(self, key: str) -> "Keys":
        """These, and one more that may do everything."""
        wider = Keys({key: [EVERY]})
        wider._grants |= self._grants
        return wider

    def grant(self, key: str) -> Grant | None:
        return self._grants.get(digest(key))

    def __bool__(self) -> bool:
        return bool(self._grants)


def new_secret() -> str:
    return secrets.token_hex(24)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def proof(key: str, challenge: str) -> str:
    """What only a holder of the key can answer to a challenge: its HMAC-SHA256, in hexadecimal."""
    return hmac.new(key.encode(), challenge.encode(), "sha256").hexdigest()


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
    """What signed-in pages hold in place of their keys. Each ends when its page signs out or the server stops."""

    def __init__(self) -> None:
        self._by_token: dict[str, Session] = {}
        self._by_ticket: dict[str, Session] = {}
        self._lock = threading.RLock()

    def begin(self, key: str, grant: Grant) -> Session:
        """Tabs that are closed never sign out, so a key's oldest sessions make room."""
        session = Session(grant, digest(key))
        with self._lock:
            self._by_token[digest(session.token)] = self._by_ticket[digest(session.ticket)] = session
            for old in [one for one in self._by_token.values() if one.key_digest == digest(key)][
                :-_MAX_SESSIONS_PER_KEY
            ]:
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


def _read(path: Path) -> dict[str, Grant]:
    try:
        listed = tomllib.loads("\n".join(line.rstrip("\r\n") for line in read_lines(path)))
    except tomllib.TOMLDecodeError:
        raise ConfigError(f"{path} is not TOML. {_FORMS}") from None  # the cause may quote a key
    if not listed:
        raise ConfigError(f"{path} has no key. {_FORMS}")
    return {key: _grant_of(value, f"Key number {at} of {path}") for at, (key, value) in enumerate(listed.items(), 1)}


def _grant_of(value: object, place: str) -> Grant:
    """A misspelt `read_only` must not leave a key that may write."""
    fields = {"read_only": False, **(value if isinstance(value, dict) else {"namespaces": value})}
    match fields:
        case {"namespaces": list(names), "read_only": bool(read_only), **others}:
            if not others and all(isinstance(name, str) for name in names):
                return Grant(frozenset(names), read_only)
    raise ConfigError(f"{place} needs a list of namespaces, and may only have `read_only` beside it. {_FORMS}")


def _is_token(key: str) -> bool:
    return key.isascii() and key.isprintable() and " " not in key
