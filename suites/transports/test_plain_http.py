"""Plain HTTP. What it shares with Streamable HTTP is checked in that folder."""

from hil.client.dispatcher import INITIALIZED
from hil.client.session import ClientSession
from hil.errors import CheckPrevented
from hil.plugin import requirement
from hil.transports.plain_http import PlainHttp
from suites.protocol.server.support.probing import NO_SUCH_METHOD, fresh_request, was_served
from suites.transports.support.transports import FOREIGN_ORIGIN, harmless_request, only_on, transport_of

pytestmark = only_on("http")


@requirement("plain.notification-accepted")
def test_notification_gets_a_success_status(mcp: ClientSession) -> None:
    """The one that clients need in order to connect. Firmware may know no other."""
    delivery = mcp.notify(INITIALIZED).delivery
    assert 200 <= (delivery.status or 0) < 300, f"A notification got {delivery.describe()}."


@requirement("plain.reply-type")
def test_reply_is_json(mcp: ClientSession) -> None:
    reply = transport_of(mcp, PlainHttp).request("POST", harmless_request(mcp))
    found = f"status {reply.status} and {reply.media_type or 'no Content-Type'}"
    assert (reply.status, reply.media_type) == (200, "application/json"), f"A reply came with {found}."


@requirement("plain.reply-type")
def test_error_has_status_200(mcp: ClientSession) -> None:
    sent = mcp.probe(fresh_request(NO_SUCH_METHOD))
    if not sent.replies:
        raise CheckPrevented(blocked_by="jsonrpc.method-not-found")
    status = sent.delivery.status
    assert status == 200, f"An error came with status {status}, which clients take for a broken connection."


@requirement("plain.origin-checked")
def test_foreign_origin_is_refused(mcp: ClientSession) -> None:
    exchange = transport_of(mcp, PlainHttp).request("POST", harmless_request(mcp), headers=FOREIGN_ORIGIN)
    assert not was_served(mcp.sent_as(exchange)), "A request from a foreign Origin was served."
