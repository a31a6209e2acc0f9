"""The connections of a case, and each kind of step on them. Nothing here judges the device."""

import functools
import re
import time

from hil.client.connection import next_id
from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.fuzz.edges import inside
from hil.fuzz.model import Model
from hil.fuzz.request_meta import stamped
from hil.fuzz.steps import HEADERS, ID, MAIN, OBLIGING, STRANGER, TARGET, TASK, Step
from hil.fuzz.surface import CLIENT_CAPABILITIES
from hil.fuzz.target import Target
from hil.transports.channel_transport import ChannelTransport
from hil.transports.dialled.transport import DialledTransport
from hil.transports.duplex import ByteStreamTransport
from hil.transports.http.transport import HttpTransport
from hil.transports.sse import Sse
from hil.transports.streamable_http import StreamableHttp
from hil.transports.tcp import Tcp
from hil.transports.websocket import WebSocket
from hil.wire import jsonrpc
from hil.wire.jsonrpc import INTERNAL_ERROR, Json

_MOMENT_S = 0.03
_REMEMBERED = 50  # payloads; each reply is held against them all
_MAX_OPEN = 3  # exchanges of one client: a device has few sockets
_ASKED = ("roots/list", "sampling/createMessage", "elicitation/create")
_OWN_ID = re.compile(rb'"id":%d(?![\d.eE])' % ID)
_CANCELLED_ID = b'"requestId":%d' % ID


