"""The control for a message that did not come: whether the stream for it can carry any to a client."""

import re
from collections.abc import Iterator

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.errors import CheckPrevented
from hil.transports.http.exchange import HttpExchange
from hil.transports.streamable_http import StreamableHttp
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json
from hil.wire.sse import Event
from hil.wire.stateless import ACKNOWLEDGED


def carried(event: Event) -> list[Json]:
    members = jsonrpc.decode(event.data or b"").members
    return [member for member in members if isinstance(member, dict)]


def holds_message(event: Event) -> bool:
    return any("jsonrpc" in each for each in carried(event))


def framing_problems(stream: HttpExchange) -> Iterator[str]:
    text = re.sub(rb"\r\n?", b"\n", bytes(stream.stream_bytes))
    if re.search(rb'^\s*[{\["]', text, re.MULTILINE):
        yield f'On a {stream.method} stream, a line of JSON has no "data:" before it, so clients skip it.'
    if re.search(rb"^data: ?\S", text.rpartition(b"\n\n")[2], re.MULTILINE):
        yield f"On a {stream.method} stream, no blank line ends the last event, so clients never see it."
    if (stream.failure or "").startswith("invalid HTTP"):
        yield f"The body of a {stream.method} stream is not framed as its HTTP headers say."


def why_unreadable(stream: object) -> str | None:
    """The requirement whose breach makes clients skip messages on this event stream."""
    if not (isinstance(stream, HttpExchange) and stream.is_stream):
        return None
    if any(framing_problems(stream)):
        return "stream.framing"
    skipped = any(event.type != "message" and holds_message(event) for event in stream.events)
    return "stream.event-type" if skipped else None


def require_acknowledged(subscription: Sent) -> None:
    if not (subscription.notices and subscription.notices[0]["method"] == ACKNOWLEDGED):
        raise CheckPrevented(blocked_by=why_unreadable(subscription.delivery) or "subscriptions.acknowledged")


def why_unheard(mcp: ClientSession) -> str | None:
    """The requirement whose breach may have kept an announcement from a session that listens."""
    if subscriptions := [sent for sent in mcp.history if sent.is_subscription]:
        sent = subscriptions[-1]
        dropped = not (sent.replies or sent.refused) and mcp.transport.exhausted(sent.delivery)
        return why_unreadable(sent.delivery) or ("subscriptions.graceful-end" if dropped else None)
    return why_unreadable(mcp.transport.stream) if isinstance(mcp.transport, StreamableHttp) else None
