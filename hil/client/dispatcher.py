"""Sees all of one connection's traffic: pairs responses with requests, and applies the rules."""

from collections import deque
from collections.abc import Callable
from itertools import takewhile
from weakref import WeakKeyDictionary

from hil.client.finding import Finding
from hil.client.reply import Reply, Sent
from hil.client.rules.messages import Rules, was_too_long
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Entry, Transcript
from hil.errors import Blocked
from hil.transports.base import Delivery, Endpoint
from hil.transports.first_requests import TOOL_CALL
from hil.transports.http.exchange import HttpExchange
from hil.wire import jsonrpc, stateless
from hil.wire.jsonrpc import Decoded, Json, dig
from hil.wire.revisions import is_stateless

INITIALIZED = "notifications/initialized"
# By many tests.
SHARED = (INITIALIZED, stateless.DISCOVER, "ping", "tools/list", "resources/list", "prompts/list")
NOTIFICATION_IGNORED = "The POST of a notification never gets a response, so clients wait for ever."
MAX_REMEMBERED = 1000
MAX_EXCHANGE_ENTRIES = 10
_DEFAULT_IDS = (None, 0, -1, "")


class Dispatcher:
    """The observer of one transport."""

    def __init__(self, transcript: Transcript, policy: ToolPolicy, endpoint: Endpoint | None = None) -> None:
        self._endpoint = endpoint
        self._line = endpoint.line if endpoint else None
        self.rules = Rules(transcript, policy.output_schemas)
        self.calls: deque[Json] = deque(maxlen=MAX_REMEMBERED)  # requests and notifications from the device
        self.unserved: deque[Json] = deque(maxlen=MAX_REMEMBERED)
        self.sent: deque[Sent] = deque(maxlen=MAX_REMEMBERED)
        self.watchers: list[Callable[[Json, Delivery | None], None]] = []  # told of each message
        self.judge = transcript.judge
        self.not_utf8 = 0  # payloads from the device, whichever rules were applied to them
        self._transcript = transcript
        self._policy = policy
        self._one_way: WeakKeyDictionary[Sent, Json] = WeakKeyDictionary()  # our notifications and responses
        self._exchange: list[Entry] = []  # the latest one
        self._introducing = False  # it holds only a note on what is about to be sent

    def note(self, label: str, text: str | bytes) -> None:
        if label == "sent":
            self._exchange, self._introducing = self._exchange if self._introducing else [], True
        else:
            self._introducing = False
        _keep(self._exchange, self._transcript.note(label, text))

    def request_health_check(self) -> None:
        self._transcript.needs_health_check = True

    def sending(self, payload: bytes, delivery: Delivery) -> None:
        decoded = jsonrpc.decode(payload)
        self._policy.guard(payload, decoded)
        observed = self._endpoint.observed if self._endpoint else None
        if observed:
            if (method := dig(decoded.value, "method")) in SHARED:
                observed.first_requests.guard(method)
            is_answer = self.calls and isinstance(decoded.value, dict) and _is_response(decoded.value)
            if observed.first_requests.screen and not is_answer:
                observed.first_requests.screen(payload)
            observed.payloads += 1
        broken = observed.ignores_notifications if observed else None
        if observed and broken and _is_one_way(decoded) and dig(decoded.value, "method") != INITIALIZED:
            finding = Finding(NOTIFICATION_IGNORED, observed.ignored_notification)
            raise Blocked(finding, requirement=broken)  # it would only wait for its deadline
        self.note("sent", payload or "(an empty message)")
        self._introducing = False
        if self._transcript.on_send is not None:
            self._transcript.on_send(payload)
        requests = [m for m in decoded.members if isinstance(m, dict) and "id" in m and not _is_response(m)]
        regular = _is_regular(decoded)
        delivery.expects_reply = regular and bool(requests)
        self.sent.append(Sent(delivery, requests, regular, unanswered=list(requests), traffic=self._exchange))
        if observed and regular and (name := _shared_request(decoded.value, delivery, self._policy)):
            observed.first_requests.add(name, payload, delivery)
        if regular and not requests:
            self._one_way[self.sent[-1]] = decoded.value

    def received(self, payload: bytes, delivery: Delivery | None) -> None:
        try:
            self._take_payload(payload, delivery)
        finally:
            self._transcript.subject = None

    def _take_payload(self, payload: bytes, delivery: Delivery | None) -> None:
        entry = self._transcript.note("received", payload)
        decoded, origin = jsonrpc.decode(payload), self.sent_as(delivery)
        if origin is not None:
            _keep(origin.traffic, entry)
            self._transcript.subject = origin.subject
        elif decoded.value == [] and (batch := self._latest_irregular()):
            _keep(batch.traffic, entry)  # it holds no message to go by
        self.not_utf8 += decoded.utf8_problem is not None
        if decoded.near:
            self.note("fault", f"of {len(payload)} bytes: {decoded.near}")
        method = dig(origin.requests[0], "method") if origin and origin.regular and origin.requests else None
        self.rules.payload(decoded, f"a reply to {method}" if method else "a message")
        if decoded.value is None and decoded.json_problem:
            if origin is not None:
                origin.unreadable = decoded.json_problem
            return
        is_array = isinstance(decoded.value, list)
        unasked_batch = is_array and all(sent.regular for sent in ([origin] if origin else self.sent))
        self.rules.framing(unasked_batch=unasked_batch)
        # An empty array in answer to a batch has a check of its own.
        for message in decoded.members or ([decoded.value] if unasked_batch else []):
            self.rules.envelope(message)
            for watcher in self.watchers if isinstance(message, dict) else ():
                watcher(message, delivery)
            if isinstance(dig(message, "method"), str) and not _is_response(message):
                self._take_call(message, origin)
            elif isinstance(message, dict):
                self._take_response(message, origin, entry, in_array=is_array)

    def sent_as(self, delivery: Delivery | None) -> Sent | None:
        if delivery is None:
            return None
        return next((sent for sent in reversed(self.sent) if sent.delivery is delivery), None)

    def _latest_irregular(self) -> Sent | None:
        return next((sent for sent in reversed(self.sent) if not sent.regular), None)

    def _take_call(self, message: Json, origin: Sent | None) -> None:
        if is_stateless(self.rules.revision) and self._is_for_an_older_session(message):
            return
        self.rules.call(message)
        if is_stateless(self.rules.revision):
            self._file_notice(message, origin or self._subscription_of(message))
            if message["method"] == stateless.ACKNOWLEDGED:
                return
        self.calls.append(message)
        if "id" in message and not message["method"].startswith("notifications/"):
            self.unserved.append(message)

    def _is_for_an_older_session(self, message: Json) -> bool:
        """Nothing ends a session on a serial line, so one from an earlier test still gets its news."""
        if self._line is None or self._line.greeting is None or message["method"] not in stateless.FILTERS:
            return False
        return stateless.meta_of(message, stateless.SUBSCRIPTION) is None

    def _file_notice(self, message: Json, owner: Sent | None) -> None:
        request = owner.requests[0] if owner and owner.requests else None
        self.rules.stateless.call(message, request, (each for sent in self.sent for each in sent.requests))
        if owner is not None and len(owner.notices) < MAX_REMEMBERED:
            owner.notices.append(message)

    def _subscription_of(self, message: Json) -> Sent | None:
        """An acknowledgement with a wrong id still ends the wait, and so does a notification with none."""
        tag = stateless.meta_of(message, stateless.SUBSCRIPTION)
        if tag is None and message["method"] not in (stateless.ACKNOWLEDGED, *stateless.FILTERS):
            return None
        ours = [sent for sent in self.sent if sent.is_subscription]
        if named := [sent for sent in ours if str(sent.requests[0]["id"]) == str(tag)]:
            return named[-1]
        if message["method"] == stateless.ACKNOWLEDGED:
            return next((sent for sent in reversed(ours) if not sent.notices), None)
        return ours[0] if tag is None and len(ours) == 1 else None

    def _take_response(self, message: Json, origin: Sent | None, entry: Entry, *, in_array: bool) -> None:
        sent, request = self._match(message, origin)
        if sent is not None:
            _keep(sent.traffic, entry)
            self._transcript.subject = sent.subject
        self.rules.response(message, request)
        # An HTTP error may carry an error object that belongs to no request.
        if sent is None or sent.delivery.refusal is None:
            if (
                sent is not None
                and sent in self._one_way
                and (origin or self._may_have_caused(sent, message))
            ):
                if not was_too_long(self._one_way[sent], message):
                    self.rules.one_way_answered(self._one_way[sent])
            else:
                self.rules.solicited(self._unsolicited(message, sent, request))
            if sent is not None and request is not None and sent.regular:
                self.rules.response_id(message, request)
        elif request and self.rules.applies_stateless(request) and sent.regular and _was_read(message):
            self.rules.response_id(message, request)
        if self.rules.applies_stateless(request) and stateless.asks_for_input(message.get("result")):
            self.calls += stateless.input_requests(message["result"])
        if sent is None:
            return
        if request is not None:
            sent.unanswered.remove(request)
        method = dig(request, "method")
        if len(sent.replies) < MAX_REMEMBERED:
            sent.replies.append(
                Reply(message, method if isinstance(method, str) else None, in_array, sent.traffic)
            )
        sent.delivery.answered = not sent.unanswered

    def _match(self, message: Json, origin: Sent | None) -> tuple[Sent | None, Json | None]:
        """A reply with a wrong id still ends the wait, or one defect would fail every test."""
        candidates = [origin] if origin else [sent for sent in self.sent if sent.unanswered]
        for sent in reversed(candidates):
            for request in sent.unanswered:
                if jsonrpc.same_id(request["id"], message.get("id")):
                    return sent, request
        if self._is_repeat(message, [origin] if origin else self.sent):
            return origin, None
        likely = origin or self._oldest_waiting(message)
        if likely is None or not likely.regular or not likely.unanswered:
            return likely, None
        return likely, likely.unanswered[0]

    def _oldest_waiting(self, message: Json) -> Sent | None:
        """Where a transport does not say what a reply is for, the device most likely works in order."""
        pending = list(takewhile(_is_pending, reversed(self.sent)))[::-1]
        # A batch may be answered after a later request.
        irregular = [sent for sent in pending if not sent.regular] or [
            sent for sent in self.sent if not (sent.regular or sent.settled)
        ]
        if irregular and message.get("id") is None and "error" in message:
            return next((sent for sent in irregular if not sent.replies), irregular[-1])
        for sent in pending:
            if not sent.replies and sent in self._one_way and was_too_long(self._one_way[sent], message):
                return sent
        for sent in pending:
            if not sent.replies and (
                sent.unanswered or not sent.regular or self._may_have_caused(sent, message)
            ):
                return sent
        return next((sent for sent in reversed(self.sent) if not sent.settled), None)

    def _may_have_caused(self, sent: Sent, response: Json) -> bool:
        """Firmware that answers a notification or a response has read no id, and puts in a default."""
        return sent in self._one_way and response.get("id") in (*_DEFAULT_IDS, self._one_way[sent].get("id"))

    @staticmethod
    def _is_repeat(message: Json, among: "list[Sent] | deque[Sent]") -> bool:
        reply_id = message.get("id")
        return reply_id is not None and any(
            jsonrpc.same_id(request["id"], reply_id) for sent in among for request in sent.requests
        )

    def _unsolicited(self, message: Json, sent: Sent | None, request: Json | None) -> str | None:
        if request is not None:
            return None
        if self._is_repeat(message, [sent] if sent else self.sent):
            return "A request was answered twice."
        if sent is not None and not sent.regular:
            return None
        return "A response came that no request had asked for."


