"""Which requests and tools may run as tasks."""

import pytest

from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_REQUEST, METHOD_NOT_FOUND, Json
from suites.protocol.server.support.slow_calls import questions
from suites.protocol.server.tasks.support.calls import TOOL_TASKS, TTL_MS, created_id, task_support
from suites.protocol.server.tasks.support.survey import survey
from suites.support.checks import expect_none
from suites.support.durations import briefest
from suites.support.tool_survey import Effect, effects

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
def test_task_member_of_other_requests_is_ignored(mcp: ClientSession) -> None:
    requests: dict[str, Json] = {mcp.idle_method: {}}
    requests |= {f"{kind}/list": {} for kind in ("tools", "resources", "prompts") if mcp.declares(kind)}
    if mcp.declares("resources") and mcp.resources():
        requests["resources/read"] = {"uri": mcp.resources()[0]["uri"]}
    findings = []
    for method, params in requests.items():
        reply = mcp.request(method, params | {"task": TASK})
        if created_id(reply):
            findings.append(f"{method} became a task.")
        elif reply.is_error and not mcp.request(method, params).is_error:
            findings.append(f"With a task member, {method} got {reply.summary}.")
    expect_none(findings)


@requirement("tasks.undeclared-ignored")
def test_task_member_of_a_tool_call_is_ignored(mcp_context: CheckContext, mcp: ClientSession) -> None:
    if mcp.declares(*TOOL_TASKS):
        raise SkipCheck("it is for a device that does not declare tasks for tools/call")
    effect = _quickest(effects(mcp_context))
    reply = mcp.call_tool(effect.name, effect.arguments, task=TASK)
    if reply.refused:
        plain = mcp.call_tool(effect.name, effect.arguments)
        assert plain.refused, f"With a task member, tools/call got {reply.summary}."


@requirement("tasks.forbidden-tool")
def test_tool_without_task_support_refuses_a_task(mcp_context: CheckContext, mcp: ClientSession) -> None:
    mcp.require(*TOOL_TASKS)
    effect = _quickest([each for each in effects(mcp_context) if task_support(each.tool) == "forbidden"])
    reply = mcp.call_tool(effect.name, effect.arguments, task=TASK)
    got = "became one" if created_id(reply) else f"got {reply.summary}"
    assert reply.error_code == METHOD_NOT_FOUND, f"Called as a task, a tool without task support {got}."


@requirement("tasks.required-tool")
def test_tool_that_requires_a_task_refuses_a_plain_call(
    mcp_context: CheckContext, mcp: ClientSession
) -> None:
    mcp.require(*TOOL_TASKS)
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
        f"{name} requires a task, but a plain call got {reply.summary}."
        for name, reply in replies.items()
        if reply.error_code not in codes
    )


def _quickest(tried: list[Effect]) -> Effect:
    working = [effect for effect in tried if effect.succeeded and not questions(effect)]
    if not working:
        raise SkipCheck("no allowed tool fits: allow one that succeeds and does not support tasks")
    return min(working, key=lambda effect: effect.seconds)
