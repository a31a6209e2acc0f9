"""Mistakes in what sampling and elicitation requests say."""

from hil.sim import seams
from hil.sim.engine.jsonrpc import Json, RpcError
from hil.sim.engine.revisions import NOV_2025
from hil.sim.engine.session import Call
from hil.sim.faults import fault
from hil.sim.firmware.questions import ELICITATION, SAMPLING, URL_ELICITATION_REQUIRED


@fault(
    "sampling-asks-too-much",
    breaks=["sampling.tools-capability", "sampling.context-capability", "sampling.context-avoided"],
)
@seams.question
def asks_too_much(message: Json) -> None:
    """Offers tools and asks for context, whatever the client declared."""
    if message.get("method") == SAMPLING:
        message["params"].setdefault("tools", [{"name": "blink", "inputSchema": {"type": "object"}}])
        message["params"]["includeContext"] = "thisServer"


@fault(
    "tool-results-garbled",
    breaks=["sampling.tool-results-alone", "sampling.tool-results-match", "sampling.tool-result-conforms"],
)
@seams.question
def tool_results_garbled(message: Json) -> None:
    """Answers only the first tool use, with its number as a string, and adds a line of text."""
    if message.get("method") == SAMPLING and len(turns := message["params"]["messages"]) > 1:
        first = turns[-1]["content"][0] | {"structuredContent": {"celsius": "21"}}
        turns[-1]["content"] = [first, {"type": "text", "text": "Go on."}]


@fault("form-asks-for-password", breaks=["elicitation.no-secrets-in-forms", "elicitation.no-links-in-forms"])
@seams.question
def asks_for_password(message: Json) -> None:
    """A form asks for the Wi-Fi password, and points to a page."""
    if message.get("method") == ELICITATION and "requestedSchema" in (params := message["params"]):
        params["requestedSchema"]["properties"]["wifi_password"] = {"type": "string"}
        params["message"] += " For help, open https://device.invalid/help"


@fault("form-with-old-names", breaks=["schema.params"], seen_by=["elicitation.answered"], revision=NOV_2025)
@seams.question
def old_names(message: Json) -> None:
    """Sends prompt and schema in place of message and requestedSchema."""
    if message.get("method") == ELICITATION and "requestedSchema" in (params := message["params"]):
        params["prompt"], params["schema"] = params.pop("message"), params.pop("requestedSchema")


@fault("elicitation-mode-unchecked", breaks=["elicitation.mode-declared"], revision=NOV_2025)
@seams.result("initialize")
def mode_unchecked(result: Json, call: Call) -> None:
    """Notes that the client can elicit, but not in which modes."""
    if "elicitation" in call.session.client_capabilities:
        call.session.client_capabilities["elicitation"] = {}


@fault(
    "elicitation-url-careless",
    breaks=["elicitation.url-https", "elicitation.url-no-secrets", "elicitation.unique-ids"],
)
@seams.question
def careless_url(message: Json) -> None:
    """Sends the user to a plain HTTP page with a key in its URL, always under one id."""
    if (params := message.get("params", {})).get("mode") == "url":
        params["url"] = params["url"].replace("https:", "http:") + "?api_key=k7f3a9c1d2"
    if "elicitationId" in params:
        params["elicitationId"] = "1"


@fault("elicitation-url-relative", breaks=["elicitation.url-valid", "elicitation.complete-id"])
@seams.question
def relative_url(message: Json) -> None:
    """Sends only the page's path, and names the request's id when it is complete."""
    if (params := message.get("params", {})).get("mode") == "url":
        params["url"] = "/pair"
    elif "elicitationId" in params:
        params["elicitationId"] = "device-1"


@fault("url-required-error-bare", breaks=["elicitation.required-error"])
@seams.error("tools/call")
def bare_error(error: RpcError, call: Call) -> None:
    """Sends error -32042 without the elicitations."""
    if error.code == URL_ELICITATION_REQUIRED:
        error.data = None
