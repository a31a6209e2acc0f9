"""Tools are given arguments that break one constraint of their inputSchema."""

from collections.abc import Iterable

import pytest

from hil.arguments.generate import falls_back_to_real_host
from hil.arguments.near_misses import NearMiss, near_misses
from hil.client.finding import Finding
from hil.client.reply import Reply, Sent
from hil.device.context import UNANSWERED, CheckContext
from hil.errors import Blocked, CheckPrevented, NoReply
from hil.plugin import requirement
from hil.wire.jsonrpc import dig
from suites.protocol.server.support.offerings import call, require_a_working_tool, success
from suites.support.checks import expect_none, some
from suites.support.tool_effect import Effect
from suites.support.tool_survey import effects

pytestmark = [pytest.mark.conformance, pytest.mark.mcp_may_kill]

QUICK_MISSES = 12  # of one kind, for one tool
NOT_OBJECTS = {"a string": "mcp-hil", "an array": [7], "a number": 7}


@requirement("tools.validate-input")
@pytest.mark.parametrize("kind", ["type", "null", "missing", "size", "value"])
def test_bad_argument_is_refused(mcp_context: CheckContext, kind: str) -> None:
    _expect_refusals(mcp_context, _misses(mcp_context, kind))


@requirement("tools.validate-input")
def test_number_out_of_range_is_refused(mcp_context: CheckContext) -> None:
    _expect_refusals(mcp_context, _misses(mcp_context, "range", "overflow"))


@requirement("tools.validate-input")
def test_call_without_an_arguments_object_is_refused(mcp_context: CheckContext) -> None:
    needy = [
        effect.name
        for effect in _answering(mcp_context)
        if not falls_back_to_real_host(tool := effect.tool)
        if isinstance(required := dig(tool, "inputSchema", "required"), list)
        if any(dig(tool, "inputSchema", "properties", str(name), "default") is None for name in required)
    ]
    tries = {"no arguments member": None} | {f"{kind} for arguments": v for kind, v in NOT_OBJECTS.items()}
    some(needy, "no allowed tool requires an argument: allow one that does")
    caller, findings = _Caller(mcp_context), []
    for name in needy:
        replies = {what: caller.accepted(name, value, what) for what, value in tries.items()}
        if accepted := {what: reply for what, reply in replies.items() if reply}:
            text = next(iter(accepted.values())).acceptance_of(name, " and ".join(accepted))
            findings.append(Finding(text, *accepted.values()))
    caller.conclude(findings)


@requirement("tools.schema-enforced")
def test_harmless_breach_of_the_schema_is_refused(mcp_context: CheckContext) -> None:
    _expect_refusals(mcp_context, _misses(mcp_context, "harmless"))


@requirement("tools.input-error-kind")
def test_bad_value_is_a_tool_error(mcp_context: CheckContext) -> None:
    one_each = dict(_misses(mcp_context, "range", "size", "value"))
    # A tool that has a JSON-RPC error for valid arguments too is for tools.execution-error to report.
    erring = [effect.name for effect in effects(mcp_context) if effect.reply and effect.reply.is_error]
    caller = _Caller(mcp_context)
    caller.conclude(
        Finding(f"{name} with {miss.label} got {sent.summary}, not a result with isError.", sent)
        for name, miss in one_each.items()
        if name not in erring and (sent := caller.call(name, miss.arguments, miss.label)) and sent.refused
    )


class _Caller:
    """Calls tools with bad arguments. One that leaves a call unanswered does not stop the others."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._mcp = context.connect()
        self._mcp.tools()
        self._lost: dict[str, str] = {}  # by tool: the requirement that it broke
        self._called: set[str] = set()

    def call(self, name: str, arguments: object, what: str) -> Sent | None:
        if name in self._lost:
            return None
        self._called.add(name)
        try:
            return call(self._mcp, name, arguments, what)
        except Blocked as error:
            self._lost[name] = str(error.requirement)
        except NoReply as error:
            self._context.release(self._mcp)
            if not self._context.device.health.answers(self._context.transport):
                raise
            self._lost[name] = UNANSWERED
            self._context.report(UNANSWERED, error.findings[0])
            self._mcp = self._context.connect()
        return None

    def accepted(self, name: str, arguments: object, what: str) -> Reply | None:
        return success(sent) if (sent := self.call(name, arguments, what)) else None

    def conclude(self, findings: Iterable[str]) -> None:
        expect_none(findings)
        for requirement_id in self._lost.values():
            raise CheckPrevented(blocked_by=requirement_id)
        # The control: a refusal shows nothing if valid arguments are refused too.
        require_a_working_tool(self._context)
        some(
            [effect for effect in effects(self._context) if effect.succeeded and effect.name in self._called],
            "the tools that fit refuse valid arguments too: give them [hints.arguments] in a profile",
        )


def _expect_refusals(context: CheckContext, misses: list[tuple[str, NearMiss]]) -> None:
    caller, findings, unchecked = _Caller(context), [], set()
    for name, miss in misses:
        # A huge value goes only to a tool that has been seen to check its range.
        if miss.kind == "overflow" and (name, miss.path) in unchecked:
            continue
        if reply := caller.accepted(name, miss.arguments, miss.label):
            unchecked.add((name, miss.path))
            findings.append(Finding(reply.acceptance_of(name, miss.label), reply))
    caller.conclude(findings)


def _answering(context: CheckContext) -> list[Effect]:
    """The allowed tools, but for those that leave valid arguments unanswered, which tools.call reports."""
    tried = effects(context)
    if tried and all(effect.reply is None for effect in tried):
        raise CheckPrevented(blocked_by=tried[0].broke or "tools.call")
    return [effect for effect in tried if effect.reply]


def _misses(context: CheckContext, *kinds: str) -> list[tuple[str, NearMiss]]:
    limit = None if context.settings.nightly else QUICK_MISSES
    chosen = [
        (name, miss)
        for name, misses in context.once(_all_misses).items()
        for miss in [miss for miss in misses if miss.kind in kinds][:limit]
    ]
    return some(chosen, "no allowed tool has such a constraint in its inputSchema: allow one that has")


def _all_misses(context: CheckContext) -> dict[str, list[NearMiss]]:
    return {effect.name: near_misses(effect.tool, effect.arguments) for effect in _answering(context)}
