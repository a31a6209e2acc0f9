"""A plain tool call that lasts a moment, and calls that leave the device waiting for the client."""

import time
from dataclasses import dataclass

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import NoReply, SkipCheck
from hil.wire.jsonrpc import Json, dig
from suites.support.durations import lasting, moment, takes_a_duration
from suites.support.tool_effect import Effect
from suites.support.tool_survey import effects

MAX_TRIED = 4
QUESTIONS = ("sampling/createMessage", "elicitation/create", "roots/list")


@dataclass(frozen=True)
class Call:
    """A tool call that can be repeated, and how long it took."""

    tool: Json
    arguments: Json
    seconds: float

    def start(self, mcp: ClientSession, **params: object) -> Sent:
        return mcp.start("tools/call", {"name": self.tool["name"], "arguments": self.arguments, **params})


def slow_call(context: CheckContext) -> Call:
    """A call that was seen to succeed after a moment. Skips the test if there is none."""
    if (found := context.once(_find_slow_call)) is None:
        raise SkipCheck("no allowed tool takes a moment: allow one, or give it arguments in a profile")
    return found


def asking_call(context: CheckContext) -> Call:
    """The quickest call that makes the device ask the client something. Skips the test if there is none."""
    asking = [Call(each.tool, each.arguments, each.seconds) for each in effects(context) if questions(each)]
    if not asking:
        raise SkipCheck("no allowed tool makes the device send a request: allow one that does")
    return min(asking, key=lambda call: call.seconds)


def questions(effect: Effect) -> set[str]:
    return {method for method in QUESTIONS if method in effect.causes}


class HeldQuestions(list[Json]):
    """The device's requests, which go unanswered until `answer`."""

    def __init__(self, mcp: ClientSession) -> None:
        self._mcp = mcp
        self._handlers = {method: mcp.handlers[method] for method in QUESTIONS if method in mcp.handlers}
        mcp.handlers |= dict.fromkeys(self._handlers, self.append)

    def answer(self) -> list[Sent]:
        """Later requests are answered as they come."""
        self._mcp.handlers |= self._handlers
        answers = [(request["id"], self._handlers[request["method"]](request)) for request in self]
        return [self._mcp.send({"jsonrpc": "2.0", "id": id, **(answer or {})}) for id, answer in answers]


def cancel(mcp: ClientSession, sent: Sent) -> None:
    """As `mcp.cancel`, but waits until the transport has taken a notification."""
    if mcp.stateless:
        mcp.cancel(sent)
    else:
        mcp.notify("notifications/cancelled", {"requestId": sent.requests[0]["id"], "reason": "A test"})


def was_served(mcp: ClientSession, sent: Sent) -> bool:
    try:
        return not mcp.reply_to(sent).refused
    except NoReply:
        return False


def _find_slow_call(context: CheckContext) -> Call | None:
    seconds = moment(context)
    mcp = context.connect()
    try:
        for tool, arguments in _candidates(context, mcp, seconds)[:MAX_TRIED]:
            started = time.monotonic()
            served = was_served(mcp, Call(tool, arguments, seconds).start(mcp))
            if served and (took := time.monotonic() - started) >= seconds * 0.75:
                return Call(tool, arguments, took)
        return None
    finally:
        context.release(mcp)


def _candidates(context: CheckContext, mcp: ClientSession, seconds: float) -> list[tuple[Json, Json]]:
    timed = [
        (tool, arguments)
        for tool in mcp.allowed_tools()
        if takes_a_duration(context, tool)
        and dig(tool, "execution", "taskSupport") != "required"
        and (arguments := lasting(context, tool, seconds)) is not None
    ]
    slow = [
        (effect.tool, effect.arguments)
        for effect in sorted(effects(context), key=lambda effect: effect.seconds)
        if effect.succeeded and not questions(effect) and effect.seconds >= seconds
    ]
    return [*timed[: MAX_TRIED - 1], *slow]
