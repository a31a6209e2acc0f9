"""Progress of plain requests. That of tasks is in tasks/test_progress.py."""

import contextlib
from dataclasses import dataclass

import pytest

from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck, Violation
from hil.plugin import requirement
from hil.wire.jsonrpc import dig, is_request_id, same_id
from suites.protocol.server.support.arrivals import PROGRESS, Arrival, Arrivals, pause, setbacks
from suites.protocol.server.support.probing import require_params
from suites.protocol.server.support.slow_calls import Call, HeldQuestions, questions, slow_call
from suites.support.checks import expect_none
from suites.support.durations import moment
from suites.support.full_client import full_client
from suites.support.tool_survey import effects

pytestmark = pytest.mark.conformance

MAX_TOOLS = 4
TOKENS = {
    "string": "mcp-hil-progress",
    "number": 7007,
    "none": None,
    "zero": 0,
    "digits-in-a-string": "42",
    "past-uint32": 2**32 + 1,
    "uuid": "9d1f6c2a-5b3e-4f70-8a19-c4e7d2b60f35",
    "escapes": 'a"b\\é',
}
PLAIN_TOKENS = ("string", "number", "none")  # all that a slow tool is given


@dataclass
class Watched:
    """One call."""

    name: str
    kind: str
    token: object
    reply: Reply
    span: slice  # of the arrivals, from the request until the next one


@dataclass
class Watch:
    """Calls with each kind of token, and all that came meanwhile."""

    arrivals: Arrivals
    calls: list[Watched]
    drained: int = 0

    def progress_of(self, call: Watched) -> list[Arrival]:
        return [
            each for each in self.arrivals.of(PROGRESS) if same_id(each.param("progressToken"), call.token)
        ]

    def strays(self) -> list[tuple[Watched, Arrival]]:
        """The first progress with each token that no request had, and the call that it most likely is for."""
        found: dict[str, tuple[Watched, Arrival]] = {}
        for running in self.calls:
            for each in self.arrivals.of(PROGRESS, running.span.start, running.span.stop):
                token = each.param("progressToken")  # the schema's rule reports one of a wrong type
                if is_request_id(token) and not any(same_id(token, call.token) for call in self.calls):
                    # On another stream, it may come while a later call runs.
                    retyped = (call for call in self.calls if str(call.token) == str(token))
                    found.setdefault(repr(token), (next(retyped, running), each))
        return list(found.values())


def watch(context: CheckContext) -> Watch:
    found = context.once(_watch_calls)
    if found is None or not found.arrivals.of(PROGRESS):
        raise SkipCheck("no allowed tool reports progress: allow one that does")
    return found


@requirement("progress.known-token")
@pytest.mark.parametrize("kind", TOKENS)
def test_progress_carries_the_token_of_its_request(mcp_context: CheckContext, kind: str) -> None:
    seen = watch(mcp_context)
    if not any(call.kind == kind for call in seen.calls):
        raise SkipCheck("the tool that reports progress is slow: add --mcp-effort nightly")
    expect_none(
        Finding(_wrong_token(call), each.message) for call, each in seen.strays() if call.kind == kind
    )


@requirement("progress.increases")
def test_progress_increases(mcp_context: CheckContext) -> None:
    seen = watch(mcp_context)
    expect_none(
        Finding(f"The progress of {call.name} stood still or went back.", *pair)
        for call in seen.calls
        for pair in setbacks(seen.progress_of(call))[:1]
    )


@requirement("progress.stops")
def test_no_progress_follows_the_response(mcp_context: CheckContext) -> None:
    seen = watch(mcp_context)
    expect_none(
        Finding(
            f"{call.name} reported progress after its response.",
            call.reply,
            late.message,
        )
        for call in seen.calls
        for late in _late(seen, call)[:1]
    )


@requirement("progress.token-accepted")
@pytest.mark.parametrize("kind", ["string", "number"])
def test_token_does_not_change_the_answer(mcp: ClientSession, kind: str) -> None:
    reply = mcp.request(mcp.carrier, {"_meta": {"progressToken": TOKENS[kind]}})
    if reply.is_error:
        require_params(mcp)
        raise Violation(Finding(f"With a token, {reply.method} got {reply.summary}.", reply))


