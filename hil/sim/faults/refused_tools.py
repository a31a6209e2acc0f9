"""Tools and replies that are legal, but that real clients and model APIs refuse."""

import asyncio
from dataclasses import replace

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.session import Call
from hil.sim.engine.tools import text
from hil.sim.faults import fault
from hil.sim.firmware.mcp_server import McpServer

START_SECONDS = 10.2
_PLAIN = {
    "description": "Reads the board.",
    "inputSchema": {"type": "object", "properties": {}},
}


def _tool_fault(name: str, breaks: str, description: str, /, **members: object) -> None:
    """One more tool, named for the fault and plain but for these members. It runs as a read-only one does."""
    listing: Json = {"name": name.replace("-", "_")} | _PLAIN | members

    def install(device: Device) -> None:
        tools = _server(device).tools
        tool = replace(
            tools.by_name["hil.memory" if "outputSchema" in listing else "self.get_device_status"],
            name=listing["name"],
            description=listing["description"],
            input_schema=listing["inputSchema"],
            output_schema=listing.get("outputSchema"),
        )
        tools.by_name = {tool.name: tool} | tools.by_name

    install.__doc__ = description
    fault(name, breaks=[breaks])(install)


def _argument_fault(name: str, breaks: str, description: str, schema: Json, argument: str = "nodes") -> None:
    _tool_fault(name, breaks, description, inputSchema={"type": "object", "properties": {argument: schema}})


def _server(device: Device) -> McpServer:
    assert isinstance(device.firmware, McpServer)
    return device.firmware


_tool_fault(
    "tool-name-with-dots",
    "compat.name-characters",
    "A tool is named self.board.read.",
    name="self.board.read",
)
_tool_fault(
    "tool-name-of-70-characters", "compat.name-length", "A tool's name has 70 characters.", name="read_" * 14
)
_tool_fault("tool-description-empty", "compat.descriptions", "A tool's description is empty.", description="")
_tool_fault(
    "tool-description-long",
    "compat.descriptions",
    "A description has 2400 characters.",
    description="Reads it. " * 240,
)
_tool_fault(
    "schema-without-properties",
    "compat.object-properties",
    "An inputSchema has no properties.",
    inputSchema={"type": "object"},
)
_tool_fault(
    "schema-one-of-at-the-root",
    "compat.plain-root",
    "An inputSchema has oneOf at its root.",
    inputSchema={"type": "object", "properties": {}, "oneOf": [{"required": []}]},
)
_tool_fault(
    "output-pattern-for-python",
    "compat.output-schema",
    "A pattern in an outputSchema has a named group as Python spells it.",
    outputSchema={
        "type": "object",
        "properties": {"serial": {"type": "string", "pattern": "(?P<lot>[0-9]+)"}},
    },
)
_argument_fault(
    "argument-named-with-brackets",
    "compat.argument-names",
    "An argument is named nodes[].",
    {"type": "string"},
    "nodes[]",
)
_argument_fault(
    "argument-without-type", "compat.argument-types", "An argument has no type.", {"description": "Any"}
)
_argument_fault("array-without-items", "compat.array-items", "An array has no items.", {"type": "array"})
_argument_fault(
    "enum-of-numbers", "compat.enum-values", "An enum holds numbers.", {"type": "integer", "enum": [1, 2]}
)
_argument_fault(
    "argument-of-two-types",
    "compat.schema-keywords",
    "An argument has a list as its type.",
    {"type": ["string", "null"]},
)
_argument_fault(
    "pattern-with-lookahead",
    "compat.patterns",
    "A pattern has a lookahead.",
    {"type": "string", "pattern": "^(?!null$)"},
)


@fault("tool-on-the-last-page", breaks=["compat.first-page"])
def tool_on_the_last_page(device: Device) -> None:
    """One more tool comes on the last page of tools/list."""
    tools = _server(device).tools
    tools.add(replace(tools.by_name["self.get_device_status"], name="board_read"))


@fault("a-tool-for-each-pin", breaks=["compat.tool-count"])
def a_tool_for_each_pin(device: Device) -> None:
    """There are 130 more tools, and all are on one page."""
    server = _server(device)
    status = server.tools.by_name["self.get_device_status"]
    server.tools.add(*(replace(status, name=f"read_pin_{pin}") for pin in range(130)))
    server.pages.sizes["tools"] = 200


@fault("tool-returns-its-whole-log", breaks=["compat.result-size"])
def tool_returns_its_whole_log(device: Device) -> None:
    """A tool returns 120,000 characters of text."""

    async def read_log(call: Call, arguments: Json) -> Json:
        return text("I (0) ok\n" * 13_334)

    tools = _server(device).tools
    tool = replace(tools.by_name["self.get_device_status"], name="read_log", run=read_log, output_schema=None)
    tools.by_name = {tool.name: tool} | tools.by_name


@fault("slow-start", breaks=["compat.start-time"], timeout=2 * START_SECONDS)
def slow_start(device: Device) -> None:
    """The first tools/list after a boot takes over 10 s, as it looks for sensors."""
    delays = [START_SECONDS]

    async def list_tools(clean: Handler, call: Call) -> Json:
        await asyncio.sleep(delays.pop() if delays else 0)
        return await clean(call)

    seams.handler("tools/list")(list_tools)(device)


@fault("responses-carry-the-uptime", breaks=["compat.envelope-members"])
@seams.outgoing
def responses_carry_the_uptime(message: Json) -> None:
    """Each response has the member uptime beside its id."""
    if "method" not in message:
        message["uptime"] = 1


@fault("capability-lists-its-methods", breaks=["compat.capability-members"])
@seams.result("initialize", "server/discover")
def capability_lists_its_methods(result: Json, call: Call) -> None:
    """The capability tools has "list": true."""
    result["capabilities"]["tools"]["list"] = True


@fault("null-for-no-cursor", breaks=["schema.result"], seen_by=["tools.list"])
@seams.result("tools/list")
def null_for_no_cursor(result: Json, call: Call) -> None:
    """The first page of tools is the last, and has null as its nextCursor."""
    result["nextCursor"] = None
