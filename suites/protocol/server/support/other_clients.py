"""Calls the tools that ask something as clients with other capabilities than the usual ones."""

from dataclasses import dataclass, field

from hil.arguments.generate import valid_arguments
from hil.client.connection import Handler
from hil.client.reply import objects
from hil.client.session import Conversation
from hil.device.context import Trial
from hil.errors import Blocked
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.asking import ELICITATION, ROOTS_LIST, SAMPLING, asker
from suites.support.tool_survey import (
    SAMPLE,
    Effect,
    attempt,
    await_stragglers,
    effects,
    full_client,
    untried,
)

SEPARATE_SESSIONS = ("streamable-http", "sse", "websocket")


@dataclass
class Visit:
    calls: list[Effect] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)

    def params(self, method: str) -> list[Json]:
        return objects([message.get("params") for message in self.messages if message["method"] == method])


def expect_not_asked(trial: Trial, method: str) -> None:
    """A rule reports the request. This draws it, from each client that did not declare its capability."""
    name = asker(trial, method).name
    visits = [trial.once(with_nothing)]
    if trial.revision >= "2025-11-25":
        others = {SAMPLING: with_sampling_tools, ELICITATION: with_url_elicitation}
        visits += [trial.once(visit) for declared, visit in others.items() if declared != method]
    if any(message["method"] == method for visit in visits for message in visit.messages):
        raise Blocked(f"{method} was sent without its capability.", requirement="lifecycle.negotiated-only")
    for call in visits[0].calls:
        if call.failure and call.name == name:
            finding = f"For a client without capabilities, {call.name} is stuck: {call.failure}"
            raise Blocked(finding, requirement="jsonrpc.request-answered")


def with_nothing(trial: Trial) -> Visit:
    calls = _askers(trial)
    mcp = trial.connect()
    if trial.transport in SEPARATE_SESSIONS:  # firmware may keep only the latest client's capabilities
        full_client(trial)
    return _visit(trial, mcp, calls)


def with_sampling_tools(trial: Trial) -> Visit:
    calls = _askers(trial)
    mcp = trial.connect({"sampling": {"tools": {}, "context": {}}})
    mcp.handlers[SAMPLING] = _using_tools(mcp)
    return _visit(trial, mcp, calls + _maybe_for(trial, mcp, calls))


def with_url_elicitation(trial: Trial) -> Visit:
    calls = _askers(trial)
    mcp = trial.connect({"elicitation": {"url": {}}})
    mcp.handlers[ELICITATION] = lambda _: {"result": {"action": "accept"}}  # the page is never opened
    return _visit(trial, mcp, calls + _maybe_for(trial, mcp, calls), times=3)


def _askers(trial: Trial) -> list[Effect]:
    methods = (ROOTS_LIST, SAMPLING, ELICITATION)
    return [effect for effect in effects(trial) if not effect.failure and any(map(effect.sent, methods))]


def _maybe_for(trial: Trial, mcp: Conversation, known: list[Effect]) -> list[Effect]:
    """The tools that are offered only to this client, or that refused the usual one."""
    settled = {e.name for e in effects(trial) if e.succeeded or e.failure or e in known}
    return [call for call in untried(trial, mcp) if call.name not in settled]


def _visit(trial: Trial, mcp: Conversation, calls: list[Effect], times: int = 1) -> Visit:
    visit = Visit()
    if calls:
        mcp.listen()
    for call in calls * times:
        visit.messages += mcp.switchboard.calls
        visit.calls.append(effect := attempt(mcp, call.tool, call.arguments))
        visit.messages += effect.messages
        if effect.failure:
            break
    else:
        await_stragglers(trial, mcp)
        visit.messages += mcp.switchboard.calls
    trial.release(mcp)
    return visit


def _using_tools(mcp: Conversation) -> Handler:
    """Plays a model that calls an offered tool twice. The device will run it, so it must be allowed."""

    def handle(request: Json) -> Json:
        params = request.get("params")
        tools = [tool for tool in objects(dig(params, "tools")) if mcp.policy.allows(str(tool.get("name")))]
        first_round = all(message.get("role") == "user" for message in objects(dig(params, "messages")))
        arguments = valid_arguments(tools[0]) if tools else None
        if arguments is None or not first_round or dig(params, "toolChoice", "mode") == "none":
            return {"result": SAMPLE}
        use = {"type": "tool_use", "name": tools[0].get("name"), "input": arguments}
        uses = [use | {"id": f"mcp-hil-{number}"} for number in (1, 2)]
        return {"result": SAMPLE | {"content": uses, "stopReason": "toolUse"}}

    return handle
