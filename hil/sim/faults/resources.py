"""Mistakes in listing and reading resources."""

from collections.abc import Callable
from dataclasses import replace

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError
from hil.sim.engine.resources import RESOURCE_NOT_FOUND, Resource
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import Call
from hil.sim.faults import fault


@fault(
    "resources-undeclared",
    breaks=["resources.capability"],
    also=["tools.embedded-capability", "lifecycle.negotiated-only"],
)
def undeclared(device: Device) -> None:
    """Serves resources, but leaves them out of its capabilities."""
    del device.engine.capabilities["resources"]


@fault("resources-list-missing", breaks=["resources.list"])
def list_missing(device: Device) -> None:
    """Declares resources, but has no handler for resources/list."""
    del device.engine.handlers["resources/list"]


@fault(
    "resource-methods-missing", breaks=["resources.templates-list", "resources.subscribe"], revision=NOV_2025
)
def methods_missing(device: Device) -> None:
    """Has no handlers for resources/templates/list and resources/subscribe."""
    del device.engine.handlers["resources/templates/list"], device.engine.handlers["resources/subscribe"]


@fault(
    "resource-table-sloppy",
    breaks=[
        "resources.unique-uris",
        "resources.uri-syntax",
        "resources.read",
        "resources.mime-type",
        "resources.template-syntax",
    ],
)
def sloppy_table(device: Device) -> None:
    """Registers one URI twice, one by its path, and a template with a printf format."""
    resources = device.firmware.resources.all
    resources += [
        replace(resources[0], name="state"),
        Resource("/spiffs/boot log.txt", "log", "txt", lambda: {"text": ""}),
        Resource("device://adc/%d/{unit}", "adc", "text/plain", lambda unit: {"text": "0"}),
    ]


@fault("last-modified-from-ctime", breaks=["resources.last-modified"])
@seams.result("resources/list")
def last_modified_from_ctime(result: Json, call: Call) -> None:
    """Formats lastModified with ctime()."""
    for resource in result["resources"]:
        resource["annotations"] = {"lastModified": "Thu Jan  1 00:00:07 1970"}


@fault("resource-contents-stamped", breaks=["resources.read-matches", "resources.text-or-blob"])
@seams.result("resources/read")
def contents_stamped(result: Json, call: Call) -> None:
    """Gives all contents the first resource's URI, and puts a blob in text."""
    for item in result["contents"]:
        item["uri"] = seams.device().firmware.resources.all[0].uri
        item["text"] = item.pop("blob", item.get("text"))


@fault("resource-blob-not-base64", breaks=["schema.result"], seen_by=["resources.read"])
@seams.result("resources/read")
def blob_not_base64(result: Json, call: Call) -> None:
    """Sends a blob as a data URL."""
    for item in result["contents"]:
        if "blob" in item:
            item["blob"] = f"data:{item['mimeType']};base64,{item['blob']}"


@fault(
    "resource-errors-swallowed",
    breaks=["resources.validate-uri", "resources.not-found"],
    also=["jsonrpc.invalid-params"],
)
@seams.error("resources/read")
def errors_swallowed(error: RpcError, call: Call) -> Json | None:
    """Answers a read that fails with empty contents."""
    return {"contents": []} if error.code in (INVALID_PARAMS, RESOURCE_NOT_FOUND) else None


@fault("resource-matched-by-prefix", breaks=["resources.not-found"])
@seams.wrap("firmware.resources.contents")
def matched_by_prefix(clean: Callable[[str], Json], uri: str) -> Json:
    """Compares URIs with strncmp()."""
    known = (each.uri for each in seams.device().firmware.resources.all if uri.startswith(each.uri))
    return clean(next(known, uri))


@fault("template-never-expands", breaks=["resources.template-expands"])
def template_never_expands(device: Device) -> None:
    """Compares a URI with a template as plain text."""
    resources = device.firmware.resources

    def contents(clean: Callable[[str], Json], uri: str) -> Json:
        if not any(each.uri == uri for each in resources.all):
            raise RpcError(RESOURCE_NOT_FOUND, "Resource not found")
        return clean(uri)

    seams.wrap("firmware.resources.contents")(contents)(device)
