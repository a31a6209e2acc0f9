"""Calls the tools that ask something as clients with other capabilities than the usual ones."""

from dataclasses import dataclass, field

from hil.arguments.generate import valid_arguments
from hil.client.connection import Handler
from hil.client.finding import Finding
from hil.client.reply import objects
from hil.client.session import ClientSession
from hil.device.context import UNANSWERED, CheckContext
from hil.errors import Blocked
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.asking import ELICITATION, ROOTS_LIST, SAMPLING, asker
from suites.support.full_client import SAMPLE, full_client
from suites.support.tool_effect import Effect, attempt
from suites.support.tool_survey import await_late_messages, effects, untried

_SEPARATE_SESSIONS = ("streamable-http", "sse", "websocket")


@dataclass
class ClientRun:
    """The calls that one kind of client made, and all that the device sent it."""

    calls: list[Effect] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)

    def params(self, method: str) -> list[Json]:
        return objects([message.get("params") for message in self.messages if message["method"] == method])


def expect_not_asked(context: CheckContext, method: str) -> None:
    """A rule reports the request. This draws it, from each client that did not declare its capability."""
    name = asker(context, method).name
    runs = [context.once(with_nothing)]
    if context.revision >= "2025-11-25":
        others = {SAMPLING: with_sampling_tools, ELICITATION: with_url_elicitation}
        runs += [context.once(run) for declared, run in others.items() if declared != method]
    if any(message["method"] == method for run in runs for message in run.messages):
        raise Blocked(f"{method} was sent without its capability.", requirement="lifecycle.negotiated-only")
    for call in runs[0].calls:
        if call.failure and call.name == name:
            finding = f"For a client without capabilities, {call.name} is stuck: {call.failure}"
            raise Blocked(Finding(finding, call), requirement=UNANSWERED)


def has_separate_sessions(context: CheckContext) -> bool:
    """Whether the device can tell two clients apart."""
    return (
        context.transport in _SEPARATE_SESSIONS and context.device.endpoints[context.transport].line is None
    )


def with_nothing(context: CheckContext) -> ClientRun:
    calls = _askers(context)
    mcp = context.connect()
    if has_separate_sessions(context):  # firmware may keep only the latest client's capabilities
        full_client(context)
    return _call_each(context, mcp, calls)


def with_sampling_tools(context: CheckContext) -> ClientRun:
    calls = _askers(context)
    mcp = context.connect({"sampling": {"tools": {}, "context": {}}})
    mcp.handlers[SAMPLING] = _using_tools(mcp)
    return _call_each(context, mcp, calls + _maybe_for(context, mcp, calls))


def with_url_elicitation(context: CheckContext) -> ClientRun:
    calls = _askers(context)
    mcp = context.connect({"elicitation": {"url": {}}})
    mcp.handlers[ELICITATION] = lambda _: {"result": {"action": "accept"}}  # the page is never opened
    return _call_each(context, mcp, calls + _maybe_for(context, mcp, calls), times=3)


def _askers(context: CheckContext) -> list[Effect]:
    methods = (ROOTS_LIST, SAMPLING, ELICITATION)
    return [effect for effect in effects(context) if not effect.failure and any(map(effect.sent, methods))]


def _maybe_for(context: CheckContext, mcp: ClientSession, known: list[Effect]) -> list[Effect]:
    """The tools that are offered only to this client, or that refused the usual one."""
    settled = {e.name for e in effects(context) if e.succeeded or e.failure or e in known}
    return [call for call in untried(context, mcp) if call.name not in settled]


def _call_each(context: CheckContext, mcp: ClientSession, calls: list[Effect], times: int = 1) -> ClientRun:
    run = ClientRun()
    if calls:
        mcp.listen()
    for call in calls * times:
        run.messages += mcp.calls
        run.calls.append(effect := attempt(mcp, call.tool, call.arguments))
        run.messages += effect.messages
        if effect.failure:
            break
    else:
        await_late_messages(context, mcp)
        run.messages += mcp.calls
    context.release(mcp)
    return run


def _using_tools(mcp: ClientSession) -> Handler:
    """Plays a model that calls an offered tool twice. The device will run it, so it must be allowed."""

    def handle(request: Json) -> Json:
        params = request.get("params")
        tools = [tool for tool in objects(dig(params, "tools")) if mcp.may_call(str(tool.get("name")))]
        first_round = all(message.get("role") == "user" for message in objects(dig(params, "messages")))
        arguments = valid_arguments(tools[0]) if tools else None
        if arguments is None or not first_round or dig(params, "toolChoice", "mode") == "none":
            return {"result": SAMPLE}
        use = {"type": "tool_use", "name": tools[0].get("name"), "input": arguments}
        uses = [use | {"id": f"mcp-hil-{number}"} for number in (1, 2)]
        return {"result": SAMPLE | {"content": uses, "stopReason": "toolUse"}}

    return handle
