"""The server's turn to answer one HTTP request."""

from dataclasses import dataclass, field
from http import HTTPStatus

from hil.mock_server.client_run import Call, ClientRun
from hil.mock_server.listener import Peer
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json

JSON, STREAM = "application/json", "text/event-stream"


def event(message: object) -> bytes:
    return b"event: message\ndata: " + jsonrpc.encode(message) + b"\n\n"


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


@dataclass
class Responder:
    """Writes the answer to one HTTP request."""

    peer: Peer
    run: ClientRun
    call: Call
    reply: Json = field(default_factory=dict)  # what a plain server would answer
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def body(self) -> bytes:
        return jsonrpc.encode(self.reply)

    def head(self, status: int, headers: dict[str, str]) -> bytes:
        if self.call.session and self.call.method == "initialize":
            self.call.session.answered = True
        lines = [f"{name}: {value}" for name, value in (self.headers | headers).items()]
        return "\r\n".join([f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *lines, "", ""]).encode()

    def write(self, data: bytes) -> None:
        self.run.note(self.call, "sent", data)
        self.peer.write(data)

    def whole(self, body: bytes, media_type: str | None = JSON, status: int = 200) -> bytes:
        described = {"Content-Type": media_type} if media_type and body else {}
        return self.head(status, described | {"Content-Length": str(len(body))}) + body

    def send(self, body: bytes, media_type: str | None = JSON, status: int = 200) -> None:
        self.write(self.whole(body, media_type, status))

    def refuse(self, status: int) -> None:
        self.send(HTTPStatus(status).phrase.encode(), "text/plain", status)

    def begin(self, media_type: str = STREAM) -> None:
        self.write(self.head(200, {"Content-Type": media_type, "Transfer-Encoding": "chunked"}))

    def more(self, data: bytes) -> None:
        self.write(chunk(data))

    def finish(self, data: bytes = b"") -> None:
        self.write((chunk(data) if data else b"") + chunk(b""))

    def stream(self, data: bytes) -> None:
        self.begin()
        self.finish(data)
