"""Many clients: at once, and one after another."""

import pytest
from websockets.frames import Opcode

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.plugin import requirement
from hil.transports.sse import Sse
from hil.transports.websocket import WebSocket, encode_frame
from suites.transports.support.transports import only_on, still_answers

pytestmark = [*only_on("sse", "websocket"), pytest.mark.usefixtures("own_connection")]

USUAL_LIMIT = 4
VISITS = 9  # more than a device has sockets


def _gets_in(mcp: ClientSession) -> bool:
    if isinstance(mcp.transport, Sse):
        return mcp.transport.open(patient=False).is_stream
    return mcp.listen()


@requirement("transport.client-limit")
def test_first_client_is_served_while_others_crowd_in(mcp: ClientSession, mcp_context: CheckContext) -> None:
    mcp.fence()
    for _ in range(mcp_context.profile.limits.streams or USUAL_LIMIT):
        if not _gets_in(mcp_context.open()):
            break
    assert still_answers(mcp), "When more clients connected, the first was no longer served."


@requirement("transport.reconnects")
def test_clients_come_and_go(mcp_context: CheckContext) -> None:
    for visit in range(VISITS):
        mcp = mcp_context.open()
        greeted = mcp.transport.listen() and not mcp.initialize(mcp_context.revision).is_error
        assert greeted, "After earlier clients had left, a new one was not served."
        if isinstance(mcp.transport, WebSocket):
            if visit % 2:
                mcp.transport.write(encode_frame(Opcode.TEXT, b'{"jsonrpc":', fin=False))
            mcp.transport.drop()
        mcp_context.release(mcp)
