"""Changes subscribed resources through the allowed tools, and notes what is announced."""

from dataclasses import dataclass, field

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.client.tool_policy import is_marked_read_only
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.reading import read_listed
from suites.support.full_client import full_client
from suites.support.listening import why_unheard
from suites.support.tool_effect import Effect
from suites.support.tool_survey import ANNOUNCEMENT_S, SLOW_S, await_late_messages, effects, messages_seen
from suites.support.variations import slightly_changed

UPDATED = "notifications/resources/updated"
MAX_WATCHED = 8


@dataclass
class Trigger:
    """Calls of one tool that, made in turn, have a resource announced. None are needed if a timer does it."""

    uri: str
    tool: str
    calls: list[Json]

    def fire(self, context: CheckContext, mcp: ClientSession) -> None:
        """Forgets earlier messages first."""
        await_late_messages(context, mcp)
        mcp.take_calls()
        for arguments in self.calls:
            mcp.call_tool(self.tool, arguments)


@dataclass
class Watch:
    """What calling each tool showed about updates to subscribed resources."""

    trigger: Trigger | None = None
    unannounced: list[str] = field(default_factory=list)  # findings, as is the next
    unwanted: list[str] = field(default_factory=list)


def watch(context: CheckContext) -> Watch:
    found = context.once(_watch)
    if isinstance(found, SkipCheck):
        raise found
    return found


def read(mcp: ClientSession, uri: str) -> object:
    return dig(mcp.request("resources/read", {"uri": uri}).message, "result", "contents")


def updates(mcp: ClientSession, uri: str) -> list[Json]:
    """An update may name a part of the resource."""
    return [each for each in mcp.received(UPDATED) if str(dig(each, "params", "uri")).startswith(uri)]


def announced(mcp: ClientSession, uri: str) -> bool:
    return mcp.wait(lambda: updates(mcp, uri), ANNOUNCEMENT_S)


def _watch(context: CheckContext) -> Watch | SkipCheck:
    context.require("resources", "subscribe")
    mcp = full_client(context)
    calls = [effect for effect in effects(context) if _may_change_something(effect)]
    uris = mcp.subscribe(
        [each["uri"] for each, reply in read_listed(context) if not reply.is_error][:MAX_WATCHED]
    )
    if not uris:
        return SkipCheck("the device lists no resource that can be subscribed to")
    watcher = _Watcher(context, mcp, uris)
    try:
        for effect in sorted(calls, key=lambda effect: (not effect.arguments, effect.name)):
            watcher.try_tool(effect)
    except CheckPrevented as reason:
        if reason.blocked_by is None:  # such as a rate limit, which the next test may get past
            raise
        context.release(mcp)
        return reason
    if not watcher.found.trigger and messages_seen(context, UPDATED):
        watcher.try_waiting()
    if watcher.found.trigger:
        watcher.try_unsubscribing(watcher.found.trigger)
    context.release(mcp)
    return watcher.found


def _may_change_something(effect: Effect) -> bool:
    read_only = is_marked_read_only(effect.tool)
    works = effect.succeeded and not effect.failure
    return works and (UPDATED in effect.causes or (not read_only and effect.seconds < SLOW_S))


class _Watcher:
    def __init__(self, context: CheckContext, mcp: ClientSession, uris: list[str]) -> None:
        self.found = Watch()
        self._context = context
        self._mcp = mcp
        self._uris = uris
        self._listening = mcp.listen()
        self._states = {uri: read(mcp, uri) for uri in uris}  # of those that are still worth reading

    def try_tool(self, effect: Effect) -> None:
        """Twice, so that a setting is changed and put back, and chance cannot pass for cause."""
        calls = [slightly_changed(effect.tool, effect.arguments) or effect.arguments, effect.arguments]
        self._mcp.take_calls()
        missed = [self._call(effect.name, arguments) for arguments in calls]
        if missed[1] - missed[0]:  # the first call may have set what was set already
            missed = [self._call(effect.name, arguments) for arguments in calls]
        for uri in sorted(missed[0] & missed[1]):
            text = f"{effect.name} changes {uri}, but its subscriber is not told."
            self.found.unannounced.append(Finding(text, effect))
            del self._states[uri]
        if UPDATED in effect.causes:
            await_late_messages(self._context, self._mcp)
        told = next((uri for uri in self._uris if updates(self._mcp, uri)), None)
        if told and not self.found.trigger and (UPDATED in effect.causes or calls[0] != calls[1]):
            trigger = Trigger(told, effect.name, calls)
            self.found.trigger = trigger if self._draws_update(trigger) else None

    def try_waiting(self) -> None:
        self._mcp.take_calls()
        self._mcp.wait(lambda: self._mcp.received(UPDATED), ANNOUNCEMENT_S / 2)
        if told := next((uri for uri in self._uris if updates(self._mcp, uri)), None):
            trigger = Trigger(told, "", [])
            self.found.trigger = trigger if all(self._draws_update(trigger) for _ in range(2)) else None

    def try_unsubscribing(self, trigger: Trigger) -> None:
        """First from another resource, which must not end this subscription, and then from this one."""
        uri = trigger.uri
        others = [other for other in self._uris if not (uri.startswith(other) or other.startswith(uri))]
        if others and self._mcp.unsubscribe(others[0]) and not self._draws_update(trigger):
            self.found.unannounced.append("Unsubscribing from one resource ends the updates for another.")
        parents = [other for other in self._uris if uri.startswith(other)]
        if all(self._mcp.unsubscribe(each) for each in parents):
            trigger.fire(self._context, self._mcp)
            if trigger.calls:
                await_late_messages(self._context, self._mcp)
            else:
                announced(self._mcp, uri)
            if late := [each for each in self._mcp.received(UPDATED) if dig(each, "params", "uri") == uri]:
                text = f"Updates for {uri} go on after resources/unsubscribe."
                self.found.unwanted.append(Finding(text, late[0]))

    def _call(self, tool: str, arguments: Json) -> set[str]:
        """The resources that the call changed with no announcement."""
        mcp, missed = self._mcp, set()
        earlier = {uri: len(updates(mcp, uri)) for uri in self._states}
        mcp.call_tool(tool, arguments)
        for uri, before in list(self._states.items()):
            self._states[uri] = after = read(mcp, uri)
            if after == before or not self._listening:
                continue
            if read(mcp, uri) == after and self._told_again(uri, earlier[uri]):
                continue
            if read(mcp, uri) != after:
                del self._states[uri]  # it changes by itself
            elif broken := why_unheard(mcp):
                raise CheckPrevented(blocked_by=broken)
            else:
                missed.add(uri)
        return missed

    def _told_again(self, uri: str, earlier: int) -> bool:
        return self._mcp.wait(lambda: len(updates(self._mcp, uri)) > earlier, ANNOUNCEMENT_S)

    def _draws_update(self, trigger: Trigger) -> bool:
        trigger.fire(self._context, self._mcp)
        return announced(self._mcp, trigger.uri)
