"""Mistakes in prompts and completion."""

import contextlib
import json
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, Json, RpcError
from hil.sim.engine.session import Call
from hil.sim.faults import fault


@fault("prompt-demands-arguments", breaks=["prompts.get"])
@seams.result("prompts/get")
def prompt_demands_arguments(result: Json, call: Call) -> None:
    """A prompt that requires no argument fails without `arguments`."""
    if "arguments" not in call.params:
        raise RpcError(INTERNAL_ERROR, "No arguments")


@fault(
    "callback-errors-are-internal",
    breaks=[
        "prompts.unknown-prompt",
        "prompts.missing-argument",
        "completion.unknown-prompt",
        "completion.missing-argument",
    ],
    also=["jsonrpc.invalid-params-code"],
)
@seams.error("prompts/get", "completion/complete")
def callback_errors_are_internal(error: RpcError, call: Call) -> None:
    """Every error in prompts/get and completion/complete is -32603."""
    error.code = INTERNAL_ERROR


@fault("prompt-argument-type-unchecked", breaks=["prompts.validate-arguments"])
@seams.handler("prompts/get")
async def prompt_argument_type_unchecked(clean: Handler, call: Call) -> Json:
    """An argument that is no string is read as an empty one."""
    if isinstance(arguments := call.params.get("arguments"), dict):
        arguments |= {name: "" for name, value in arguments.items() if not isinstance(value, str)}
    return await clean(call)


@fault("prompt-argument-pasted-into-json", breaks=["prompts.injection"])
@seams.result("prompts/get")
def prompt_argument_pasted_into_json(result: Json, call: Call) -> None:
    """An argument is printed into the JSON of a message without being escaped."""
    for value in call.params.get("arguments", {}).values():
        with contextlib.suppress(ValueError):
            result["messages"][0]["content"] = json.loads(f'{{"type":"text","text":"Describe {value}."}}')


@fault("embedded-resource-unlabelled", breaks=["prompts.embedded-identified"])
@seams.result("prompts/get")
def embedded_resource_unlabelled(result: Json, call: Call) -> None:
    """A resource embedded in a prompt has no MIME type."""
    for message in result["messages"]:
        message["content"].get("resource", {}).pop("mimeType", None)


@fault("templates-not-completed", breaks=["completion.complete"])
@seams.wrap("firmware.completions.check_reference")
def templates_not_completed(clean: Any, reference: Json) -> None:
    """A reference to a resource is taken for a prompt's."""
    clean(reference | {"type": "ref/prompt"} if reference.get("type") == "ref/resource" else reference)


@fault("completion-uncapped", breaks=["completion.at-most-100", "completion.total"])
@seams.result("completion/complete")
def completion_uncapped(result: Json, call: Call) -> None:
    """All matches are sent, and it is the total that stops at 100."""
    if result["completion"]["hasMore"]:
        values = seams.device().firmware.completions.values[call.params["argument"]["name"]]
        result["completion"] = {"values": values, "total": 100}


@fault("completion-reference-unchecked", breaks=["completion.validate-input", "completion.unknown-prompt"])
@seams.wrap("firmware.completions.check_reference")
def completion_reference_unchecked(clean: Any, reference: Json) -> None:
    """Values are suggested whatever the reference holds."""


@fault("completion-stub-fails", breaks=["completion.unsupported"])
def completion_stub_fails(device: Device) -> None:
    """Completion is not declared, and its stub answers -32603."""

    async def stub(clean: Handler, call: Call) -> Json:
        raise RpcError(INTERNAL_ERROR, "No provider")

    del device.engine.capabilities["completions"]
    seams.handler("completion/complete")(stub)(device)
