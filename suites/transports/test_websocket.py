"""WebSocket control frames and fragments (RFC 6455)."""

import pytest
from websockets.frames import Opcode

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented
from hil.plugin import requirement
from hil.transports.websocket import WebSocket, encode_frame
from suites.transports.support.transports import (
    FOREIGN_ORIGIN,
    harmless_request,
    inside_a_character,
    only_on,
    served,
    still_answers,
    transport_of,
)

pytestmark = [*only_on("websocket"), pytest.mark.usefixtures("own_connection")]

PING_DATA = {"empty": b"", "binary": b"\x00\xffmcp-hil", "longest": b"p" * 125}
NOTIFICATION = b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"mcp-hil"}}'
_TEXT = encode_frame(Opcode.TEXT, NOTIFICATION)
BAD_FRAMES = {
    "unmasked": encode_frame(Opcode.TEXT, NOTIFICATION, masked=False),
    "reserved-bit": bytes([_TEXT[0] | 0x20]) + _TEXT[1:],
    "reserved-opcode": bytes([0x83]) + _TEXT[1:],
    "not-utf8": encode_frame(Opcode.TEXT, NOTIFICATION.replace(b"mcp-hil", b"\xff\xfe")),
}


@requirement("websocket.pong")
@pytest.mark.parametrize("data", PING_DATA.values(), ids=PING_DATA)
def test_ping_gets_a_pong(mcp: ClientSession, data: bytes) -> None:
    socket = transport_of(mcp, WebSocket)

    def pongs() -> list[bytes]:
        return [bytes(frame.data) for frame in socket.control_frames if frame.opcode is Opcode.PONG]

    socket.write_unusual("a ping frame", encode_frame(Opcode.PING, data))
    still_answers(mcp)
    mcp.wait(pongs, mcp.quiet_period)
    assert pongs(), "A ping frame got no pong."
    assert data in pongs(), "A pong did not carry the data of its ping."


@requirement("websocket.pong")
def test_unasked_pong_does_no_harm(mcp: ClientSession) -> None:
    transport_of(mcp, WebSocket).write_unusual("a pong frame", encode_frame(Opcode.PONG, b"mcp-hil"))
    assert still_answers(mcp), "After a pong that it had not asked for, the device did not answer."


@requirement("websocket.fragments")
@pytest.mark.parametrize("between", [b"", encode_frame(Opcode.PING)], ids=["plain", "ping-between"])
def test_fragmented_message_is_served(mcp: ClientSession, mcp_context: CheckContext, between: bytes) -> None:
    socket, request = transport_of(mcp, WebSocket), harmless_request(mcp, text="é")
    inside_character = inside_a_character(request)
    sent = mcp.sent_as(socket.announce(request))
    socket.write(encode_frame(Opcode.TEXT, request[:20], fin=False) + between)
    socket.write(encode_frame(Opcode.CONT, request[20:inside_character], fin=False))
    socket.write(encode_frame(Opcode.CONT, request[inside_character:]))
    if not (is_served := served(mcp, sent)) and mcp_context.breaches_of("websocket.valid-frames"):
        raise CheckPrevented(blocked_by="websocket.valid-frames")
    assert is_served, "A request in three fragments was not served."


@requirement("websocket.close")
def test_close_frame_is_answered(mcp: ClientSession) -> None:
    socket = transport_of(mcp, WebSocket)
    mcp.fence()
    socket.send_close()
    mcp.wait(lambda: socket.ended)
    assert socket.close_code is not None, "A close frame got no close frame back."


@requirement("websocket.bad-frames")
@pytest.mark.parametrize("flaw", BAD_FRAMES)
def test_bad_frame_ends_the_connection(mcp: ClientSession, flaw: str) -> None:
    socket = transport_of(mcp, WebSocket)
    socket.write_unusual(f"an invalid frame: {flaw}", BAD_FRAMES[flaw])
    still_answers(mcp)
    assert socket.ended, "The connection stayed open after an invalid frame."


@requirement("websocket.origin-checked")
def test_foreign_origin_is_refused(mcp_context: CheckContext) -> None:
    socket = transport_of(mcp_context.open(), WebSocket)
    mcp_context.transcript.note("sent", f"HTTP GET, Upgrade: websocket, Origin: {FOREIGN_ORIGIN['Origin']}")
    if opened := socket.open(FOREIGN_ORIGIN):
        mcp_context.transcript.note("received", f"HTTP {socket.status}")
    assert not opened, "A handshake from a foreign Origin was accepted."
