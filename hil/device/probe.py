"""Probing on an endpoint: is something there, is it MCP, and over which transport?"""

from dataclasses import dataclass, replace

from hil.client.reply import Reply
from hil.client.session import ClientSession, initialize_params
from hil.client.stateless import StatelessSession
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.errors import BenchError, Blocked, CheckPrevented, Violation
from hil.text import printable
from hil.transports import TRANSPORTS
from hil.transports.base import Delivery, Endpoint
from hil.transports.http.exchange import HttpExchange
from hil.wire.jsonrpc import dig
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE, OLDEST, STATELESS
from hil.wire.stateless import DISCOVER

POSTING = ("streamable-http", "http")
_PLAINER_HEADERS = ({"Accept": "application/json"}, {"Accept": "*/*"})


@dataclass(frozen=True)
class ProbeResult:
    """What one opening request showed about an endpoint."""

    transport: str
    delivery: Delivery
    speaks_mcp: bool  # well or badly: that is for the checks to say
    reply: Reply | None = None

    @property
    def status(self) -> int | None:
        return self.delivery.status

    @property
    def alive(self) -> bool:
        return self.speaks_mcp or self.status is not None

    @property
    def locked(self) -> bool:
        return self.status in (401, 403, 407)

    @property
    def served(self) -> bool:
        return self.speaks_mcp and self.reply is not None and (self.status or 200) < 300

    @property
    def has_result(self) -> bool:
        return self.served and self.reply is not None and dig(self.reply.message, "result") is not None

    @property
    def unreachable(self) -> bool:
        return (self.delivery.failure or "").startswith("cannot connect")

    @property
    def location(self) -> str | None:
        return self.delivery.headers.get("location") if isinstance(self.delivery, HttpExchange) else None

    @property
    def has_session(self) -> bool:
        return isinstance(self.delivery, HttpExchange) and "mcp-session-id" in self.delivery.headers


def probe(transport: str, endpoint: Endpoint, timeout: float) -> ProbeResult:
    """One request, off the record: initialize, or on a serial line one that leaves its session alone."""
    parts = (TRANSPORTS[transport], replace(endpoint, timeout=timeout), Transcript(), ToolPolicy())
    opening = (
        (endpoint.idle_method, None) if endpoint.line else ("initialize", initialize_params(LAST_HANDSHAKE))
    )
    may_be_full = bool(endpoint.capacity.postponed)
    result = _probe(ClientSession(*parts), *opening)
    if may_be_full and not result.has_result:
        endpoint.capacity.delete_postponed()
        result = _probe(ClientSession(*parts), *opening)
    if endpoint.line and not (result.speaks_mcp or endpoint.line.greeting):  # it may ignore ping
        return _probe(ClientSession(*parts), "tools/list", None)
    if transport not in POSTING or result.speaks_mcp or result.locked or (result.status or 0) < 400:
        return result
    if transport == POSTING[0] and result.status in (400, 404):
        mcp = StatelessSession(*parts)  # a server without a handshake may refuse initialize in any words
        mcp.speak(STATELESS)
        if (other := _probe(mcp, DISCOVER, None)).served:
            return other
    # If it serves a plainer request, it is an MCP server with a broken handshake, which a check reports.
    plainer = (("initialize", initialize_params(OLDEST)), ("tools/list", None))
    if any(_probe(ClientSession(*parts), *request).has_result for request in plainer):
        return replace(result, speaks_mcp=True)
    return result


def probe_plainly(result: ProbeResult, endpoint: Endpoint, timeout: float) -> dict[str, str] | None:
    """The headers with which a server does serve the POST that it failed in `result`, if there are any."""
    if result.transport not in POSTING or result.served or result.locked or result.unreachable:
        return None
    for headers in _PLAINER_HEADERS:
        if probe(result.transport, replace(endpoint, post_headers=headers), timeout).has_result:
            # The usual one is tried again, as the firmware may merely have finished starting.
            return None if probe(result.transport, endpoint, timeout).served else headers
    return None


