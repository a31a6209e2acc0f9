"""Mistakes in what tools return."""

from hil.sim import seams
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.session import Call
from hil.sim.faults import fault


@fault("structured-numbers-as-strings", breaks=["tools.structured-conforms", "tools.structured-as-text"])
@seams.result("tools/call")
def structured_numbers_as_strings(result: Json, call: Call) -> None:
    """The numbers in structuredContent are quoted."""
    for name, value in result.get("structuredContent", {}).items():
        result["structuredContent"][name] = str(value)


@fault("structured-content-missing", breaks=["tools.structured-conforms"])
@seams.result("tools/call")
def structured_content_missing(result: Json, call: Call) -> None:
    """A tool with an outputSchema returns only text."""
    result.pop("structuredContent", None)


@fault("extension-for-a-mime-type", breaks=["tools.mime-type", "prompts.media-mime-type"])
@seams.result("tools/call", "prompts/get")
def extension_for_a_mime_type(result: Json, call: Call) -> None:
    """Images have the MIME type "png"."""
    for block in [*result.get("content", ()), *(each["content"] for each in result.get("messages", ()))]:
        if block["type"] == "image":
            block["mimeType"] = "png"


@fault("image-as-data-url", breaks=["schema.result"], seen_by=["tools.mime-type"])
@seams.result("tools/call")
def image_as_data_url(result: Json, call: Call) -> None:
    """An image's data is a data: URL, not bare base64."""
    for block in result.get("content", ()):
        if block["type"] == "image":
            block["data"] = f"data:image/png;base64,{block['data']}"


@fault(
    "embeds-without-resources",
    breaks=["tools.embedded-capability"],
    also=["resources.capability", "lifecycle.negotiated-only"],
)
@seams.result("initialize", "server/discover")
def embeds_without_resources(result: Json, call: Call) -> None:
    """A tool embeds a resource, but resources are not declared."""
    del result["capabilities"]["resources"]


@fault("dead-resource-link", breaks=["tools.link-readable"])
@seams.result("tools/call")
def dead_resource_link(result: Json, call: Call) -> None:
    """A resource link names a URI that cannot be read."""
    for block in result.get("content", ()):
        if block["type"] == "resource_link":
            block["uri"] += ".json"


@fault("large-result-dropped", breaks=["tools.output-complete"])
@seams.result("tools/call")
def large_result_dropped(result: Json, call: Call) -> None:
    """Text over 8192 bytes is left out, and the call still succeeds."""
    if "content" in result:
        result["content"] = [block for block in result["content"] if len(block.get("text", "")) <= 8192]


@fault("echo-cut-short", breaks=["tools.output-complete"])
@seams.result("tools/call")
def echo_cut_short(result: Json, call: Call) -> None:
    """An echoed string is printed into a buffer of 1024 bytes."""
    if call.params["name"] == "hil.echo_string":
        result["content"][0]["text"] = result["content"][0]["text"][:1023]


@fault(
    "is-error-never-set",
    breaks=["reference.failure-flagged", "tools.validate-input"],
    also=["tasks.result", "tools.schema-enforced", "tools.structured-conforms", "reference.ranges"],
)
@seams.result("tools/call")
def is_error_never_set(result: Json, call: Call) -> None:
    """A tool's failure comes as ordinary text."""
    result.pop("isError", None)
