"""Faults in the WebSocket server."""

import asyncio
from collections.abc import Callable
from typing import Any

from websockets.frames import Frame, Opcode

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.faults import fault
from hil.sim.http.messages import Request
from hil.sim.transports.websocket import Client

WithBytes = Callable[[Client, bytes], None]
ON = "websocket"
PONG, CLOSE = b"\x8a", b"\x88"  # How their frames begin.


@fault("websocket-no-pong", breaks=["websocket.pong"], transport=ON)
@seams.wrap("websocket.transmit")
def no_pong(clean: WithBytes, client: Client, data: bytes) -> None:
    """The handler asks for control frames, and then ignores pings."""
    if not data.startswith(PONG):
        clean(client, data)


@fault("websocket-close-resets", breaks=["websocket.close"], transport=ON)
@seams.wrap("websocket.transmit")
def close_resets(clean: WithBytes, client: Client, data: bytes) -> None:
    """The socket is closed with no close frame."""
    if data.startswith(CLOSE):
        client.transport.abort()
    else:
        clean(client, data)


@fault(
    "websocket-fragment-is-a-message",
    breaks=["websocket.fragments"],
    also=["websocket.bad-frames"],
    transport=ON,
)
@seams.wrap("websocket.take_frame")
def fragment_is_a_message(clean: Any, client: Client, frame: Frame) -> None:
    """Each fragment is parsed on its own."""
    clean(client, Frame(Opcode.BINARY, frame.data))


@fault("websocket-takes-any-text", breaks=["websocket.bad-frames"], transport=ON)
@seams.wrap("websocket.is_utf8")
def takes_any_text(clean: Any, message: bytes) -> bool:
    """Text frames are not checked for UTF-8."""
    return True


@fault("websocket-any-origin", breaks=["websocket.origin-checked"], transport=ON)
@seams.wrap("websocket.admit")
def any_origin(clean: Callable[[Request], None], request: Request) -> None:
    """The handshake ignores Origin."""
    request.headers.popall("Origin", None)
    clean(request)


@fault(
    "websocket-binary-replies", breaks=["websocket.text-frames"], transport=ON, seen_by=["websocket.close"]
)
@seams.wrap("websocket.send")
def binary_replies(clean: WithBytes, client: Client, message: bytes) -> None:
    """Messages go out in binary frames."""
    client.transport.write(Frame(Opcode.BINARY, message).serialize(mask=False))


@fault(
    "websocket-masked-pong",
    breaks=["websocket.valid-frames"],
    also=["websocket.pong"],
    transport=ON,
    seen_by=["websocket.pong"],
)
@seams.wrap("websocket.transmit")
def masked_pong(clean: WithBytes, client: Client, data: bytes) -> None:
    """A pong is the ping with another opcode, mask and all."""
    clean(client, Frame(Opcode.PONG, data[2:]).serialize(mask=True) if data.startswith(PONG) else data)


@fault("websocket-evicts-oldest", breaks=["transport.client-limit"], transport=ON)
@seams.wrap("websocket.make_room")
def evicts_oldest(clean: Any) -> None:
    """At the limit, the oldest client is dropped for the new one."""
    server = seams.device().websocket
    if len(server.clients) > server.max_clients:
        server.clients[0].transport.abort()


@fault("websocket-slots-leak", breaks=["transport.reconnects"], transport=ON)
@seams.wrap("websocket.release")
def slots_leak(clean: Callable[[Client], None], client: Client) -> None:
    """Only a close frame frees a client's slot."""
    if client.protocol.close_rcvd:
        clean(client)


@fault("websocket-short-queue", breaks=["transport.pipelining"], transport=ON)
def short_queue(device: Device) -> None:
    """Messages wait 50 ms in a queue of four, and those that find it full are lost."""
    queue: list[bytes] = []

    def enqueue(clean: WithBytes, client: Client, message: bytes) -> None:
        if message.decode(errors="ignore").encode() != message:
            clean(client, message)  # which ends the connection
        elif len(queue) < 4:
            queue.append(message)
            asyncio.get_running_loop().call_later(0.05, lambda: clean(client, queue.pop(0)))

    seams.wrap("websocket.take_message")(enqueue)(device)


@fault("websocket-hears-nothing", breaks=["transport.notifications"])
@seams.wrap("websocket.send")
def hears_nothing(clean: WithBytes, client: Client, message: bytes) -> None:
    """WebSocket clients are missing from the list that broadcasts go to."""
    if b"/list_changed" not in message:
        clean(client, message)