class Clients:
    """The sessions that a case's steps are taken on."""

    def __init__(self, target: Target) -> None:
        self.model = Model()
        self._target = target
        self._open: dict[int, ClientSession] = {}
        self._posted: list[Sent] = []
        self._last_id = ID

    def get(self, client: int) -> ClientSession:
        client = self._number(client)
        if client not in self._open:
            self._make_room()
            capabilities = CLIENT_CAPABILITIES if client == OBLIGING else None
            self._open[client] = self._target.connect(capabilities, greet=client != STRANGER)
        return self._open[client]

    def close(self, client: int) -> None:
        self.model.forget(client)
        if mcp := self._open.pop(self._number(client), None):
            self._target.release(mcp)

    def end_case(self) -> None:
        self.model, self._posted = Model(), []
        for client in [client for client in self._open if client != MAIN]:
            self.close(client)
        if (main := self._open.get(MAIN)) is None:
            return
        while len(main.dispatcher.sent) > _REMEMBERED:
            main.dispatcher.sent.popleft()
        if isinstance(main.transport, ByteStreamTransport):
            del main.transport.pairing.awaited[:-_REMEMBERED]
        elif isinstance(main.transport, StreamableHttp):
            main.transport.client.await_stream_end()
            for exchange in main.transport.client.open_exchanges:
                exchange.close()

    def close_all(self) -> None:
        self.end_case()
        self.close(MAIN)

    @property
    def awaits_replies(self) -> bool:
        """Whether the device may still be working on something that this case has posted."""
        return not all(sent.replies for sent in self._posted)

    @property
    def may_be_stuck(self) -> bool:
        """Whether a request might rightly wait: for a socket, or behind a tool that waits for our answer."""
        transports = [mcp.transport for mcp in self._open.values()]
        exchanges = sum(len(t.client.open_exchanges) for t in transports if isinstance(t, HttpTransport))
        return exchanges > 2 or OBLIGING in self._open

    def send(self, mcp: ClientSession, step: Step) -> Sent:
        payload, transport = self._filled(stamped(step.payload, mcp.request_fields())), mcp.transport
        if not (step.headers and isinstance(transport, HttpTransport)):
            return mcp.send(payload)
        if isinstance(transport, Sse):
            return mcp.sent_as(transport.post(payload, headers=dict(step.headers)))
        return mcp.sent_as(transport.start("POST", payload, headers=dict(step.headers)))

    def end_subscription(self, mcp: ClientSession, sent: Sent) -> None:
        mcp.wait(lambda: _has_begun(sent), _MOMENT_S)
        if sent.unanswered and not sent.delivery.finished:
            mcp.cancel(sent)
            sent.unanswered.clear()
        sent.settled = True

    def act(self, mcp: ClientSession, step: Step) -> None:
        """Any step but `send`."""
        transport = mcp.transport
        match step.action:
            case "post":
                sent = self.send(mcp, step)
                sent.settled = True
                self._posted.append(sent)
                if sent.is_subscription:
                    mcp.wait(lambda: _has_begun(sent), _MOMENT_S)
            case "answer":
                self.model.misled.add(step.client)
                mcp.handlers |= dict.fromkeys(_ASKED, functools.partial(_answer_oddly, mcp, step.payload))
                if isinstance(transport, StreamableHttp):
                    transport.request("GET")
            case "raw" | "cut":
                self._write(mcp, step)
            case "listen" if mcp.stateless:
                mcp.listen()
            case "listen" if isinstance(transport, StreamableHttp):
                transport.request("GET", headers=dict(step.headers))
            case "drop" if isinstance(transport, StreamableHttp):
                for exchange in transport.client.open_exchanges:
                    exchange.close(reset=True)
            case "end" if isinstance(transport, StreamableHttp):
                if transport.session_id and transport.request("DELETE").status in (200, 202, 204):
                    self.model.ended.add(step.client)
            case "drop" | "end" | "close":
                if step.action == "drop" and isinstance(transport, WebSocket):
                    transport.drop()
                self.close(step.client)
            case "wait":
                time.sleep(0.1)
        if isinstance(transport, StreamableHttp):
            for exchange in transport.client.open_exchanges[:-_MAX_OPEN]:
                exchange.close()

    def _make_room(self) -> None:
        """Where each client holds a connection and the device has few, the oldest leaves."""
        for client, mcp in list(self._open.items())[:1]:
            most = mcp.transport.endpoint.capacity.sessions
            if isinstance(mcp.transport, Tcp | WebSocket) and most and len(self._open) >= most:
                self.close(client)

    def _write(self, mcp: ClientSession, step: Step) -> None:
        transport, data = mcp.transport, self._filled(step.payload)
        patience = _MOMENT_S if step.action == "raw" else 0
        if isinstance(transport, HttpTransport):
            target = transport.default_target("POST")
            head = transport.head("POST", body=mcp.encode(jsonrpc.request(ID, mcp.idle_method)))
            headers = head.partition(b"\r\n")[2].removesuffix(b"\r\n")
            if "?" in target:
                data = data.replace(TARGET + b"?", TARGET + b"&")
            transport.client.drop_idle()
            exchange = transport.start_raw(
                data.replace(TARGET, target.encode()).replace(HEADERS, headers), carrying=b"(raw)"
            )
            mcp.wait(lambda: exchange.finished, patience)
            exchange.close(reset=step.action == "cut")
            transport.client.drop_idle()  # more responses may come on it
            if not transport.finishes_deliveries:  # or on the stream
                self.close(step.client)
        elif isinstance(transport, ByteStreamTransport) and not isinstance(transport, DialledTransport):
            transport.announce(b"(raw) " + data)
            transport.write(data)
            if isinstance(transport, WebSocket):
                mcp.wait(lambda: transport.ended, patience)
                transport.drop()
            elif isinstance(transport, Tcp):
                mcp.wait(lambda: transport.ended, patience)
            self.close(step.client)

    def _filled(self, payload: bytes) -> bytes:
        def fresh_id(_: object) -> bytes:
            self._last_id = ID + 1 + next_id() % (9 * ID - 1)
            return b'"id":%d' % self._last_id

        payload = payload.replace(_CANCELLED_ID, b'"requestId":%d' % self._last_id)
        payload = _OWN_ID.sub(fresh_id, payload)
        return payload.replace(TASK.encode(), inside(self.model.task)) if self.model.task else payload

    def _number(self, client: int) -> int:
        return MAIN if issubclass(self._target.transport, ChannelTransport) else client


def _has_begun(subscription: Sent) -> object:
    return subscription.notices or subscription.replies or subscription.delivery.finished


def _answer_oddly(mcp: ClientSession, members: bytes, request: Json) -> Json:
    """A proper error follows, since a device that cannot read the odd answer may wait on."""
    mcp.send(b'{"jsonrpc":"2.0","id":%b,%b' % (jsonrpc.encode(request["id"]), members[1:]))
    return {"error": {"code": INTERNAL_ERROR, "message": "No"}}
