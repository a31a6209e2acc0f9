"""What each allowed tool does, found by calling it as a client that offers everything.

Checks use this to find a tool that logs, reports progress, changes a resource or asks the client
something, on firmware that they have never seen. A message may come late or by itself, so a tool counts
as its cause only if calling the tool again brings it again.
"""

import contextlib
import time
from dataclasses import dataclass, field
from itertools import islice

from hil.client.session import LISTS, ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.wire.jsonrpc import Json, dig
from suites.support.durations import briefest
from suites.support.full_client import ask_for_notifications, full_client
from suites.support.listening import why_unheard
from suites.support.tool_effect import Effect, attempt

MAX_FAILURES_IN_A_ROW = 3
MAX_RESUMPTIONS = 2
MAX_TRACES = 3
REPEATS_AMID_TIMERS = 5
SLOW_S = 1.0
ANNOUNCEMENT_S = 2.0  # firmware may gather changes before it announces them
PROGRESS = "notifications/progress"
_AFTER_REPLY_S = 0.3  # firmware often answers first, and leaves the work to its main loop
_MARGIN_S = 0.02  # a message on another stream may trail a reply that was written after it


@dataclass
class _Discovery:
    effects: list[Effect] = field(default_factory=list)
    heard: list[Json] = field(default_factory=list)
    lag: float = 0.0  # the longest that a message took after the reply of the call that caused it
    cut_short: list[CheckContext] = field(default_factory=list)  # the tests in which the device went down
    swept: bool = False  # each tool has been called once
    complete: bool = False


def effects(context: CheckContext) -> list[Effect]:
    """One for each allowed tool that needs no task and that we have arguments for. Skips without any."""
    return _discovery(context).effects


def causing(context: CheckContext, method: str) -> Effect:
    """The quickest call that makes the device send `method`. Skips the test if none does."""
    candidates = [effect for effect in effects(context) if method in effect.causes]
    if not candidates:
        raise SkipCheck(f"no allowed tool makes the device send {method}: allow one that does")
    return min(candidates, key=lambda effect: (effect.reply is None, effect.seconds))


def all_were_tried(context: CheckContext) -> bool:
    """False if the device went down, or left calls unanswered, too often."""
    return _discovery(context).swept


def messages_seen(context: CheckContext, method: str) -> list[Json]:
    """Each such message that came while the tools were tried, whatever caused it."""
    return [message for message in _discovery(context).heard if message["method"] == method]


def await_late_messages(context: CheckContext, mcp: ClientSession) -> None:
    """Waits until the device has been silent for as long as its messages were seen to trail a reply."""
    lag, started = _discovery(context).lag, time.monotonic()
    mcp.fence()
    silence = 1.5 * lag + 2 * (time.monotonic() - started) + _MARGIN_S
    count = -1
    while len(mcp.calls) > count and (count < 0 or time.monotonic() - started < ANNOUNCEMENT_S):
        count = len(mcp.calls)
        mcp.wait(lambda: False, silence)


def untried(context: CheckContext, mcp: ClientSession) -> list[Effect]:
    """A call for each allowed tool. Listed anew, as some are offered only to clients that can serve them."""
    tools = {tool["name"]: tool for tool in mcp.tools()}
    with contextlib.suppress(Violation):
        tools |= _list_now(mcp, "tools/list")
    return [
        Effect(tool, arguments)
        for name, tool in tools.items()
        if mcp.may_call(name) and dig(tool, "execution", "taskSupport") != "required"
        if (arguments := briefest(context, tool)) is not None
    ]


def _list_now(mcp: ClientSession, method: str) -> dict[str, Json]:
    return {item[LISTS[method][2]]: item for item in mcp.listing_now(method)}


def _discovery(context: CheckContext) -> _Discovery:
    found = context.once(_discover)
    if isinstance(found, SkipCheck):
        raise found
    if not found.complete and context not in found.cut_short and len(found.cut_short) <= MAX_RESUMPTIONS:
        _Search(context, found).run()
    return found


def _discover(context: CheckContext) -> _Discovery | SkipCheck:
    search = _Search(context, _Discovery())
    try:
        search.run()
    except SkipCheck as reason:
        context.release(search.mcp)
        return reason
    return search.found


