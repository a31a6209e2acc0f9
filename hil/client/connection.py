"""JSON-RPC over one transport: sending anything, and waiting for what comes of it."""

import itertools
import re
import time
from collections.abc import Callable
from typing import Any

from hil.client.dispatcher import Dispatcher
from hil.client.reply import Reply, Sent
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.errors import Blocked, CheckPrevented, NoReply
from hil.transports.base import Delivery, Endpoint, Transport
from hil.transports.rate_limit import RATE_LIMITED
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json

# Given a request from the device, returns {"result": ...} or {"error": ...}, or None to ignore it.
Handler = Callable[[Json], Json | None]

LATE_GRACE_S = 3.0
MAX_AIRTIME_S = 30.0  # how far the time that bytes need on a serial line may put off a deadline
_RATE_LIMIT = re.compile(r"rate.?limit", re.I)
_OPENING_METHODS = ("initialize", "tools/list")
_FRESH_ID: Any = object()
# One counter for the process: some firmware remembers ids across sessions and refuses a repeat.
_ids = itertools.count(1001)


def next_id() -> int:
    return next(_ids)


class Connection:
    """A JSON-RPC client on one transport."""

    def __init__(
        self, transport: type[Transport], endpoint: Endpoint, transcript: Transcript, policy: ToolPolicy
    ) -> None:
        self.transcript = transcript
        self.policy = policy
        self.dispatcher = Dispatcher(transcript, policy, endpoint)
        self.transport = transport.over(endpoint)(endpoint, self.dispatcher)
        self.handlers: dict[str, Handler] = {"ping": lambda _: {"result": {}}}
        self.idle_method = "ping"  # a request with no effect that this device answers

    def request(
        self, method: str, params: object = None, *, id: Any = _FRESH_ID, timeout: float | None = None
    ) -> Reply:
        """Sends a request and returns its reply, be that a result or an error."""
        return self.reply_to(self.start(method, params, id=id), timeout)

    def start(self, method: str, params: object = None, *, id: Any = _FRESH_ID) -> Sent:
        """Sends a request without waiting."""
        return self.send(jsonrpc.request(next_id() if id is _FRESH_ID else id, method, params))

    def notify(self, method: str, params: object = None) -> Sent:
        sent = self.send(jsonrpc.notification(method, params))
        if self.transport.finishes_deliveries:
            self._await_end(sent)
        return sent

    def send(self, message: object) -> Sent:
        """Sends bytes as they are, and anything else as JSON, without waiting."""
        if self.transport.spent:
            self._start_over()
        airtime = self._airtime()
        delivery = self.transport.send(message if isinstance(message, bytes) else self.encode(message))
        sent = self.sent_as(delivery)
        sent.airtime_before = airtime
        return sent

    def stamped(self, message: object) -> object:
        """The message with what the revision wants every request to carry."""
        return message

    def encode(self, message: object) -> bytes:
        """The bytes that `send` would send."""
        return jsonrpc.encode(self.stamped(message))

    def sent_as(self, delivery: Delivery) -> Sent:
        """What became of a payload that a test gave to the transport directly."""
        sent = self.dispatcher.sent_as(delivery)
        assert sent is not None, "a transport tells its observer what it sends"
        return sent

    def probe(self, message: object) -> Sent:
        """Sends something that may go unanswered, and returns once all that will come for it has come."""
        return self.settle(self.send(message))

    def settle(self, sent: Sent) -> Sent:
        if self.transport.finishes_deliveries:
            self._await_end(sent)
            owed = sent.unanswered or not (sent.regular or sent.replies)
            if owed and sent.delivery.finished and not sent.refused:
                self._await_reply(sent, self.transport.endpoint.timeout)  # its stream may go on elsewhere
        elif sent.delivery.failure is None and sent.delivery.refusal is None:
            self._fence_after(sent)
            if sent.unanswered and not sent.refused:  # a device may answer out of order
                self.wait(lambda: not sent.unanswered or sent.refused, self.quiet_period)
        sent.settled = True
        _stop_if_rate_limited(sent)
        return sent

    def is_ignored(self, sent: Sent) -> bool:
        """Whether the device is known to leave such a POST open, so that its deadline would show nothing."""
        return bool(self.transport.endpoint.observed.ignores_notifications) and not sent.requests

    def fence(self) -> None:
        """One round trip, which shows that the device is alive and has got past what came before."""
        self.request(self.idle_method)

    @property
    def quiet_period(self) -> float:
        """How long to watch for something that nothing obliges the device to send promptly."""
        return min(self.transport.endpoint.quiet_s, self.transport.endpoint.timeout)

    def reply_to(self, sent: Sent, timeout: float | None = None, *, grace: bool = True) -> Reply:
        """With `grace`, waits a little past the deadline, to tell a late reply from none."""
        timeout = self.transport.endpoint.timeout if timeout is None else timeout
        method = sent.requests[0].get("method") if sent.requests else "the message"
        started = time.monotonic()
        in_time = self._await_reply(sent, timeout)
        if not in_time:
            self.transcript.needs_health_check = True
            sent.airtime_before = None
            self._await_reply(sent, min(timeout, LATE_GRACE_S) if grace else 0)
        sent.settled = True
        _stop_if_rate_limited(sent)
        if sent.replies and method in _OPENING_METHODS:
            self.transport.endpoint.observed.first_reply_s.setdefault(str(method), time.monotonic() - started)
        if sent.replies and in_time:
            return sent.replies[0]
        if sent.replies:
            sent.traffic.append(self.transcript.note("", f"(that took {time.monotonic() - started:.1f} s)"))
            raise NoReply(f"{method} was answered, but later than the deadline (see --mcp-timeout).")
        if sent.unreadable:
            raise Blocked(f"Not valid JSON: {sent.unreadable}.", requirement="jsonrpc.valid-json")
        if not in_time:
            sent.traffic.append(self.transcript.note("", f"(nothing for {time.monotonic() - started:.1f} s)"))
            raise NoReply(f"{method} was never answered.")
        raise NoReply(f"{method} got no reply: {sent.delivery.describe()}.")

    def wait(self, done: Callable[[], object], timeout: float | None = None) -> bool:
        """Reads, and answers the device's requests, until `done()`. False if the deadline passed first."""

        def serve_then_check() -> object:
            if self.dispatcher.unserved:
                self._serve()
            return done()

        return self.transport.wait(serve_then_check, timeout)

    def received(self, method: str) -> list[Json]:
        """The notifications or requests with this method that the device has sent so far."""
        return [message for message in self.dispatcher.calls if message["method"] == method]

    def listen(self) -> bool:
        """Opens the way for messages that the device starts. False if it offers none."""
        return self.transport.listen()

    def reconnect(self, endpoint: Endpoint) -> None:
        """Starts over on a closed connection, as after a reboot."""
        self.dispatcher = Dispatcher(self.transcript, self.policy, endpoint)
        self.transport = type(self.transport)(endpoint, self.dispatcher)

    def close(self) -> None:
        self.transport.close()

    def _start_over(self) -> None:
        """The device has refused a payload by hanging up, which a client answers by coming back."""
        self.close()
        self.reconnect(self.transport.endpoint)

    def _fence_after(self, sent: Sent) -> None:
        fence = self.start(self.idle_method)
        fence.airtime_before = sent.airtime_before
        try:
            self.reply_to(fence)
        except NoReply:
            if not self.transport.spent:
                raise

    def _airtime(self) -> float:
        line = self.transport.endpoint.line
        return line.airtime if line else 0.0

    def _await_reply(self, sent: Sent, timeout: float) -> bool:
        """True once there is a reply, or it is certain that none will come."""
        clock = self.transport.endpoint.capacity.rate_limit.clock
        deadline = clock() + timeout
        airtime_before = self._airtime() if sent.airtime_before is None else sent.airtime_before

        def remaining() -> float:
            return deadline + min(self._airtime() - airtime_before, MAX_AIRTIME_S) - clock()

        def decided() -> object:
            return sent.replies or sent.unreadable or self.transport.exhausted(sent.delivery)

        while (over := self.wait(decided, remaining())) or remaining() > 0:
            if sent.replies or sent.unreadable:
                return True
            if remaining() < 0:
                break
            if over:
                if (resumed := self.transport.resume(sent.delivery)) is None:
                    return True
                sent.delivery = resumed
        return False

    def _await_end(self, sent: Sent) -> None:
        delivery = sent.delivery
        if self.is_ignored(sent):
            self.wait(lambda: delivery.finished, self.quiet_period)
        elif not self.wait(lambda: delivery.finished or (sent.replies and not sent.unanswered)):
            self.transcript.needs_health_check = True

    def _serve(self) -> None:
        for _ in range(min(len(self.dispatcher.unserved), 4)):
            request = self.dispatcher.unserved.popleft()
            handler = self.handlers.get(request["method"], _unknown_method)
            if (answer := handler(request)) is not None:
                self.send({"jsonrpc": "2.0", "id": request["id"], **answer})


def _stop_if_rate_limited(sent: Sent) -> None:
    messages = [str(jsonrpc.dig(reply.message, "error", "message"))[:200] for reply in sent.replies[:1]]
    if sent.delivery.status == 429 or any(map(_RATE_LIMIT.search, messages)):
        raise CheckPrevented(RATE_LIMITED)


def _unknown_method(_: Json) -> Json:
    return {"error": {"code": jsonrpc.METHOD_NOT_FOUND, "message": "This client does not offer that"}}
