"""A session that is opened by a stock httpx client, in the style of some real client."""

import contextlib
import itertools
import re
from collections.abc import Iterator

from hil.client.connection import next_id
from hil.client.reply import Sent
from hil.device.context import CheckContext
from hil.errors import Violation
from hil.transports.http.exchange import HttpExchange
from hil.transports.stock_http import StockHttp
from hil.transports.streamable_http import VERSION_HEADER
from hil.wire import jsonrpc, stateless
from hil.wire.jsonrpc import Json, dig
from hil.wire.mcp_headers import METHOD_HEADER
from hil.wire.revisions import HANDSHAKE_REVISIONS, LAST_HANDSHAKE, STATELESS
from suites.transports.streamable_http.support.exchanges import brief, holds_error, http
from suites.transports.streamable_http.support.traits import Style

INITIALIZED = "notifications/initialized"
OTHER_LISTS = ("resources/list", "resources/templates/list", "prompts/list")


class StockSession:
    """`problems` has each step that went wrong, and `remarks` the rules that the replies broke."""

    def __init__(self, context: CheckContext, style: Style) -> None:
        self.mcp = context.open()
        endpoint = http(self.mcp).endpoint
        self.transport = self.mcp.transport = StockHttp(endpoint, self.mcp.dispatcher)
        self.mcp.handlers["roots/list"] = lambda _: {"result": {"roots": []}}
        self.style = style
        self.problems: dict[str, tuple[str, Sent]] = {}
        self.remarks: list[tuple[str, str]] = []
        self._count = itertools.count()

    def begin(self) -> bool:
        """Goes as far as the list of tools. False if it got no session."""
        style = self.style
        if style.probes and not self.probe():
            return False
        params = {
            "protocolVersion": style.revision,
            "capabilities": style.capabilities,
            "clientInfo": style.info,
        }
        sent = self.request(
            "initialize", params, {VERSION_HEADER: LAST_HANDSHAKE} if style.version_at_once else {}
        )
        result = sent.replies[0].message.get("result") if sent.replies else None
        if (agreed := dig(result, "protocolVersion")) not in HANDSHAKE_REVISIONS:
            self.problems.setdefault("initialize", ("a protocolVersion that is no revision of MCP", sent))
            return False
        self.mcp.speak(agreed)
        self.transport.established(sent.delivery, agreed)
        self._confirm()
        capacity = self.transport.endpoint.capacity
        if style.listens and capacity.sockets != 1 and not capacity.stream_blocks:
            self._listen()
        for method in OTHER_LISTS if style.every_list else ():
            if self._exchange(method).delivery.status is None:
                break
        self.last_request("tools/list" if dig(result, "capabilities", "tools") is not None else None)
        return True

    def probe(self) -> bool:
        """Asks as a client of both eras does. Whether it would go on to initialize."""
        fields: Json = {
            stateless.VERSION: STATELESS,
            stateless.CLIENT: self.style.info,
            stateless.CAPABILITIES: {},
        }
        headers = {VERSION_HEADER: STATELESS, METHOD_HEADER: stateless.DISCOVER}
        with self.mcp.transcript.only():  # the session's rules are those of the older era
            sent = self._exchange(stateless.DISCOVER, {"_meta": fields}, headers)
            offered = [dig(reply.message, "result", "supportedVersions") for reply in sent.replies]
            if any(isinstance(each, list) and STATELESS in each for each in offered):
                self.request(stateless.DISCOVER, {"_meta": fields}, headers)
                return False
        if sent.delivery.status is None:
            self.problems[stateless.DISCOVER] = (_what_came(sent), sent)
        return sent.delivery.status is not None

    def _listen(self) -> None:
        """Clients do not wait for their GET, so what it gets is no problem here."""
        headers = {
            self.transport.respell(name): value
            for name, value in self.transport.default_headers("GET").items()
        }
        stream = self.transport.stream = self.transport.start("GET", headers=self.style.headers | headers)
        self.mcp.wait(lambda: stream.finished or stream.is_stream, self.mcp.quiet_period)

    def last_request(self, method: str | None = None) -> Sent:
        params = {"_meta": {"progressToken": 0}} if self.style.progress_token else None
        return self.request(method or self.mcp.idle_method, params)

    def request(self, method: str, params: Json | None = None, headers: dict[str, str] | None = None) -> Sent:
        sent = self._exchange(method, params, headers)
        if not sent.replies or sent.replies[0].is_error:
            self.problems[method] = (_what_came(sent), sent)
        return sent

    def _confirm(self) -> None:
        self._apply_style({})
        sent = self.mcp.send(jsonrpc.notification(INITIALIZED))
        assert isinstance(sent.delivery, HttpExchange)
        is_ignored = self.transport.endpoint.observed.ignores_notifications
        if not self.mcp.wait(lambda: sent.delivery.finished, self.mcp.quiet_period if is_ignored else None):
            self.transport.hang_up()
        if sent.delivery.status is None or sent.delivery.refusal:
            self.problems[INITIALIZED] = (_what_came(sent), sent)
        if sent.delivery.status != 202:
            broken = (
                "jsonrpc.notification-unanswered"
                if holds_error(sent.delivery)
                else "http.notification-accepted"
            )
            self.remarks.append((broken, f"{INITIALIZED} got {brief(sent.delivery)} instead of 202."))

    def _exchange(
        self, method: str, params: Json | None = None, headers: dict[str, str] | None = None
    ) -> Sent:
        self._apply_style(headers or {})
        style, breaches = self.style, self.mcp.transcript.breaches
        number = next_id() if style.first_id is None else style.first_id + next(self._count)
        message = jsonrpc.request(f"5e1f07aa-{number}" if style.string_ids else number, method, params)
        if style.id_last:
            message |= {name: message.pop(name) for name in ("jsonrpc", "id")}
        counts = {key: breach.count for key, breach in breaches.items()}
        sent = self.mcp.send(jsonrpc.encode(message))
        try:
            self.mcp.reply_to(sent, grace=False)
        except Violation:
            self.transport.hang_up()  # it may hold the device's only socket
        self.remarks += [
            (breach.requirement, f"{method}: {breach.finding}")
            for key, breach in breaches.items()
            if breach.count > counts.get(key, 0)
        ]
        return sent

    def _apply_style(self, headers: dict[str, str]) -> None:
        pattern = self.style.lower_case
        self.transport.headers, self.transport.chunked = self.style.headers | headers, self.style.chunked
        self.transport.respell = lambda name: (
            name.lower() if pattern and re.match(pattern, name.lower()) else name
        )


@contextlib.contextmanager
def stock_session(context: CheckContext, style: Style) -> Iterator[StockSession]:
    session = StockSession(context, style)
    try:
        yield session
    finally:
        context.release(session.mcp)


def _what_came(sent: Sent) -> str:
    exchange = sent.delivery
    assert isinstance(exchange, HttpExchange)
    if sent.replies:
        return sent.replies[0].summary
    if exchange.status and exchange.failure and "Content-Encoding" in exchange.failure:
        return "a body that is not encoded as its Content-Encoding says"
    lacks_reply = exchange.status and exchange.expects_reply and not exchange.refusal
    return brief(exchange) + (" and no reply" if lacks_reply else "")
