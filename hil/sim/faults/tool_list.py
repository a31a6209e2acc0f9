"""Mistakes in what the device says about its tools and prompts."""

from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, Json, RpcError
from hil.sim.engine.session import Call
from hil.sim.faults import fault


@fault("capabilities-forgotten", breaks=["tools.capability", "prompts.capability", "completion.capability"])
@seams.result("initialize", "server/discover")
def capabilities_forgotten(result: Json, call: Call) -> None:
    """Tools, prompts and completion are served, but not declared."""
    for name in ("tools", "prompts", "completions"):
        result["capabilities"].pop(name, None)


@fault("lists-out-of-memory", breaks=["tools.list", "prompts.list"])
@seams.handler("tools/list", "prompts/list")
async def lists_out_of_memory(clean: Handler, call: Call) -> Json:
    """The lists of tools and prompts do not fit their buffer."""
    raise RpcError(INTERNAL_ERROR, "Out of memory")


@fault("schemas-use-c-types", breaks=["tools.input-schema", "tools.output-schema"])
@seams.result("tools/list")
def schemas_use_c_types(result: Json, call: Call) -> None:
    """Schemas say "int" for "integer"."""
    for tool in result["tools"]:
        for schema in (tool["inputSchema"], tool.get("outputSchema", {})):
            for member in schema.get("properties", {}).values():
                if member.get("type") == "integer":
                    member["type"] = "int"


@fault("required-name-is-stale", breaks=["tools.required-declared"])
@seams.result("tools/list")
def required_name_is_stale(result: Json, call: Call) -> None:
    """An argument was renamed, but not in the list of required ones."""
    for tool in result["tools"]:
        if "volume" in tool["inputSchema"]["properties"]:
            tool["inputSchema"]["required"] = ["level"]


@fault("registered-twice", breaks=["tools.unique-names", "prompts.unique-names"])
@seams.result("tools/list", "prompts/list")
def registered_twice(result: Json, call: Call) -> None:
    """The first tool and the first prompt are registered twice."""
    if "cursor" not in call.params:
        items = result[call.method.partition("/")[0]]
        items.append(items[0])


@fault(
    "sentence-for-a-tool-name",
    breaks=["tools.name-length", "tools.name-characters"],
    also=["compat.name-characters", "compat.name-length", "tools.call"],
)
@seams.result("tools/list")
def sentence_for_a_tool_name(result: Json, call: Call) -> None:
    """One tool's name has no terminator, and runs on into other text."""
    if "cursor" not in call.params:
        result["tools"][0]["name"] += result["tools"][0]["description"] * 3


@fault("list-changes-unannounced", breaks=["tools.list-changed", "prompts.list-changed"])
@seams.outgoing
def list_changes_unannounced(message: Json) -> list[Json] | None:
    """listChanged is declared for tools and prompts, but never sent."""
    silenced = ("notifications/tools/list_changed", "notifications/prompts/list_changed")
    return [] if message.get("method") in silenced else None


@fault("last-page-has-empty-cursor", breaks=["pagination.ends"])
@seams.result("tools/list")
def last_page_has_empty_cursor(result: Json, call: Call) -> None:
    """The last page of tools has the nextCursor ""."""
    result.setdefault("nextCursor", "")


@fault(
    "cursor-ignored",
    breaks=["pagination.ends", "pagination.invalid-cursor"],
    also=["tasks.list-complete", "tasks.list-invalid-cursor"],
)
@seams.wrap("firmware.pages.position")
def cursor_ignored(clean: Any, member: str, cursor: str) -> int:
    """Any cursor gives the first page."""
    return 0


@fault("pages-overlap", breaks=["pagination.no-repeats"])
@seams.wrap("firmware.pages.position")
def pages_overlap(clean: Any, member: str, cursor: str) -> int:
    """Each page starts with the last item of the one before."""
    return int(clean(member, cursor)) - 1


@fault("only-newest-cursor-works", breaks=["pagination.stable-cursors"])
def only_newest_cursor_works(device: Device) -> None:
    """Each list remembers one cursor, and forgets it once it is used."""
    newest: dict[str, str | None] = {}

    async def page(clean: Handler, call: Call) -> Json:
        if call.params.get("cursor", newest.get(call.method)) != newest.get(call.method):
            call.params["cursor"] = "expired"
        result = await clean(call)
        newest[call.method] = result.get("nextCursor")
        return result

    seams.handler("tools/list", "prompts/list")(page)(device)
