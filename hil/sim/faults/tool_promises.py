"""Tools that do not keep to what they declare, and arguments that are scanned by hand."""

import re
from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError, to_text
from hil.sim.engine.session import Call
from hil.sim.engine.tools import Tool, object_schema, text
from hil.sim.faults import fault
from hil.sim.firmware.appliance import up_to

_READING = object_schema(millivolts={"type": "integer"})


@fault("structured-null-for-one-channel", breaks=["tools.structured-conforms"])
def structured_null_for_one_channel(device: Device) -> None:
    """A tool that reads one of 20 channels gives null for channel 13."""

    async def read(call: Call, arguments: Json) -> Json:
        reading = {"millivolts": None if arguments["channel"] == 13 else 1650}
        return text(to_text(reading)) | {"structuredContent": reading}

    inputs = object_schema(channel=up_to(19))
    device.firmware.tools.add(Tool("hil.adc", "Read a channel.", read, inputs, True, output_schema=_READING))


@fault("error-as-structured-content", breaks=["tools.error-structured"], seen_by=["tools.call"])
def error_as_structured_content(device: Device) -> None:
    """A tool with an outputSchema puts its error into structuredContent."""

    async def read(call: Call, arguments: Json) -> Json:
        return text("No sensor.") | {"isError": True, "structuredContent": {"error": "No sensor."}}

    tool = Tool("hil.battery", "Read the battery.", read, object_schema(), True, output_schema=_READING)
    device.firmware.tools.add(tool)


@fault("setter-marked-read-only", breaks=["tools.read-only"])
def setter_marked_read_only(device: Device) -> None:
    """The tool that sets the volume has readOnlyHint."""
    device.firmware.tools.by_name["self.audio_speaker.set_volume"].read_only = True


@fault("toggle-marked-read-only", breaks=["tools.read-only"], also=["compat.first-page"])
def toggle_marked_read_only(device: Device) -> None:
    """A tool with readOnlyHint and no arguments switches the theme."""
    appliance = device.firmware.appliance

    async def toggle(call: Call, arguments: Json) -> Json:
        appliance.store(
            "screen", "theme", "dark" if appliance.state["screen"]["theme"] == "light" else "light"
        )
        return text("true")

    device.firmware.tools.add(Tool("theme", "The theme.", toggle, object_schema(), read_only=True))


@fault("braces-counted-in-strings", breaks=["tools.any-arguments"])
@seams.handler("tools/call")
async def braces_counted_in_strings(clean: Handler, call: Call) -> Json:
    """The end of the arguments is found by counting braces, those in strings too."""
    written = to_text(call.params.get("arguments"))
    if written.count("{") != written.count("}"):
        raise RpcError(INVALID_PARAMS, "Malformed arguments")
    return await clean(call)


@fault("string-ends-at-escaped-quote", breaks=["tools.any-arguments"], also=["reference.echo"])
@seams.handler("tools/call")
async def string_ends_at_escaped_quote(clean: Handler, call: Call) -> Json:
    """A string argument ends at its first quote, escaped or not."""
    if isinstance(arguments := call.params.get("arguments"), dict):
        cut = {name: value.partition('"')[0] for name, value in arguments.items() if isinstance(value, str)}
        arguments.update(cut)
    return await clean(call)


@fault("argument-missed-before-a-space", breaks=["tools.any-arguments"])
@seams.parsing
def argument_missed_before_a_space(clean: Callable[[bytes], Any], data: bytes) -> Any:
    """An argument is found only if its colon follows its name at once."""
    head, key, arguments = data.partition(b'"arguments":')
    return clean(head + key + re.sub(rb'" :', b'?":', arguments))
