"""A scripted chat completions server on the loopback interface.

    with MockEndpoint("first reply", failure(429, "slow down"), default="every later reply") as server:
        chat = EndpointChat("any", base_url=server.url)
        ...
        assert "kayak" in server.requests[0].text

A reply is a text, a `Response` such as `calls(("search", {"words": "kayak"}))`, or a function from a `Request` to
either. A completion goes out in small server-sent events if the request asks for a stream.
"""

import json
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DEFAULT_TEXT = "A reply from the mock endpoint."


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict  # names in lower case
    body: dict

    @property
    def text(self):
        """The text of all messages, the system's and the tools' included."""
        return "\n".join(part["text"] for part in self._parts("text"))

    @property
    def images(self):
        """The data URL of each picture."""
        return [part["image_url"]["url"] for part in self._parts("image_url")]

    @property
    def clips(self):
        """The base64 WAV of each sound clip."""
        return [part["input_audio"]["data"] for part in self._parts("input_audio")]

    @property
    def roles(self):
        return [message["role"] for message in self.body["messages"]]

    @property
    def tools(self):
        """The name of each tool that is offered."""
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    def _parts(self, kind):
        for message in self.body["messages"]:
            content = message.get("content") or []
            parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
            yield from (part for part in parts if part["type"] == kind)


@dataclass(frozen=True)
class Response:
    """A body of bytes is sent as it is, an iterator as one event for each item, and any other as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG_UP = Response(b"", status=0)


def completion(content, finish_reason="stop", prompt_tokens=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    usage = {} if prompt_tokens is None else {"usage": {"prompt_tokens": prompt_tokens}}
    return Response({"object": "chat.completion", "choices": [choice], **usage})


def calls(*wanted, text=None, finish_reason="tool_calls"):
    """Native calls, each a name and its arguments. Arguments that are a string are sent as they are."""
    made = [
        {
            "id": f"id{number}",
            "type": "function",
            "function": {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)},
        }
        for number, (name, arguments) in enumerate(wanted)
    ]
    return completion(text, finish_reason, tool_calls=made)


def chunk(finish_reason=None, **delta):
    """One event of a stream."""
    return {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
    }


def _chunks(whole, request):
    (choice,) = whole["choices"]
    message = dict(choice["message"])
    text = message.pop("content") if isinstance(message["content"], str) else ""
    made = message.pop("tool_calls", [])
    yield chunk(**message)
    yield from (chunk(content=piece) for piece in _pieces(text))
    for index, call in enumerate(made):
        yield chunk(tool_calls=[{**call, "index": index, "function": {**call["function"], "arguments": ""}}])
        for piece in _pieces(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(choice["finish_reason"])
    if "usage" in whole and request.body.get("stream_options", {}).get("include_usage"):
        yield {"object": "chat.completion.chunk", "choices": [], "usage": whole["usage"]}


def _pieces(text):
    size = max(4, len(text) // 4)
    return [text[start : start + size] for start in range(0, len(text), size)]


def failure(status, message, headers=None, **details):
    return Response({"error": {"message": message, **details}}, status, headers or {})


class MockEndpoint:
    """Gives the scripted replies in order, then `default`. `requests` lists all that it received."""

    def __init__(self, *replies, default=DEFAULT_TEXT):
        self.default = default
        self.requests = []
        self.left_early = threading.Event()  # set when a client hangs up on a stream
        self._script = deque(replies)
        self._lock = threading.Lock()
        self._errors = []

    def script(self, *replies):
        """Queue more replies."""
        self._script.extend(replies)

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.respond = self._respond
        self._server.left_early = self.left_early
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()
        if self._errors:
            raise self._errors[0]

    def _respond(self, request):
        with self._lock:
            self.requests.append(request)
            if request.path.partition("?")[0] != "/v1/chat/completions":
                return Response(b"404 page not found", 404)
            reply = self._script.popleft() if self._script else self.default
        try:
            reply = reply(request) if callable(reply) else reply
        except Exception as error:  # the client would take it for a broken connection and retry
            self._errors.append(error)
            raise
        reply = completion(reply) if isinstance(reply, str) else reply
        is_completion = isinstance(reply.body, dict) and reply.body.get("object") == "chat.completion"
        return (
            replace(reply, body=_chunks(reply.body, request)) if is_completion and request.body.get("stream") else reply
        )


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(Request(self.path, headers, body))
        if response is HANG_UP:
            return
        if isinstance(response.body, Iterator):
            self._stream(response.body)
            return
        payload = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response_only(response.status)
        standard = {"Content-Type": "application/json", "Content-Length": str(len(payload))}
        for name, value in (standard | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def _stream(self, events):
        self.send_response_only(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        try:
            for event in events:
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")
        except ConnectionError:
            self.server.left_early.set()
