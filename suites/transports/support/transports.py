"""What the checks of plain HTTP, SSE, WebSocket, TCP and the serial lines share."""

import contextlib
from typing import TypeVar

import pytest

from hil.client.connection import next_id
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.errors import NoReply
from hil.transports import TRANSPORTS
from hil.transports.base import Transport
from hil.transports.duplex import ByteStreamTransport
from hil.transports.tcp import Tcp
from hil.wire import jsonrpc
from suites.protocol.server.support.probing import takes_meta

T = TypeVar("T", bound=Transport)

SERIAL = ("uart", "stdio", "sdio")
TCP = (Tcp.name,) if TRANSPORTS[Tcp.name] is Tcp else ()  # a user's own of that name may frame otherwise
BYTE_STREAMS = ("websocket", *TCP, *SERIAL)
ENVELOPED = ("xiaozhi-mqtt", "xiaozhi-websocket")
FOREIGN_ORIGIN = {"Origin": "http://mcp-hil.invalid"}


def only_on(*transports: str) -> list[pytest.MarkDecorator]:
    return [pytest.mark.conformance, pytest.mark.mcp_transports(*transports)]


def transport_of(mcp: ClientSession, kind: type[T]) -> T:
    assert isinstance(mcp.transport, kind)
    return mcp.transport


def byte_stream(mcp: ClientSession) -> ByteStreamTransport:
    assert isinstance(mcp.transport, ByteStreamTransport)
    return mcp.transport


def harmless_request(mcp: ClientSession, size: int | None = None, text: str = "") -> bytes:
    """A request with no effect. It holds `text`, and is padded to `size` bytes.

    For a device that refuses _meta, the text is left out and the padding is white space.
    """
    request_id = next_id()

    def holding(padding: str | None) -> bytes:
        params = None if padding is None else {"_meta": {"padding": padding}}
        return mcp.encode(jsonrpc.request(request_id, mcp.carrier, params))

    if not (text or size) or not takes_meta(mcp):
        return holding(None)[:-1].ljust((size or 0) - 1) + b"}"
    return holding(text if size is None else text + "x" * (size - len(holding(text))))


def inside_a_character(request: bytes) -> int:
    """The position between the two bytes of its é. Without one, a position near its end."""
    return request.rfind("é".encode()) + 1 or len(request) - 5


def served(mcp: ClientSession, *sent: Sent) -> bool:
    """Whether each got a result. A later request shows when no more will come."""
    with contextlib.suppress(NoReply):
        for each in sent:
            if not mcp.settle(each).replies:
                break
    return all(any(not reply.is_error for reply in each.replies) for each in sent)


def still_answers(mcp: ClientSession) -> bool:
    try:
        return not mcp.request(mcp.carrier).is_error
    except NoReply:
        return False