def _probe(mcp: ClientSession, method: str, params: object) -> ProbeResult:
    transport = mcp.transport.name
    try:
        try:
            sent = mcp.start(method, params)
        except Blocked:  # the transport's own greeting is at fault, which a check reports
            return ProbeResult(transport, Delivery(), True)
        except BenchError:  # its serial port is gone
            return ProbeResult(transport, Delivery(), False)
        try:
            reply = mcp.reply_to(sent, grace=False)
        except CheckPrevented:  # a rate limit, which shows that a server is there
            return ProbeResult(transport, sent.delivery, True)
        except Violation:
            if isinstance(sent.delivery, HttpExchange):
                return ProbeResult(transport, sent.delivery, _attempts_mcp(sent.delivery))
            return ProbeResult(transport, sent.delivery, sent.unreadable is not None)
        return ProbeResult(transport, sent.delivery, sent.delivery.status not in (401, 403, 404, 405), reply)
    finally:
        mcp.close()


def recognise(transport: str, endpoint: Endpoint, timeout: float) -> ProbeResult:
    """Like `probe`, but the result names the HTTP transport that is really served there."""
    result = probe(transport, endpoint, timeout)
    if transport not in (*POSTING, "sse"):
        return result
    worth_another_try = transport == "sse" or (result.status or 0) >= 400
    if result.alive and not (result.served or result.locked) and worth_another_try:
        other = probe(POSTING[0] if transport == "sse" else "sse", endpoint, timeout)
        # A stream that names an endpoint which accepts our POST is MCP, however broken its replies are.
        accepted = other.transport == "sse" and other.status in (200, 202) and not result.speaks_mcp
        result = other if other.served or (accepted and other.speaks_mcp) else result
    agreed = dig(result.reply.message, "result", "protocolVersion") if result.reply else None
    if result.transport not in POSTING or agreed not in HANDSHAKE_REVISIONS:
        return result
    streams = isinstance(result.delivery, HttpExchange) and result.delivery.is_stream
    # Streamable HTTP came after the oldest revision.
    plain = agreed == OLDEST and not (result.has_session or streams)
    return replace(result, transport="http" if plain else "streamable-http")


def suits(named: str, result: ProbeResult) -> bool:
    """Whether what `recognise` found can be tested as the transport that the user named."""
    both_post = named in POSTING and result.transport in POSTING
    return named == result.transport or (both_post and not (named == "http" and result.has_session))


def _attempts_mcp(exchange: HttpExchange) -> bool:
    json_or_stream = exchange.is_stream or exchange.media_type == "application/json"
    return exchange.status == 202 or (exchange.status == 200 and json_or_stream)


def explain(result: ProbeResult, url: str, option: str) -> BenchError:
    """Why `url` is no MCP endpoint that we can test."""
    what = result.delivery.describe()
    if TRANSPORTS[result.transport].medium != "network":
        step = f"Check the wiring, that it serves {result.transport}, and the baud rate (PORT@BAUD)."
        return BenchError(f"Nothing answers a ping on {url}.", step)
    if "CERTIFICATE_VERIFY_FAILED" in what:
        return BenchError(
            f"The certificate of {url} is not trusted: {what}.", "Pass its CA with --mcp-ca FILE."
        )
    if not result.alive:
        step = "Check that the device is on, that this host can reach it, and the URL's scheme and port."
        return BenchError(f"Nothing answers at {url}: {what}.", step)
    if result.locked:
        step = "Pass valid credentials with --mcp-header 'Authorization: Bearer TOKEN'."
        return BenchError(f"{url} does not let us in: {what}.", step)
    if result.location:
        return BenchError(f"{url} redirects to {printable(result.location)}.", "Use that address instead.")
    step = f"Check the path in {option}. Leave it out, and the usual paths are searched."
    if option == "--mcp-endpoint":
        step = "Give the firmware's port and path with --mcp-endpoint :PORT/PATH, or check them."
    return BenchError(f"{url} does not answer MCP's initialize request: {what}.", step)
