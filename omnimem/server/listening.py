"""Take an address to listen on."""

import socket

from omnimem.errors import ConfigError
from omnimem.server.access import check_address
from omnimem.server.keys import Keys


def listen(host: str, port: int, keys: Keys) -> socket.socket:
    check_address(host, keys)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}:{port} ({error.strerror}). Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or every small reply waits 40 ms
    return listener


def url_of(listener: socket.socket) -> str:
    """As this machine reaches it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
