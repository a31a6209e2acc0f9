"""Which requests and tools may run as tasks."""

import pytest

from hil.client.finding import Finding
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_REQUEST, METHOD_NOT_FOUND, Json
from suites.protocol.server.support.probing import fresh_request, was_served
from suites.protocol.server.support.reading import readable_uri
from suites.protocol.server.support.slow_calls import questions
from suites.protocol.server.tasks.support.calls import TOOL_TASKS, TTL_MS, created_id, task_support
from suites.protocol.server.tasks.support.survey import survey
from suites.support.checks import expect, expect_none, requires
from suites.support.durations import briefest
from suites.support.tool_effect import Effect
from suites.support.tool_survey import effects

pytestmark = pytest.mark.conformance

TASK = {"ttl": TTL_MS}


@requirement("tasks.capability")
def test_server_that_creates_tasks_declares_them(mcp_context: CheckContext, mcp: ClientSession) -> None:
    if mcp.declares(*TOOL_TASKS):
        survey(mcp_context)  # skips unless it creates any
        return
    tools = [tool for tool in mcp.allowed_tools() if task_support(tool) != "forbidden"]
    tool = tools[0] if tools else _quickest(effects(mcp_context)).tool
    if (arguments := briefest(mcp_context, tool)) is None:
        raise SkipCheck(f"there are no arguments for {tool['name']}: give some in a profile")
    reply = mcp.call_tool(tool["name"], arguments, task=TASK)
    assert not created_id(reply), "tools/call became a task, but tasks.requests.tools.call is not declared."


@requirement("tasks.undeclared-ignored")
def test_task_member_of_other_requests_is_ignored(mcp: ClientSession, mcp_context: CheckContext) -> None:
    requests: dict[str, Json] = {mcp.idle_method: {}}
    requests |= {f"{kind}/list": {} for kind in ("tools", "resources", "prompts") if mcp.declares(kind)}
    if uri := readable_uri(mcp_context, mcp):
        requests["resources/read"] = {"uri": uri}
    findings = []
    for method, params in requests.items():
        sent = mcp.probe(fresh_request(method, params | {"task": TASK}))
        if any(map(created_id, sent.replies)):
            findings.append(Finding(f"{method} became a task.", sent))
        elif not was_served(sent) and was_served(mcp.probe(fresh_request(method, params))):
            findings.append(Finding(f"With a task member, {method} got {sent.summary}.", sent))
    expect_none(findings)


@requirement("tasks.undeclared-ignored")
def test_task_member_of_a_tool_call_is_ignored(mcp_context: CheckContext, mcp: ClientSession) -> None:
    if mcp.declares(*TOOL_TASKS):
        raise SkipCheck("it is for a device that does not declare tasks for tools/call")
    effect = _quickest(effects(mcp_context))
    reply = mcp.call_tool(effect.name, effect.arguments, task=TASK)
    assert not created_id(reply), "With a task member, tools/call became a task."
    if reply.refused:
        plain = mcp.call_tool(effect.name, effect.arguments)
        expect(plain.refused, f"With a task member, tools/call got {reply.summary}.", reply)


@requirement("tasks.forbidden-tool")
@requires(*TOOL_TASKS)
def test_tool_without_task_support_refuses_a_task(mcp_context: CheckContext, mcp: ClientSession) -> None:
    effect = _quickest([each for each in effects(mcp_context) if task_support(each.tool) == "forbidden"])
    reply = mcp.call_tool(effect.name, effect.arguments, task=TASK)
    got = "became one" if created_id(reply) else f"got {reply.summary}"
    assert reply.error_code == METHOD_NOT_FOUND, f"Called as a task, a tool without task support {got}."


@requirement("tasks.required-tool")
@requires(*TOOL_TASKS)
def test_tool_that_requires_a_task_refuses_a_plain_call(
    mcp_context: CheckContext, mcp: ClientSession
) -> None:
    replies = {
        tool["name"]: mcp.call_tool(tool["name"], arguments)
        for tool in mcp.allowed_tools()
        if task_support(tool) == "required" and (arguments := briefest(mcp_context, tool)) is not None
    }
    if not replies:
        raise SkipCheck("no allowed tool requires a task: allow one that does")
    all_require_one = all(task_support(tool) == "required" for tool in mcp.tools())
    codes = (METHOD_NOT_FOUND, INVALID_REQUEST) if all_require_one else (METHOD_NOT_FOUND,)
    expect_none(
        Finding(f"{name} requires a task, but a plain call got {reply.summary}.", reply)
        for name, reply in replies.items()
        if reply.error_code not in codes
    )


def _quickest(tried: list[Effect]) -> Effect:
    working = [effect for effect in tried if effect.succeeded and not questions(effect)]
    if not working:
        raise SkipCheck("no allowed tool fits: allow one that succeeds and does not support tasks")
    return min(working, key=lambda effect: effect.seconds)
