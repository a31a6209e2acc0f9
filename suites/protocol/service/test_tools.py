"""The tools of registered services, as an MCP client sees them, and the limits."""

from collections.abc import Callable

import pytest

from hil.errors import SkipCheck
from hil.plugin import requirement
from hil.wire import jsonrpc
from suites.protocol.service.support.hub import OK, SERVICE, SUBJECTS, Hub, tool_name
from suites.support.checks import expect_none
from suites.support.tool_survey import ANNOUNCEMENT_S

pytestmark = SERVICE

MAX_SERVICES, MAX_TOOLS_EACH, MAX_LISTED, RESULT_BYTES = 16, 32, 64, 4096
LIST_CHANGED = "notifications/tools/list_changed"


def _works(hub: Hub, name: str) -> bool:
    return not hub.mcp.call_tool(name).refused


@requirement("service.routing")
def test_call_reaches_the_service_that_owns_the_tool(hub: Hub) -> None:
    for service in (1, 10, 2):
        hub.add(service, "RUNNING", tools=2)
    findings = []
    for service, tool in [(1, 0), (1, 1), (10, 0), (2, 1)]:
        name, arguments = tool_name(service, tool), {"text": 'é"', "list": [service, None]}
        reply = hub.mcp.call_tool(name, arguments)
        answer = None if reply.refused else jsonrpc.decode(reply.text.encode(errors="replace")).value
        if answer != {"service": f"svc{service}", "tool": name, "arguments": arguments}:
            findings.append(f"{name} did not reach its service with its arguments.")
    expect_none(findings)


@requirement("service.routing")
def test_tools_come_and_go_with_their_service(hub: Hub) -> None:
    for service in range(2):
        hub.add(service, "RUNNING", tools=1)
    gone, kept = tool_name(0), tool_name(1)
    assert {gone, kept} <= set(hub.listed()), "The tools of a new service are not listed."
    hub.step("unregister", service=0)
    listed = hub.listed()
    assert gone not in listed, "The tool of an unregistered service is still listed."
    assert not _works(hub, gone), "The tool of an unregistered service still runs."
    assert kept in listed, "Unregistering one service took the tool of another off the list."
    assert _works(hub, kept), "After one service was unregistered, the tool of another did not run."


@requirement("service.list-changed")
@pytest.mark.mcp_transports("sse", "websocket", "uart", "stdio", "sdio")
def test_changed_tools_are_announced(hub: Hub) -> None:
    mcp = hub.mcp
    mcp.require("tools", "listChanged")
    if not mcp.listen():
        raise SkipCheck("the device offers no way to listen")
    hub.bring_to("RUNNING")
    changes: dict[str, Callable[[], object]] = {
        "registered": lambda: hub.register(tools=1),
        "unregistered": lambda: hub.step("unregister", service=0),
    }
    for what, change in changes.items():
        mcp.fence()
        mcp.dispatcher.calls.clear()
        change()
        told = mcp.wait(lambda: mcp.received(LIST_CHANGED), ANNOUNCEMENT_S)
        assert told, f"A service with a tool was {what}, and no list_changed came."


@requirement("service.limits")
def test_manager_holds_sixteen_services(hub: Hub) -> None:
    room = MAX_SERVICES - hub.step("reset").registered
    if not 0 < room < SUBJECTS:
        raise SkipCheck("the control tools cannot overfill this manager")
    for service in range(room + 1):
        hub.bring_to("INITIALIZED", service)
    *fitting, extra = (hub.register(service) for service in range(room + 1))
    assert all(report.result == OK for report in fitting), f"The manager was full before {MAX_SERVICES}."
    assert (extra.result, extra.registered) == ("ESP_ERR_NO_MEM", MAX_SERVICES), (
        f"One service too many returned {extra.result}, and the count is {extra.registered}."
    )
    hub.step("unregister", service=0)
    assert hub.register(room).result == OK, "Unregistering a service made no room for another."


@requirement("service.limits")
def test_service_has_up_to_thirty_two_tools(hub: Hub) -> None:
    hub.add(0, "RUNNING", tools=MAX_TOOLS_EACH)
    assert _works(hub, tool_name(0, MAX_TOOLS_EACH - 1)), f"The last of {MAX_TOOLS_EACH} tools does not run."
    hub.bring_to("RUNNING", 1)
    hub.register(1, tools=MAX_TOOLS_EACH + 1)  # it may refuse the service, or only the last tool
    assert not _works(hub, tool_name(1, MAX_TOOLS_EACH)), "A tool past max_tools_per_service runs."


@requirement("service.limits")
def test_server_lists_up_to_sixty_four_tools(hub: Hub) -> None:
    room = MAX_LISTED - len(hub.listed())
    for service, start in enumerate(range(0, room, MAX_TOOLS_EACH)):
        hub.add(service, tools=min(MAX_TOOLS_EACH, room - start))
    assert (count := len(set(hub.listed()))) == MAX_LISTED, f"Of {MAX_LISTED} tools, {count} are listed."
    hub.add(2, tools=1)
    assert (count := len(hub.listed())) == MAX_LISTED, f"With max_tools {MAX_LISTED}, {count} are listed."


@requirement("service.limits")
def test_result_fills_its_buffer(hub: Hub) -> None:
    reply = hub.mcp.call_tool("hil.reply", {"bytes": RESULT_BYTES - 1})  # a NUL ends it
    assert not reply.refused, "The longest result that fits was refused."
    assert reply.text == "x" * (RESULT_BYTES - 1), "The longest result that fits did not arrive whole."
