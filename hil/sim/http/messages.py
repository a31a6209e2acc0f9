"""HTTP requests and responses as plain values, which a fault can edit."""

import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

from multidict import CIMultiDict

JSON, EVENT_STREAM = "application/json", "text/event-stream"


@dataclass
class Request:
    """An HTTP request."""

    method: str
    path: str
    headers: CIMultiDict[str]
    body: bytes = b""
    query: str = ""
    received_at: float = field(default_factory=time.perf_counter)


@dataclass
class Response:
    """An HTTP response."""

    status: int
    headers: CIMultiDict[str] = field(default_factory=CIMultiDict)
    body: bytes = b""
    chunks: AsyncGenerator[bytes, None] | None = None
    """Sent in place of `body`, each as soon as it is ready."""
    verbatim: bytes | None = None
    """Sent in place of the whole response, for what no HTTP library would write."""


def content(status: int, media_type: str, body: bytes) -> Response:
    return Response(status, CIMultiDict({"Content-Type": media_type}), body)


class Refusal(Exception):
    """Ends a request with an HTTP error."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.response = content(status, "text/plain; charset=utf-8", reason.encode())
        self.response.headers.update(headers or {})
