"""Tasks and subscriptions, until there is no room. The device may refuse, but must keep what it took."""

import contextlib
import re
import time
from collections.abc import Iterator

import pytest

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.plugin import requirement
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.arrivals import pause
from suites.protocol.server.support.client_state import is_told, update_trigger
from suites.protocol.server.support.offerings import answered, success
from suites.protocol.server.support.reading import templates_if_listed
from suites.protocol.server.tasks.support.calls import TOOL_TASKS, created_id, get, poll
from suites.protocol.server.tasks.support.survey import quickest, start
from suites.support.checks import expect, requires
from suites.support.filling import entries, fill_seconds, send_together
from suites.support.full_client import full_client

# Last, since a table may stay full for a while.
pytestmark = [pytest.mark.conformance, pytest.mark.mcp_may_kill]

TTL_MARGIN_S = 4
SAMPLE_EVERY = 8


@requirement("tasks.kept-when-full")
@requires(*TOOL_TASKS)
def test_full_task_table_keeps_its_tasks(mcp_context: CheckContext) -> None:
    call, ttl_ms = quickest(mcp_context), round(1000 * (fill_seconds(mcp_context) + TTL_MARGIN_S))
    mcp, started = full_client(mcp_context), time.monotonic()
    first = start(mcp, *call, ttl_ms)
    if (state := get(mcp, first)).is_error:
        raise CheckPrevented(blocked_by="tasks.ttl")
    ids, is_full = _fill_tasks(mcp_context, mcp, call, ttl_ms, first)
    # Firmware drops the oldest, or the newest that has ended.
    states = [get(mcp, task_id) for task_id in dict.fromkeys([*ids[::SAMPLE_EVERY], *ids[-3:]])]
    age, granted = time.monotonic() - started, state.result.get("ttl")
    has_expired = isinstance(granted, int | float) and age * 1000 >= 0.95 * granted
    lost = [] if has_expired else [each for each in states if each.is_error]
    if lost and not _outlasts(mcp, call, ttl_ms, age):
        raise CheckPrevented(blocked_by="tasks.ttl")
    mcp_context.release(mcp)
    if is_full:
        _await_room(mcp_context, call, until=started + age + ttl_ms / 1000)
    expect(not lost, "Once there are many tasks, one is dropped within its ttl.", state, *lost[:1])
    if has_expired:
        raise SkipCheck("the first task's ttl ran out before the table was filled")


def _create(mcp: ClientSession, call: tuple[Json, Json | None], ttl_ms: int) -> str | None:
    """None if the device refuses, for its rate limit too."""
    return _created(mcp, _start_task(mcp, call, ttl_ms))


def _start_task(mcp: ClientSession, call: tuple[Json, Json | None], ttl_ms: int) -> Sent:
    params = {"name": call[0]["name"], "arguments": call[1] or {}, "task": {"ttl": ttl_ms}}
    return mcp.start("tools/call", params)


def _created(mcp: ClientSession, sent: Sent) -> str | None:
    with contextlib.suppress(CheckPrevented):
        if reply := success(answered(mcp, sent, "One of many tasks")):
            return created_id(reply)
    return None


def _fill_tasks(
    context: CheckContext, mcp: ClientSession, call: tuple[Json, Json | None], ttl_ms: int, first: str
) -> tuple[list[str], bool]:
    """The ids, and whether the device refused one more."""
    ids = [first]

    def is_created(sent: Sent) -> bool:
        if (task_id := _created(mcp, sent)) is not None:
            ids.append(task_id)
        return task_id is not None

    creations = (_start_task(mcp, call, ttl_ms) for _ in entries(context, fill_seconds(context)))
    if mcp.policy.only_reads(call[0]["name"]):
        send_together(mcp, creations, is_created)
    for sent in creations:
        if not is_created(sent):
            poll(mcp, ids[-1])  # its limit may be on those that run
            if not is_created(_start_task(mcp, call, ttl_ms)):
                return ids, True
    return ids, False


def _outlasts(mcp: ClientSession, call: tuple[Json, Json | None], ttl_ms: int, seconds: float) -> bool:
    """The control: one more task, left alone for as long."""
    if (task_id := _create(mcp, call, ttl_ms)) is None:
        return True
    poll(mcp, task_id)
    pause(mcp, seconds)
    return not get(mcp, task_id).is_error


def _await_room(context: CheckContext, call: tuple[Json, Json | None], until: float) -> None:
    """For later tests. Tasks may outlive their session."""
    mcp = full_client(context)
    if _create(mcp, call, 1000) is None:
        if context.device.health.can_reset:
            context.reset()
        else:
            pause(mcp, until - time.monotonic())


@requirement("resources.kept-when-full")
@requires("resources", "subscribe")
def test_full_subscription_table_keeps_its_subscriptions(mcp_context: CheckContext) -> None:
    trigger, mcp = update_trigger(mcp_context), full_client(mcp_context)
    uri, held = trigger.uri, list[str]()
    if not mcp.listen():
        raise CheckPrevented("the device had no stream left for this client")
    if not (mcp.subscribe([uri]) and is_told(mcp_context, mcp, trigger)):
        raise CheckPrevented(blocked_by="resources.updated")
    others = (each for each in _uris(mcp) if not (each.startswith(uri) or uri.startswith(each)))

    def is_held(sent: Sent) -> bool:
        if is_taken := _is_subscribed(mcp, sent):
            held.append(sent.requests[0]["params"]["uri"])
        return is_taken

    try:
        subscriptions = (_subscribe(mcp, next(others)) for _ in entries(mcp_context))
        send_together(mcp, subscriptions, is_held)
        for sent in subscriptions:
            if not is_held(sent):
                break
        if not held:
            raise SkipCheck("the device takes a subscription to no second resource")
        last = mcp.history[-1]
        expect(
            is_told(mcp_context, mcp, trigger), "After many subscriptions, the first gets no updates.", last
        )
        # Another takes its place, so that it is now the one too many.
        if mcp.unsubscribe(uri):
            is_held(_subscribe(mcp, next(others)))
        if _is_subscribed(mcp, _subscribe(mcp, uri)):
            last = mcp.history[-1]
            told = is_told(mcp_context, mcp, trigger)
            expect(told, "After many subscriptions, one more is accepted but gets no updates.", last)
    finally:
        with contextlib.suppress(Violation):  # the table may be one for all sessions
            endings = (mcp.start("resources/unsubscribe", {"uri": each}) for each in (uri, *held))
            send_together(mcp, endings, lambda sent: not mcp.reply_to(sent).is_error)
            for sent in endings:
                mcp.reply_to(sent)


def _subscribe(mcp: ClientSession, uri: str) -> Sent:
    return mcp.start("resources/subscribe", {"uri": uri})


def _is_subscribed(mcp: ClientSession, sent: Sent) -> bool:
    with contextlib.suppress(CheckPrevented):  # a rate limit is a refusal too
        return success(answered(mcp, sent, "One of many subscriptions")) is not None
    return False


def _uris(mcp: ClientSession) -> Iterator[str]:
    """The listed ones, and then made-up ones without end: from a template, if it names no host."""
    listed = [each["uri"] for each in mcp.resources()]
    yield from (uri for uri in listed if "{" not in uri and not uri.startswith("http"))
    templates = (str(dig(each, "uriTemplate")) for each in templates_if_listed(mcp))
    usable = (each for each in templates if re.fullmatch(r"(?!http)\w+://[^{]+/\{\w+\}", each))
    prefix, number = next(usable, "mcp-hil://none/").partition("{")[0], 0
    while True:
        if (uri := f"{prefix}{(number := number + 1)}") not in listed:
            yield uri