@requirement("progress.token-accepted")
@pytest.mark.parametrize("kind", ["string", "number"])
def test_token_does_not_change_a_tool_call(mcp_context: CheckContext, mcp: ClientSession, kind: str) -> None:
    tried = [effect for effect in effects(mcp_context) if effect.reply and not questions(effect)]
    if not tried:
        raise SkipCheck("no allowed tool answers by itself: allow one that does")
    quickest = min(tried, key=lambda effect: (not effect.succeeded, effect.seconds))
    for attempt in range(2):  # a tool may fail once for its own reasons
        token = f"token-{attempt}" if kind == "string" else attempt + 1
        reply = mcp.call_tool(quickest.name, quickest.arguments, _meta={"progressToken": token})
        if not reply.refused or mcp.call_tool(quickest.name, quickest.arguments).refused:
            return
    raise Violation(Finding(f"With a token, tools/call got {reply.summary}; without one it succeeds.", reply))


@requirement("progress.unique-tokens")
def test_open_requests_of_the_server_have_different_tokens(mcp_context: CheckContext) -> None:
    asking = [
        Call(effect.tool, effect.arguments, effect.seconds)
        for effect in effects(mcp_context)
        if any("id" in sent and _token(sent) is not None for sent in effect.messages)
    ]
    if not asking:
        raise SkipCheck("no allowed tool makes the device ask for progress: allow one that does")
    mcp = full_client(mcp_context)
    mcp.listen()
    held = HeldQuestions(mcp)
    calls = [asking[0].start(mcp) for _ in range(2)]
    mcp.wait(lambda: len(held) > 1, asking[0].seconds + mcp.quiet_period)
    tokens = [repr(_token(request)) for request in held if _token(request) is not None]
    gave_up = mcp.received("notifications/cancelled")
    held.answer()
    mcp.wait(lambda: all(call.replies for call in calls))
    if len(tokens) < 2 or gave_up:
        raise SkipCheck("the device has only one request open at a time")
    assert len(set(tokens)) == len(tokens), "Two open requests of the server have the same progress token."


def _token(request: object) -> object:
    return dig(request, "params", "_meta", "progressToken")


def _wrong_token(call: Watched) -> str:
    if call.token is None:
        return f"{call.name} reported progress, though its request had no token."
    return f"{call.name} was given the token {call.token!r}, but its progress carries another."


def _late(seen: Watch, call: Watched) -> list[Arrival]:
    progress = seen.progress_of(call)
    response = next(each for each in seen.arrivals[call.span] if each.message == call.reply.message)
    # Progress on another stream may be overtaken, unless it only moved there when the request's own closed.
    one_stream = any(response.follows(each) for each in progress)
    return [
        each
        for each in progress
        if each.follows(response)
        or each.position >= seen.drained
        or (one_stream and each.position > response.position)
    ]


def _watch_calls(context: CheckContext) -> Watch | None:
    reporting = [
        Call(effect.tool, effect.arguments, effect.seconds)
        for effect in sorted(effects(context), key=lambda effect: effect.seconds)
        if effect.reply and effect.sent(PROGRESS)
    ][:MAX_TOOLS]
    with contextlib.suppress(SkipCheck):
        reporting.append(slow_call(context))  # it may report only when it has time to
    if not reporting:
        return None
    seconds = moment(context)
    mcp = full_client(context)
    mcp.listen()
    seen = Watch(Arrivals(mcp), [])
    first, *others = reporting
    for kind in TOKENS if first.seconds < 1 or context.settings.nightly else PLAIN_TOKENS:
        seen.calls.append(_watch_call(mcp, seen.arrivals, first, kind, TOKENS[kind]))
    for number, call in enumerate(others):
        seen.calls.append(_watch_call(mcp, seen.arrivals, call, "string", f"mcp-hil-{number}"))
    seen.drained = seen.arrivals.drain(seconds)
    pause(mcp, seconds)
    context.release(mcp)
    return seen


def _watch_call(mcp: ClientSession, arrivals: Arrivals, call: Call, kind: str, token: object) -> Watched:
    start = len(arrivals)
    reply = mcp.reply_to(
        call.start(mcp) if token is None else call.start(mcp, _meta={"progressToken": token})
    )
    mcp.fence()
    if token is not None and not arrivals.of(PROGRESS, start):  # it may be under way on another stream
        mcp.wait(lambda: arrivals.of(PROGRESS, start), mcp.quiet_period / 5)
    if arrivals.of(PROGRESS, start):  # the rest of it must not be taken for the next call's
        mcp.wait(lambda: False, mcp.quiet_period / 5)
    return Watched(call.tool["name"], kind, token, reply, slice(start, len(arrivals)))
