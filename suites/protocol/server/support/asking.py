"""Has the device ask the client something, and answers well, badly or not at all."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.wire.jsonrpc import Json
from suites.support.durations import SEGMENT_GAP_S
from suites.support.full_client import full_client
from suites.support.tool_effect import Effect, attempt
from suites.support.tool_survey import effects, messages_seen

ROOTS_LIST = "roots/list"
SAMPLING = "sampling/createMessage"
ELICITATION = "elicitation/create"
ROOTS_CHANGED = "notifications/roots/list_changed"
REFUSALS: dict[str, Json] = {
    "an error": {"error": {"code": -1, "message": "The user said no"}},
    "error -32601": {"error": {"code": -32601, "message": "Not offered", "data": {"reason": "test"}}},
}


def asker(context: CheckContext, method: str) -> Effect:
    """The best call to draw this request with. It need not do so twice, as firmware may keep the answer."""
    if not (candidates := [effect for effect in effects(context) if effect.sent(method)]):
        raise SkipCheck(f"no allowed tool makes the device send {method}: allow one that does")
    return min(candidates, key=lambda e: (method not in e.causes, e.reply is None, e.seconds))


def requests_seen(context: CheckContext, method: str) -> list[Json]:
    if not (requests := messages_seen(context, method)):
        raise SkipCheck(f"no allowed tool makes the device send {method}: allow one that does")
    return requests


@dataclass
class AnswerResults:
    """What became of one tool's calls under each way of answering its request."""

    tool: str
    calls: dict[str, Effect] = field(default_factory=dict)  # by the answer's name
    after_ignoring: list[str] | None = None  # findings
    stuck_by: str | None = None  # the requirement whose breach left some answers untried

    def unanswered(self, *groups: dict[str, Json]) -> list[str]:
        names = [name for group in groups for name in group if name in self.calls]
        if not names:
            raise self._why_untried()
        return [
            Finding(f"After the client answered with {name}, {self.calls[name].failure}", self.calls[name])
            for name in names
            if self.calls[name].failure
        ]

    def ignored(self) -> list[str]:
        if self.after_ignoring is None:
            raise self._why_untried()
        return self.after_ignoring

    def _why_untried(self) -> SkipCheck:
        if self.stuck_by:
            return CheckPrevented(f"{self.tool} was already stuck", blocked_by=self.stuck_by)
        return SkipCheck(f"{self.tool} asks only once")


def try_answers(
    context: CheckContext, method: str, once: dict[str, Json], always: dict[str, Json]
) -> AnswerResults:
    """The first answer is a good one. After one from `once`, a further request gets the usual answer."""
    answerer = _Answerer(context, method, asker(context, method))
    found = AnswerResults(answerer.call.name, stuck_by=f"{method.partition('/')[0]}.answered")
    with contextlib.suppress(Violation):  # the device went down, for which the test in flight is blamed
        for name, answer in (once | always).items():
            if effect := answerer.answer_with(answer, repeat=name in always):
                found.calls[name] = effect
                if effect.failure and len(found.calls) == 1:
                    break  # it cannot take a good answer, so the others would tell nothing new
        else:
            found.after_ignoring = None if context.stateless else answerer.ignore()
            found.stuck_by = None
    answerer.close_sessions()
    return found


def _keep_apart(mcp: ClientSession) -> None:
    """Messages that reach a serial device in one read have a check of their own."""
    if mcp.transport.endpoint.line:
        mcp.wait(lambda: False, SEGMENT_GAP_S)


class _Answerer:
    """Keeps to one session for as long as the device goes on asking in it, to spare its streams."""

    def __init__(self, context: CheckContext, method: str, call: Effect) -> None:
        self.call = call
        self._context = context
        self._method = method
        self._mcp: ClientSession | None = None

    def answer_with(self, answer: Json, *, repeat: bool) -> Effect | None:
        """None if the device did not ask, or has no room for this answer."""
        calls = (self._call_in(mcp, answer, repeat=repeat) for mcp in self._sessions())
        return next(filter(None, calls), None)

    def ignore(self) -> list[str] | None:
        """No deadline binds the device, so the call is cancelled. None if the device did not ask."""
        mcp = next((each for each in self._sessions() if self._abandon(each)), None)
        if mcp is None:
            return None
        late = mcp.received(self._method)[-1]
        _keep_apart(mcp)
        mcp.send({"jsonrpc": "2.0", "id": late.get("id"), **(mcp.handlers[self._method](late) or {})})
        _keep_apart(mcp)
        if (again := attempt(mcp, self.call.tool, self.call.arguments)).failure:
            text = f"After a call was cancelled while its {self._method} went unanswered, {again.failure}"
            return [Finding(text, again)]
        self._abandon(mcp)
        self.close_sessions()
        try:
            self._mcp = self._context.connect()
        except Violation:
            text = f"After a client left without answering {self._method}, the next one cannot initialize."
            return [Finding(text)]
        return []

    def close_sessions(self) -> None:
        if self._mcp is not None:
            self._context.release(self._mcp)
            self._mcp = None

    def _call_in(self, mcp: ClientSession, answer: Json, *, repeat: bool) -> Effect | None:
        usual, asked = mcp.handlers[self._method], list[Json]()

        def handle(request: Json) -> Json | None:
            asked.append(request)
            return answer if repeat or len(asked) == 1 else usual(request)

        mcp.handlers[self._method] = handle
        self._spoil_cache(mcp)
        earlier = mcp.history
        effect = attempt(mcp, self.call.tool, self.call.arguments)
        too_long = any(sent.delivery.status == 413 for sent in mcp.history if sent not in earlier)
        if not effect.failure:
            try:
                mcp.wait(lambda: asked, mcp.quiet_period)  # the tool may have replied before it asked
                mcp.fence()
            except Violation as error:
                effect.failure = error.findings[0]
        mcp.handlers[self._method] = usual
        if effect.failure:
            self.close_sessions()
        return effect if asked and not too_long else None

    def _abandon(self, mcp: ClientSession) -> bool:
        """Starts the call, leaves its request unanswered and cancels it. False if there was no request."""
        good, mcp.handlers[self._method] = mcp.handlers[self._method], lambda _: None
        mcp.take_calls()
        self._spoil_cache(mcp)
        sent = mcp.start("tools/call", {"name": self.call.name, "arguments": self.call.arguments})
        mcp.wait(lambda: mcp.received(self._method) or sent.replies or sent.delivery.finished)
        asked = mcp.wait(lambda: mcp.received(self._method), mcp.quiet_period)
        if not sent.replies:
            mcp.notify("notifications/cancelled", {"requestId": sent.requests[0]["id"]})
        sent.settled = True
        mcp.handlers[self._method] = good
        return asked

    def _spoil_cache(self, mcp: ClientSession) -> None:
        if self._method == ROOTS_LIST and not mcp.stateless:
            mcp.notify(ROOTS_CHANGED)

    def _sessions(self) -> Iterator[ClientSession]:
        """The one in use, and then a new one."""
        if (used := self._mcp) is not None:
            yield used
            self.close_sessions()
        self._mcp = full_client(self._context)
        self._mcp.listen()
        yield self._mcp
