"""The `hil.*` tools, which exist to be tested."""

import asyncio

from hil.sim.engine.jsonrpc import Json, to_text
from hil.sim.engine.reporting import LEVELS, Reporting
from hil.sim.engine.revisions import JUL_2026
from hil.sim.engine.session import Call
from hil.sim.engine.tools import Tool, ToolError, object_schema, text
from hil.sim.firmware.appliance import up_to
from hil.sim.firmware.media import AUDIO, IMAGE
from hil.sim.heap import Heap

PROGRESS_STEPS = 4
STACK_HEADROOM = 3072
_JSON_TYPES = ["string", "integer", "number", "boolean", "array", "object"]
_FIGURES = ["free_heap", "min_free_heap", "largest_block", "stack_headroom"]
_ROUTE = object_schema(
    room={"type": "string", "x-mcp-header": "Room"}, floor={"type": "integer", "x-mcp-header": "Floor"}
)


class Probes:
    """The `hil.*` tools."""

    def __init__(self, reporting: Reporting, heap: Heap) -> None:
        self._reporting = reporting
        self._heap = heap

    def tools(self) -> list[Tool]:
        nothing = object_schema()
        log_entry = object_schema(level={"type": "string", "enum": LEVELS}, message={"type": "string"})
        figures = object_schema(**{name: {"type": "integer"} for name in _FIGURES})
        size, duration = object_schema(bytes=up_to(32768)), object_schema(ms=up_to(10000))
        echoes = [
            Tool(f"hil.echo_{kind}", f"Return the {kind}.", _echo, object_schema(value={"type": kind}), True)
            for kind in _JSON_TYPES
        ]
        return [
            *echoes,
            Tool("hil.sleep", "Wait, and report progress.", self._sleep, duration, True, "optional"),
            Tool("hil.reply", "Return a text of this many bytes.", _reply, size, True),
            Tool("hil.fail", "Return a tool error.", _fail, nothing, True, "optional"),
            Tool("hil.log", "Send a log message to the caller.", self._log, log_entry),
            Tool(
                "hil.memory",
                "Get heap and stack figures.",
                self._memory,
                nothing,
                True,
                output_schema=figures,
            ),
            Tool("hil.content", "Return one item of each content type.", _content, nothing, True),
            Tool("hil.task_only", "Succeed, but only as a task.", _done, nothing, True, "required"),
            Tool("hil.route", "Take arguments that are also headers.", _done, _ROUTE, True, since=JUL_2026),
        ]

    async def _sleep(self, call: Call, arguments: Json) -> Json:
        if arguments["ms"]:
            call.channel.expect_delay()
        for step in range(1, PROGRESS_STEPS + 1):
            await asyncio.sleep(arguments["ms"] / 1000 / PROGRESS_STEPS)
            self._reporting.progress(call, step, PROGRESS_STEPS)
        return text("true")

    async def _log(self, call: Call, arguments: Json) -> Json:
        self._reporting.log(call, arguments["level"], arguments["message"])
        return text("true")

    async def _memory(self, call: Call, arguments: Json) -> Json:
        figures = self._heap.figures() | {"stack_headroom": STACK_HEADROOM}
        return text(to_text(figures)) | {"structuredContent": figures}


async def _echo(call: Call, arguments: Json) -> Json:
    return text(to_text({"value": arguments["value"]}))


async def _reply(call: Call, arguments: Json) -> Json:
    return text("x" * int(arguments["bytes"]))


async def _fail(call: Call, arguments: Json) -> Json:
    raise ToolError("This tool always fails.")


async def _done(call: Call, arguments: Json) -> Json:
    return text("true")


async def _content(call: Call, arguments: Json) -> Json:
    note = {"type": "text", "text": "One of each.", "annotations": {"audience": ["user"], "priority": 0.5}}
    link = {"type": "resource_link", "uri": "device://status", "name": "status"}
    embedded = {"uri": "device://about", "mimeType": "text/plain", "text": "A simulated device."}
    return {
        "content": [note, IMAGE, AUDIO, link, {"type": "resource", "resource": embedded}],
        "isError": False,
    }
