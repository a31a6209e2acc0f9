"""Mistakes in finding a tool and checking its arguments."""

from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, Json, RpcError
from hil.sim.engine.session import Call
from hil.sim.engine.tools import Tool, text
from hil.sim.faults import Install, fault

VALIDATION = ["tools.validate-input"]


def _editing(tool: str) -> Callable[[Callable[[Json], None]], Install]:
    """Lets `edit(arguments)` change the arguments of one tool before they are checked."""

    def seam(edit: Callable[[Json], None]) -> Install:
        async def wrapper(clean: Handler, call: Call) -> Json:
            if call.params.get("name") == tool and isinstance(call.params.get("arguments"), dict):
                edit(call.params["arguments"])
            return await clean(call)

        wrapper.__doc__ = edit.__doc__
        return seams.handler("tools/call")(wrapper)

    return seam


@fault("listed-tool-not-registered", breaks=["tools.call"])
@seams.handler("tools/call")
async def listed_tool_not_registered(clean: Handler, call: Call) -> Json:
    """One listed tool is missing from the table that calls are looked up in."""
    if call.params.get("name") == "self.screen.set_theme":
        raise RpcError(INVALID_PARAMS, "Unknown tool")
    return await clean(call)


@fault("unknown-tool-succeeds", breaks=["tools.unknown-tool"])
@seams.error("tools/call")
def unknown_tool_succeeds(error: RpcError, call: Call) -> Json | None:
    """A tool that does not exist gives an ordinary result."""
    return text("Unknown tool") if error.message == "Unknown tool" else None


@fault("tool-name-compared-loosely", breaks=["tools.name-case", "tools.unknown-tool"])
@seams.wrap("firmware.tools.find")
def tool_name_compared_loosely(clean: Any, call: Call) -> Any:
    """Names are compared with strncasecmp, up to the length of the listed one."""
    for name in seams.device().firmware.tools.by_name:
        if str(call.params.get("name")).lower().startswith(name):
            call.params["name"] = name
    return clean(call)


@fault("arguments-member-demanded", breaks=["tools.arguments-optional"])
@seams.handler("tools/call")
async def arguments_member_demanded(clean: Handler, call: Call) -> Json:
    """A call without `arguments` is refused, even if the tool takes none."""
    if "arguments" not in call.params:
        raise RpcError(INVALID_PARAMS, "Missing arguments")
    return await clean(call)


@fault("default-never-applied", breaks=["tools.arguments-optional"])
@seams.result("tools/list")
def default_never_applied(result: Json, call: Call) -> None:
    """theme is listed as optional with a default, but a call without it is refused."""
    for schema in (tool["inputSchema"] for tool in result["tools"]):
        if "theme" in schema["properties"]:
            schema["properties"]["theme"]["default"] = "light"
            del schema["required"]


@fault(
    "tool-errors-become-rpc-errors",
    breaks=["tools.execution-error", "tools.input-error-kind"],
    also=["tasks.result"],
)
@seams.result("tools/call")
def tool_errors_become_rpc_errors(result: Json, call: Call) -> None:
    """Whatever goes wrong in a tool gives -32603."""
    if result.get("isError"):
        raise RpcError(INTERNAL_ERROR, "Tool failed")


@fault("string-argument-becomes-zero", breaks=VALIDATION)
@_editing("self.audio_speaker.set_volume")
def string_argument_becomes_zero(arguments: Json) -> None:
    """A volume that is a string is read as 0."""
    if isinstance(arguments.get("volume"), str):
        arguments["volume"] = 0


@fault("null-argument-becomes-false", breaks=VALIDATION)
@_editing("hil.echo_boolean")
def null_argument_becomes_false(arguments: Json) -> None:
    """A null is read as false."""
    if arguments.get("value", False) is None:
        arguments["value"] = False


@fault("nested-member-defaults-to-zero", breaks=VALIDATION)
@_editing("self.screen.set_rgb")
def nested_member_defaults_to_zero(arguments: Json) -> None:
    """A colour without its required blue is accepted."""
    if isinstance(arguments.get("RGB"), dict):
        arguments["RGB"].setdefault("blue", 0)


@fault("range-checked-after-narrowing", breaks=VALIDATION)
@_editing("self.screen.set_brightness")
def range_checked_after_narrowing(arguments: Json) -> None:
    """The brightness is cut to 16 bits before its range is checked."""
    if type(arguments.get("brightness")) is int:
        arguments["brightness"] %= 2**16


@fault("range-clamped", breaks=[*VALIDATION, "reference.ranges"])
@_editing("self.audio_speaker.set_volume")
def range_clamped(arguments: Json) -> None:
    """A volume over 100 is taken as 100."""
    if type(arguments.get("volume")) is int:
        arguments["volume"] = min(arguments["volume"], 100)


@fault("enum-compared-by-prefix", breaks=VALIDATION)
@_editing("self.screen.set_theme")
def enum_compared_by_prefix(arguments: Json) -> None:
    """Any theme that starts with "light" is accepted."""
    if str(arguments.get("theme")).startswith("light"):
        arguments["theme"] = "light"


@fault("long-array-cut", breaks=VALIDATION)
@_editing("self.screen.set_hsv")
def long_array_cut(arguments: Json) -> None:
    """Items past the third are ignored."""
    if isinstance(arguments.get("HSV"), list):
        del arguments["HSV"][3:]


@fault("no-arguments-means-zero", breaks=VALIDATION)
@seams.handler("tools/call")
async def no_arguments_means_zero(clean: Handler, call: Call) -> Json:
    """Without `arguments`, the checks are skipped and the volume is 0."""
    if call.params.get("name") == "self.audio_speaker.set_volume":
        call.params.setdefault("arguments", {"volume": 0})
    return await clean(call)


@fault("extra-arguments-ignored", breaks=["tools.schema-enforced"])
@seams.wrap("firmware.tools.problem_with")
def extra_arguments_ignored(clean: Any, tool: Tool, arguments: Json) -> Any:
    """additionalProperties is false, but unknown arguments are dropped."""
    return clean(
        tool, {name: arguments[name] for name in tool.input_schema["properties"] if name in arguments}
    )


@fault("stored-before-checked", breaks=["reference.refusal-changes-nothing"])
@_editing("self.screen.set_rgb")
def stored_before_checked(arguments: Json) -> None:
    """Red is stored before green and blue are checked."""
    match arguments:
        case {"RGB": {"red": int(red)}} if 0 <= red <= 255:
            seams.device().firmware.appliance.state["screen"]["rgb"]["red"] = red


@fault("hue-stored-in-a-byte", breaks=["reference.read-back"])
@seams.wrap("firmware.appliance.store")
def hue_stored_in_a_byte(clean: Any, part: str, setting: str, value: Any) -> None:
    """A hue over 255 wraps around."""
    clean(part, setting, [channel % 256 for channel in value] if setting == "hsv" else value)


@fault("string-argument-loses-non-ascii", breaks=["reference.echo"])
@_editing("hil.echo_string")
def string_argument_loses_non_ascii(arguments: Json) -> None:
    """Characters outside ASCII reach the tool as question marks."""
    if isinstance(arguments.get("value"), str):
        arguments["value"] = arguments["value"].encode("ascii", "replace").decode()
