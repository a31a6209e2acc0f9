"""Wrong HTTP statuses, and headers that are misread or not checked."""

from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.engine import jsonrpc
from hil.sim.engine.jsonrpc import RpcError
from hil.sim.faults import fault
from hil.sim.http.messages import JSON, Refusal, Request, Response, content
from hil.sim.seams import Respond

VERSION_HEADER = "MCP-Protocol-Version"


@fault("http-200-for-202", breaks=["http.notification-accepted", "http.response-accepted"])
@seams.http_response
def ok_for_accepted(response: Response, request: Request) -> None:
    """Notifications and responses get 200."""
    if response.status == 202:
        response.status = 200


@fault("http-202-with-a-body", breaks=["http.notification-accepted", "http.response-accepted"])
@seams.http_response
def accepted_with_a_body(response: Response, request: Request) -> None:
    """A 202 has the body "Accepted"."""
    if response.status == 202:
        response.body = b"Accepted"


@fault("http-500-for-notifications", breaks=["http.initialized-accepted"])
@seams.http_response
def no_reply_is_an_error(response: Response, request: Request) -> None:
    """A message that yields no reply is taken for a failure."""
    if response.status == 202:
        response.status = 500


@fault(
    "http-error-under-200-for-unknown-notification",
    breaks=["http.refusal-status"],
    also=["jsonrpc.notification-unanswered"],
)
@seams.http
async def refusal_under_200(clean: Respond, request: Request) -> Response:
    """An unknown notification gets status 200 and a JSON-RPC error."""
    response = await clean(request)
    if response.status == 202 and b"notifications/mcp-hil" in request.body:
        return content(200, JSON, jsonrpc.encode(RpcError(jsonrpc.METHOD_NOT_FOUND, "Unknown").response()))
    return response


@fault("http-202-for-requests", breaks=["http.request-reply"])
@seams.http_response
def accepted_for_requests(response: Response, request: Request) -> None:
    """A JSON reply has status 202."""
    if response.status == 200 and response.body:
        response.status = 202


@fault("http-reply-as-text-html", breaks=["http.reply-content-type"], seen_by=["http.request-reply"])
@seams.http_response
def reply_as_html(response: Response, request: Request) -> None:
    """A JSON reply keeps the HTTP server's default type, text/html."""
    if response.status == 200 and response.body:
        response.headers["Content-Type"] = "text/html"


@fault("http-garbled-header", breaks=["http.well-formed"], seen_by=["prompts.unknown-prompt"])
@seams.http_response
def garbled_header(response: Response, request: Request) -> None:
    """The reply to prompts/get has a line among its headers that is no header."""
    if b'"prompts/get"' in request.body:
        response.headers["Left over"] = "bytes"


@fault("http-404-for-unknown-method", breaks=["http.error-status"])
@seams.http_response
def not_found_for_unknown_method(response: Response, request: Request) -> None:
    """The error -32601 has status 404."""
    if b"-32601" in response.body:
        response.status = 404


@fault("http-400-for-get", breaks=["http.get-stream-or-405"], variant="no_sse")
@seams.http_response
def bad_request_for_get(response: Response, request: Request) -> None:
    """With no stream to offer, a GET gets 400."""
    if response.status == 405:
        response.status = 400


@fault("http-origin-unchecked", breaks=["http.origin-checked"])
@seams.wrap("http.origin_allowed")
def origin_unchecked(clean: Any, origin: str) -> bool:
    """Any Origin is served."""
    return True


@fault("http-origin-matched-by-prefix", breaks=["http.origin-checked"])
@seams.wrap("http.origin_allowed")
def origin_by_prefix(clean: Callable[[str], bool], origin: str) -> bool:
    """An Origin need only start like the device's own."""
    return clean(origin) or origin.startswith("http://localhost")


@fault("http-400-for-foreign-origin", breaks=["http.origin-403"])
@seams.http_response
def bad_request_for_foreign_origin(response: Response, request: Request) -> None:
    """A foreign Origin gets 400."""
    if response.status == 403 and "Origin" in request.headers:
        response.status = 400


@fault("http-origin-compared-with-host", breaks=["http.origin-rebinding"])
@seams.http
async def origin_compared_with_host(clean: Respond, request: Request) -> Response:
    """Any Origin that agrees with Host is served."""
    headers = request.headers
    if headers.get("Origin") == f"http://{headers.get('Host')}":
        headers.update({"Host": "localhost", "Origin": "http://localhost"})
    return await clean(request)


@fault("http-version-header-unchecked", breaks=["http.version-header-invalid"])
@seams.wrap("http.version_allowed")
def version_unchecked(clean: Any, version: str) -> bool:
    """Any MCP-Protocol-Version is served."""
    return True


@fault("http-version-header-required", breaks=["http.version-header-absent"])
@seams.http
async def version_required(clean: Respond, request: Request) -> Response:
    """A request in a session is refused without MCP-Protocol-Version."""
    if "MCP-Session-Id" in request.headers and VERSION_HEADER not in request.headers:
        raise Refusal(400, f"{VERSION_HEADER} is missing")
    return await clean(request)


@fault("http-headers-compared-exactly", breaks=["http.header-case", "http.media-type-forms"])
@seams.http
async def headers_compared_exactly(clean: Respond, request: Request) -> Response:
    """The names of MCP's headers, and the value of Content-Type, are compared with strcmp."""
    for name in ("MCP-Session-Id", "Mcp-Method"):
        if name not in list(request.headers):
            request.headers.popall(name, None)
    if request.headers.get("Content-Type", JSON) != JSON:
        raise Refusal(415, f"Content-Type must be {JSON}")
    return await clean(request)


@fault("http-404-if-events-are-accepted", breaks=["http.usual-accept"])
@seams.http
async def event_source_takes_posts(clean: Respond, request: Request) -> Response:
    """A POST that accepts an event stream is routed away from the MCP handler."""
    if request.method == "POST":
        if "text/event-stream" in request.headers.get("Accept", ""):
            return Response(404)
        request.headers["Accept"] = f"{JSON}, text/event-stream"
    return await clean(request)


@fault("http-headers-limited-to-512-bytes", breaks=["http.ordinary-headers"])
@seams.http
async def small_header_buffer(clean: Respond, request: Request) -> Response:
    """Headers of over 512 bytes get 431."""
    if sum(len(f"{name}: {value}\r\n") for name, value in request.headers.items()) > 512:
        raise Refusal(431, "Header fields are too long")
    return await clean(request)


@fault("http-202-for-wrong-media-type", breaks=["http.wrong-media-type"])
@seams.http
async def wrong_media_type_dropped(clean: Respond, request: Request) -> Response:
    """A body of another type is ignored, and gets 202."""
    response = await clean(request)
    return Response(202) if response.status == 415 else response


@fault("http-long-session-id-overflows", breaks=["robustness.no-crash"], seen_by=["http.malformed"])
@seams.http
async def header_overflow(clean: Respond, request: Request) -> Response:
    """The session header is copied into 64 bytes of stack."""
    if len(request.headers.get("MCP-Session-Id", "")) >= 64:
        seams.panic()
    return await clean(request)
