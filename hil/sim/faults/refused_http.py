"""HTTP that serves the tester's own client, but not real ones."""

import asyncio
import json
from collections.abc import Callable
from http import HTTPStatus

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INVALID_PARAMS, Json, RpcError
from hil.sim.engine.session import Call
from hil.sim.faults import fault
from hil.sim.http.messages import Refusal, Request, Response, content
from hil.sim.http.streamable import SESSION_HEADER
from hil.sim.seams import Install, Parse, Respond

ANY_REPLY = ["ping.empty-result", "tools.list"]
ALLOW_ORIGIN = "Access-Control-Allow-Origin"
CORS = {
    ALLOW_ORIGIN: "*",
    "Access-Control-Allow-Methods": "GET, POST, DELETE",
    "Access-Control-Allow-Headers": f"content-type,mcp-protocol-version,{SESSION_HEADER},mcp-method,mcp-name",
    "Access-Control-Expose-Headers": SESSION_HEADER,
}


def _rewrite(response: Response, change: Callable[[bytes], bytes]) -> None:
    """Sends it with `change` applied to its head. A stream is left alone."""
    if response.chunks is None:
        lines = [f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}"]
        lines += [f"{name}: {value}" for name, value in response.headers.items()]
        head = "\r\n".join([*lines, f"Content-Length: {len(response.body)}", "", ""])
        response.verbatim = change(head.encode()) + response.body


@fault(
    "http-session-id-twice", breaks=["http.single-headers"], seen_by=["compat.opening"], revision="2025-11-25"
)
@seams.http_response
def session_id_twice(response: Response, request: Request) -> None:
    """Mcp-Session-Id is sent twice."""
    if SESSION_HEADER in response.headers:
        response.headers.add(SESSION_HEADER.lower(), response.headers[SESSION_HEADER])


@fault("http-content-type-twice", breaks=["http.single-headers"], seen_by=ANY_REPLY)
@seams.http_response
def content_type_twice(response: Response, request: Request) -> None:
    """The handler adds a Content-Type, and so does the web server."""
    if response.status == 200 and response.body:
        response.headers.add("Content-Type", response.headers["Content-Type"])
        _rewrite(response, bytes)


@fault("http-content-length-twice", breaks=["http.strict-syntax"], seen_by=ANY_REPLY)
@seams.http_response
def content_length_twice(response: Response, request: Request) -> None:
    """The handler adds a Content-Length, and so does the web server."""
    if request.method == "POST":
        _rewrite(response, lambda head: head[:-2] + b"Content-Length: %d\r\n\r\n" % len(response.body))


@fault("http-lines-end-with-lf", breaks=["http.strict-syntax"], seen_by=ANY_REPLY)
@seams.http_response
def lines_end_with_lf(response: Response, request: Request) -> None:
    """The lines of a reply's head end with LF alone."""
    if request.method == "POST":
        _rewrite(response, lambda head: head.replace(b"\r\n", b"\n"))


@fault("http-1.0-without-connection", breaks=["http.close-announced"], seen_by=ANY_REPLY)
@seams.http_response
def http_1_0(response: Response, request: Request) -> None:
    """Replies are in HTTP/1.0 and end their connection, with no Connection header."""
    if request.method == "POST":
        _rewrite(response, lambda head: head.replace(b"HTTP/1.1", b"HTTP/1.0", 1))
        response.headers["Connection"] = "close"


@fault("http-404-without-length", breaks=["http.response-ends"])
@seams.http_response
def not_found_without_length(response: Response, request: Request) -> None:
    """The 404 for another path has no Content-Length, and its connection stays open."""
    if request.path == "/mcp-hil-no-such-path":
        _rewrite(response, lambda head: head.replace(b"Content-Length", b"X-Length"))


@fault("http-405-longer-than-it-says", breaks=["http.response-ends"])
@seams.http_response
def longer_than_it_says(response: Response, request: Request) -> None:
    """A 405 ends with a line break that its Content-Length does not count."""
    if response.status == 405 and request.method != "HEAD":
        _rewrite(response, bytes)
        response.verbatim = (response.verbatim or b"") + b"\r\n"


