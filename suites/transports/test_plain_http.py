"""Plain HTTP. What it shares with Streamable HTTP is checked in that folder."""

from hil.client.session import ClientSession
from hil.plugin import requirement
from hil.transports.plain_http import PlainHttp
from suites.transports.support.transports import harmless_request, only_on, transport_of

pytestmark = only_on("http")


@requirement("plain.notification-accepted")
def test_notification_gets_a_success_status(mcp: ClientSession) -> None:
    delivery = mcp.notify("notifications/cancelled", {"requestId": "mcp-hil-none"}).delivery
    assert 200 <= (delivery.status or 0) < 300, f"A notification got {delivery.describe()}."


@requirement("plain.reply-type")
def test_reply_is_json(mcp: ClientSession) -> None:
    reply = transport_of(mcp, PlainHttp).request("POST", harmless_request(mcp))
    found = f"status {reply.status} and {reply.media_type or 'no Content-Type'}"
    assert (reply.status, reply.media_type) == (200, "application/json"), f"A reply came with {found}."
