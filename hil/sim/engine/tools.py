"""tools/list and tools/call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from hil.sim.engine.core import Engine
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError, optional, required
from hil.sim.engine.pages import Pages
from hil.sim.engine.revisions import NOV_2024, NOV_2025, has_content_type, trim
from hil.sim.engine.session import Call

MAX_PROBLEM_LENGTH = 200


class ToolError(Exception):
    """Becomes a result with isError set."""


def text(value: str) -> Json:
    return {"content": [{"type": "text", "text": value}], "isError": False}


def object_schema(**properties: Json) -> Json:
    schema: Json = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(properties)} if properties else {})


@dataclass
class Tool:
    """One tool: its description and its function."""

    name: str
    description: str
    run: Callable[[Call, Json], Awaitable[Json]]
    input_schema: Json
    read_only: bool = False
    task_support: str = "forbidden"
    output_schema: Json | None = None
    since: str = NOV_2024

    def listing(self, revision: str) -> Json:
        members: Json = {
            "name": self.name,
            "title": self.name.rpartition(".")[2].replace("_", " ").capitalize(),
            "description": self.description,
            "inputSchema": self.input_schema,
            "annotations": {"readOnlyHint": self.read_only},
        }
        if self.output_schema:
            members["outputSchema"] = self.output_schema
        if self.task_support != "forbidden" and revision == NOV_2025:
            members["execution"] = {"taskSupport": self.task_support}
        return trim("tool", members, revision)


class Tools:
    """Serves tools/list and tools/call."""

    def __init__(self, engine: Engine, pages: Pages) -> None:
        self.by_name: dict[str, Tool] = {}
        self._engine = engine
        self._pages = pages
        engine.capabilities["tools"] = {"listChanged": True}
        engine.handlers |= {"tools/list": self._list, "tools/call": self._call}

    def add(self, *tools: Tool) -> None:
        self.by_name |= {tool.name: tool for tool in tools}
        for tool in tools:
            properties = tool.input_schema.get("properties", {}).items()
            marked = {name: each["x-mcp-header"] for name, each in properties if "x-mcp-header" in each}
            self._engine.mirrored[tool.name] = marked

    def find(self, call: Call) -> Tool:
        name = required(call.params, "name", str)
        optional(call.params, "arguments", dict)
        if name not in self.by_name or self.by_name[name].since > call.revision:
            raise RpcError(INVALID_PARAMS, "Unknown tool", {"name": name})
        return self.by_name[name]

    def problem_with(self, tool: Tool, arguments: Json) -> str | None:
        import jsonschema  # Slow to load, and many runs call no tool.

        errors = jsonschema.Draft202012Validator(tool.input_schema).iter_errors(arguments)
        error: Any = next(errors, None)
        return error and f"{error.json_path}: {error.message}"[:MAX_PROBLEM_LENGTH]

    async def run(self, tool: Tool, call: Call) -> Json:
        arguments = call.params.get("arguments", {})
        try:
            if problem := self.problem_with(tool, arguments):
                # 2025-11-25 moved this from the protocol errors to the errors that a model gets to see.
                if call.revision < NOV_2025:
                    raise RpcError(INVALID_PARAMS, f"Invalid arguments: {problem}")
                raise ToolError(f"Invalid arguments: {problem}")
            result = await tool.run(call, arguments)
        except ToolError as error:
            return text(str(error)) | {"isError": True}
        content = [item for item in result["content"] if has_content_type(item, call.revision)]
        return trim("tool result", result | {"content": content}, call.revision)

    async def _list(self, call: Call) -> Json:
        listings = [
            tool.listing(call.revision) for tool in self.by_name.values() if tool.since <= call.revision
        ]
        return self._pages.page(call, "tools", dict(enumerate(listings)))

    async def _call(self, call: Call) -> Json:
        return await self.run(self.find(call), call)