class _Search:
    def __init__(self, context: CheckContext, found: _Discovery) -> None:
        self.context = context
        self.found = found
        self.mcp = full_client(context)
        self._lists: dict[str, set[str]] = {}

    def run(self) -> None:
        """If the device goes down, the test in flight is blamed, and the next one tries the other tools."""
        if not (calls := untried(self.context, self.mcp)):
            self.mcp.allowed_tools()  # skips the test, with the reason
        tried = {effect.name for effect in self.found.effects}
        try:
            self._sweep([call for call in calls if call.name not in tried])
            self.found.swept = True
            self._find_causes()
            self.found.complete = True
        except Violation:
            self.found.cut_short.append(self.context)
        self._return_progress()
        self.context.release(self.mcp)

    def _sweep(self, calls: list[Effect]) -> None:
        self._subscribe_to_all()
        failures = 0
        for call in calls:
            if (effect := self._attempt(call)) is None:
                continue
            self.found.effects.append(effect)
            failures = failures + 1 if effect.failure and effect.seconds > SLOW_S else 0
            if not effect.failure:
                self._await_a_late_hang(effect)
                self._compare_lists(effect)
            elif failures < MAX_FAILURES_IN_A_ROW and self.context.device.health.answers(
                self.context.transport
            ):
                self._start_over()
            else:
                raise Violation(effect.failure)

    def _await_a_late_hang(self, effect: Effect) -> None:
        """With no reset there is no second try, so a hang has to show before the next tool is called."""
        if not self.context.device.health.can_reset:
            self.mcp.wait(lambda: False, min(self.mcp.quiet_period, _AFTER_REPLY_S))
            self.mcp.fence()

    def _start_over(self) -> None:
        """What a call still sends must not pass for the next tool's, and the session may be gone."""
        self.context.release(self.mcp)
        self.mcp = full_client(self.context)
        self._subscribe_to_all()

    def _find_causes(self) -> None:
        stragglers = self._idle()
        by_itself = self._idle() if stragglers else set()
        tried = self.found.effects
        answered = [effect for effect in tried if not effect.failure]
        for effect in sorted(answered, key=lambda effect: effect.seconds):
            methods = _methods(effect.messages)
            if effect.seconds > SLOW_S:
                methods -= by_itself | self._explained()
            # One that also comes by itself may fall into a call by chance, but not time after time.
            for _ in range(REPEATS_AMID_TIMERS if methods & by_itself else 1):
                again = self._attempt(effect) if methods else None
                methods &= _methods(again.messages if again else [])
            effect.causes |= methods
        for method in sorted(_methods(self.found.heard) - self._explained() - by_itself):
            for holder in [effect for effect in tried if effect.sent(method)][-MAX_TRACES:]:
                announces_change = method in map(_announcement, holder.changed_lists)  # which happens once
                if not announces_change and method not in self._explained():
                    self._trace_back(method, tried[: tried.index(holder) + 1])
        for effect in answered:
            effect.messages = [m for m in effect.messages if m["method"] not in by_itself - effect.causes]

    def _return_progress(self) -> None:
        """Progress that came late names its call by its token."""
        by_name = {effect.name: effect for effect in self.found.effects}
        for effect in self.found.effects:
            for message in effect.sent(PROGRESS):
                owner = by_name.get(str(dig(message, "params", "progressToken")), effect)
                owner.causes.add(PROGRESS)
                if owner is not effect:
                    effect.messages.remove(message)
                    owner.messages.append(message)

    def _subscribe_to_all(self) -> None:
        listening = ask_for_notifications(self.mcp)
        for method in ("tools/list", "resources/list", "prompts/list"):
            if listening and self.mcp.declares(LISTS[method][0], "listChanged"):
                with contextlib.suppress(Violation):
                    self._lists[method] = set(_list_now(self.mcp, method))

    def _compare_lists(self, effect: Effect) -> None:
        for method, before in self._lists.items():
            self._lists[method] = set(_list_now(self.mcp, method))
            if self._lists[method] != before:
                effect.changed_lists.append(method)
                announcement = _announcement(method)
                if not (effect.sent(announcement) or self._await(announcement, ANNOUNCEMENT_S)):
                    effect.unheard = why_unheard(self.mcp)
        effect.messages += self._take()
        effect.ended = time.monotonic()

    def _trace_back(self, method: str, calls: list[Effect]) -> None:
        """The last call had a message that did not repeat. Tries it and those before, with time to spare."""
        holder = calls[-1]
        for suspect in reversed(calls):
            if holder.started - suspect.ended > self.mcp.quiet_period:
                return
            patience = min(self.mcp.quiet_period, holder.ended - suspect.started) + 5 * _MARGIN_S
            # A tool that starts a timer may stop it when called again, and the holder has been repeated.
            tries = (self._brings(suspect, method, patience) for _ in range(4))
            first, later = islice(tries, 1 + (suspect is holder)), islice(tries, 2)
            if not suspect.failure and suspect.seconds < SLOW_S and any(first) and any(later):
                moved = holder.sent(method)
                holder.messages = [m for m in holder.messages if m["method"] != method]
                suspect.messages += moved
                suspect.causes.add(method)
                return

    def _brings(self, effect: Effect, method: str, patience: float) -> bool:
        if (again := self._attempt(effect)) is None:
            return False
        if again.sent(method):
            return True
        if came := self._await(method, patience):
            self.found.lag = max(self.found.lag, time.monotonic() - again.ended)
        return came

    def _attempt(self, call: Effect) -> Effect | None:
        """None if the call needs more than the device has room for, which must not cost the other tools."""
        self._take()
        try:
            effect = attempt(self.mcp, call.tool, call.arguments)
        except CheckPrevented:
            raise
        except SkipCheck:
            self._start_over()
            return None
        self.found.heard += effect.messages
        if effect.failure and call in self.found.effects:
            call.failure, call.dropped = effect.failure, effect.dropped  # though it worked the first time
            call.broke, call.traffic = effect.broke, effect.traffic
            raise Violation(effect.failure)
        return effect

    def _await(self, method: str, patience: float) -> bool:
        return self.mcp.wait(lambda: self.mcp.received(method), patience)

    def _idle(self) -> set[str]:
        """The methods that come while nothing is asked. They count as the last call's for now."""
        self.mcp.wait(lambda: False, self.mcp.quiet_period)
        messages = self._take()
        for last in self.found.effects[-1:]:
            last.messages += messages
            last.ended = time.monotonic()
        return _methods(messages)

    def _take(self) -> list[Json]:
        messages = self.mcp.take_calls()
        self.found.heard += messages
        return messages

    def _explained(self) -> set[str]:
        return {method for effect in self.found.effects for method in effect.causes}


def _announcement(list_method: str) -> str:
    return f"notifications/{list_method}_changed"


def _methods(messages: list[Json]) -> set[str]:
    return {message["method"] for message in messages} - {PROGRESS}