@fault("http-stalls-on-h2c", breaks=["http.upgrade-ignored"])
@seams.http
async def stalls_on_h2c(clean: Respond, request: Request) -> Response:
    """A request with an Upgrade header is taken for a WebSocket, and never answered."""
    if request.headers.get("Upgrade") == "h2c":
        await asyncio.Event().wait()
    return await clean(request)


@fault("http-length-found-by-substring", breaks=["http.request-forms"])
@seams.http
async def length_found_by_substring(clean: Respond, request: Request) -> Response:
    """The first header whose name ends with Content-Length gives the length of the body."""
    if length := request.headers.get("X-Original-Content-Length", ""):
        request.body = request.body[: int(length)]
    return await clean(request)


@fault("initialize-read-in-order", breaks=["jsonrpc.any-spelling"], revision="2025-11-25")
@seams.parsing
def initialize_read_in_order(clean: Parse, data: bytes) -> object:
    """The protocolVersion of initialize is found only if it comes before the clientInfo."""
    if 0 <= data.find(b'"clientInfo"') < data.find(b'"protocolVersion"'):
        data = data.replace(b'"protocolVersion"', b'"unread"')
    return clean(data)


@fault("http-web-page-for-every-path", breaks=["compat.well-known"])
@seams.http
async def web_page_for_every_path(clean: Respond, request: Request) -> Response:
    """Each unknown path, those under /.well-known too, gets the device's web page and status 200."""
    response = await clean(request)
    if request.method == "GET" and response.status == 404 and request.path.startswith("/.well-known/"):
        return content(200, "text/html", b"<h1>Settings</h1>")
    return response


@fault("http-says-gzip-but-is-plain", breaks=["compat.opening"])
@seams.http_response
def says_gzip(response: Response, request: Request) -> None:
    """A client that accepts gzip is told that the reply is compressed, but it is not."""
    if "gzip" in request.headers.get("Accept-Encoding", "") and response.body:
        response.headers["Content-Encoding"] = "gzip"


@fault("extensions-of-a-client-refused", breaks=["compat.opening"])
@seams.handler("initialize")
async def extensions_refused(clean: Handler, call: Call) -> Json:
    """The capability that VS Code declares for MCP Apps has an array, which the parser cannot hold."""
    if "mimeTypes" in json.dumps(call.params.get("capabilities")):
        raise RpcError(INVALID_PARAMS, "Invalid params")
    return await clean(call)


@fault("http-stream-takes-the-only-task", breaks=["compat.stream-blocks"], also=["stream.does-not-block"])
def stream_takes_the_only_task(device: Device) -> None:
    """It serves one connection at a time, and still answers GET with a stream."""
    device.web.max_sockets = 1


def with_cors(headers: dict[str, str], *, on_refusals: bool = True, guarded: bool = False) -> Install:
    """Sends these CORS headers to the origins that the device allows."""

    async def respond(clean: Respond, request: Request) -> Response:
        if not seams.device().http.origin_allowed(request.headers.get("Origin", "")):
            return await clean(request)
        if request.method == "OPTIONS" and guarded:
            raise Refusal(401, "A token is needed")
        response = Response(204) if request.method == "OPTIONS" else await clean(request)
        response.headers.update(headers if on_refusals or response.status < 300 else {})
        return response

    return seams.http(respond)


def _cors_fault(name: str, description: str, install: Install) -> None:
    install.__doc__ = description
    fault(name, breaks=["compat.cors"])(install)


_cors_fault(
    "cors-without-mcp-headers",
    "An origin is allowed, but of the request headers only Content-Type.",
    with_cors(CORS | {"Access-Control-Allow-Headers": "Content-Type"}),
)
_cors_fault(
    "cors-hides-the-session-id",
    "An origin is allowed, but Mcp-Session-Id is not exposed to it.",
    with_cors({name: value for name, value in CORS.items() if "Expose" not in name}),
)
_cors_fault(
    "cors-not-on-refusals",
    "Error statuses come without the CORS headers.",
    with_cors(CORS, on_refusals=False),
)
_cors_fault("cors-preflight-needs-a-token", "OPTIONS gets 401.", with_cors(CORS, guarded=True))