def _keep(exchange: list[Entry], entry: Entry) -> None:
    """Of a long exchange, the start and the end are kept."""
    if entry not in exchange[-2:]:
        exchange[MAX_EXCHANGE_ENTRIES - 1 :] = [entry]


def _shared_request(message: object, delivery: Delivery, policy: ToolPolicy) -> str | None:
    """Its name, if it is in the plain form in which many tests send it."""
    method, params = dig(message, "method"), dig(message, "params") or {}
    if method in (INITIALIZED, stateless.DISCOVER):  # only over HTTP is an answer sure to come
        return str(method) if isinstance(delivery, HttpExchange) else None
    if type(dig(message, "id")) is not int:
        return None
    if method == "tools/call" and isinstance(tool := dig(params, "name"), str):
        return TOOL_CALL + tool if tool in policy.listed else None
    return method if method in SHARED and isinstance(params, dict) and params.keys() <= {"_meta"} else None


def _is_one_way(decoded: Decoded) -> bool:
    """Whether it holds nothing but notifications and responses."""
    return bool(decoded.members) and all(
        isinstance(member, dict) and (_is_response(member) or ("method" in member and "id" not in member))
        for member in decoded.members
    )


def _was_read(message: Json) -> bool:
    """Whether an error that came with an HTTP error status shows that the request was parsed."""
    read = (jsonrpc.METHOD_NOT_FOUND, stateless.MISSING_CAPABILITY, stateless.UNSUPPORTED_VERSION)
    return dig(message, "error", "code") in read


def _is_pending(sent: Sent) -> bool:
    return not (sent.settled or (sent.regular and sent.replies))


def _is_response(message: Json) -> bool:
    return "result" in message or "error" in message


def _is_regular(decoded: Decoded) -> bool:
    message = decoded.value
    if decoded.json_problem or decoded.utf8_problem or dig(message, "jsonrpc") != "2.0":
        return False
    if "id" in message and not jsonrpc.is_request_id(message["id"]):
        return False
    if "method" not in message:
        return _is_response(message) and "id" in message
    return isinstance(message["method"], str) and isinstance(message.get("params", {}), dict)
