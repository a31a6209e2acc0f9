"""Mistakes in the Streamable HTTP of 2026-07-28."""

from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.jsonrpc import Json, to_text
from hil.sim.engine.revisions import JUL_2026
from hil.sim.engine.session import Call
from hil.sim.faults import fault
from hil.sim.http.mcp_headers import mismatch
from hil.sim.http.messages import Request, Response

Expect = Callable[[Request, str, Any], None]


@fault("mirrored-headers-optional", breaks=["headers.required"], also=["headers.params-checked"])
@seams.wrap("http.stateless.mirrors.expect")
def optional(clean: Expect, request: Request, header: str, value: Any) -> None:
    """Compares a header with the body only if it is there."""
    if header in request.headers:
        clean(request, header, value)


@fault("name-header-not-compared", breaks=["headers.match"])
@seams.wrap("http.stateless.mirrors.expect")
def name_not_compared(clean: Expect, request: Request, header: str, value: Any) -> None:
    """Any Mcp-Name will do."""
    if header != "Mcp-Name" or header not in request.headers:
        clean(request, header, value)


@fault("header-base64-not-decoded", breaks=["headers.base64"])
@seams.wrap("http.stateless.mirrors.decoded")
def not_decoded(clean: Callable[[str, str], str], header: str, text: str) -> str:
    """Compares a header in base64 as it is."""
    return text


@fault("param-headers-ignored", breaks=["headers.params-checked"])
def params_ignored(device: Device) -> None:
    """Marks arguments with x-mcp-header, and never looks at those headers."""
    device.engine.mirrored.clear()


@fault("param-header-always-due", breaks=["headers.params-optional"])
@seams.wrap("http.stateless.mirrors.expect")
def always_due(clean: Expect, request: Request, header: str, value: Any) -> None:
    """Wants the header of an argument that is not there."""
    if header not in request.headers:
        raise mismatch(header)
    clean(request, header, value)


@fault("param-header-compared-as-text", breaks=["headers.params-numeric"])
@seams.wrap("http.stateless.mirrors.equal")
def compared_as_text(clean: Callable[[str, Any], bool], text: str, value: Any) -> bool:
    """Compares an integer with its header digit by digit."""
    return text == (value if isinstance(value, str) else to_text(value))


@fault(
    "header-marks-careless",
    breaks=["headers.marks-valid", "headers.marks-no-secrets"],
    also=["headers.params-checked"],
)
@seams.stateless_result("tools/list")
def marks_careless(result: Json, call: Call) -> None:
    """Marks a password and a fraction with x-mcp-header."""
    result["tools"][0]["inputSchema"]["properties"] |= {
        "password": {"type": "string", "x-mcp-header": "Password"},
        "gain": {"type": "number", "x-mcp-header": "Gain"},
    }


@fault(
    "every-error-has-status-200",
    breaks=["http.not-found-404", "errors.status-400"],
    seen_by=["stateless.unsupported-version"],
)
@seams.wrap("http.stateless.status")
def status_200(clean: Callable[[Any], int], reply: Any) -> int:
    """JSON-RPC errors have status 200, as in the older revisions."""
    return 200


@fault("sessions-left-in", breaks=["http.post-only", "http.no-sessions"], also=["discover.handshake-kept"])
def sessions_left_in(device: Device) -> None:
    """Has no handshake, but still echoes a session id and confirms a DELETE."""
    device.engine.revisions = [JUL_2026]

    def edit(response: Response, request: Request) -> None:
        if "MCP-Session-Id" in request.headers:
            response.headers["MCP-Session-Id"] = request.headers["MCP-Session-Id"]
        if request.method == "DELETE":
            response.status = 200

    seams.http_response(edit)(device)


@fault("streams-may-be-buffered", breaks=["stream.no-buffering"])
@seams.http_response
def may_be_buffered(response: Response, request: Request) -> None:
    """Leaves out X-Accel-Buffering."""
    response.headers.popall("X-Accel-Buffering", None)
