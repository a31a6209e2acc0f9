"""What a client of 2026-07-28 meets on a device that speaks only older revisions."""

import pytest

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.transports.http.transport import HttpTransport
from hil.transports.streamable_http import VERSION_HEADER
from hil.wire.jsonrpc import dig
from hil.wire.mcp_headers import METHOD_HEADER
from hil.wire.revisions import HANDSHAKE_REVISIONS, STATELESS
from hil.wire.stateless import DISCOVER, NEW_ERRORS
from suites.protocol.server.support.probing import before_handshake, fresh_request

pytestmark = pytest.mark.conformance


@requirement("fallback.discovery-probe")
def test_newer_client_can_fall_back(mcp_context: CheckContext) -> None:
    if mcp_context.discovery():
        raise SkipCheck(f"the device speaks {STATELESS}, so no client has to fall back")
    mcp = before_handshake(mcp_context)
    sent = _probe(mcp, mcp_context.open_stateless().encode(fresh_request(DISCOVER)))
    if mcp.transport.finishes_deliveries:  # elsewhere, clients take silence for an older server
        status = sent.delivery.status or 0
        refused = 400 <= status < 500 or (status == 200 and sent.replies)
        assert refused, (
            f"{DISCOVER} got {f'HTTP {status}' if status else 'no HTTP response'}, not a 4xx status."
        )
    for reply in sent.replies:
        offered = dig(reply.message, "error", "data", "supported") or dig(
            reply.message, "result", "supportedVersions"
        )
        points_back = isinstance(offered, list) and any(each in offered for each in HANDSHAKE_REVISIONS)
        looks_new = not reply.is_error or reply.error_code in NEW_ERRORS
        assert points_back or not looks_new, f"{DISCOVER} got {reply.summary}, as from a newer server."
    reply = mcp.initialize(mcp_context.revision)
    assert not reply.is_error, f"After {DISCOVER}, initialize got {reply.summary}."


def _probe(mcp: ClientSession, payload: bytes) -> Sent:
    if not (isinstance(mcp.transport, HttpTransport) and mcp.transport.finishes_deliveries):
        return mcp.probe(payload)
    headers = {VERSION_HEADER: STATELESS, METHOD_HEADER: DISCOVER}
    return mcp.settle(mcp.sent_as(mcp.transport.start("POST", payload, headers=headers)))
