"""Mistakes in a port to 2026-07-28: discovery, _meta, results and errors."""

import random
from collections.abc import Callable
from typing import Any

from hil.sim import seams
from hil.sim.device import Device
from hil.sim.engine.core import Handler
from hil.sim.engine.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Json, RpcError
from hil.sim.engine.revisions import HANDSHAKE_REVISIONS, JUL_2026, NOV_2025
from hil.sim.engine.session import PREFIX, Call
from hil.sim.engine.stateless import CAPABILITIES, MISSING_CAPABILITY, SERVER_INFO, UNSUPPORTED_VERSION
from hil.sim.engine.tools import text
from hil.sim.faults import fault
from hil.sim.http.messages import JSON, Request, Response, content

CLIENT_INFO = f"{PREFIX}clientInfo"


@fault("discovery-probe-gets-500", breaks=["fallback.discovery-probe"])
def probe_gets_500(device: Device) -> None:
    """Has only the older revisions, and fails on a request without a session."""
    device.engine.revisions = list(HANDSHAKE_REVISIONS)

    def fail(response: Response, request: Request) -> None:
        if b"server/discover" in request.body:
            response.status = 500

    seams.http_response(fail)(device)


@fault("old-server-sends-new-error", breaks=["fallback.discovery-probe"])
def old_server_new_error(device: Device) -> None:
    """Has only the older revisions, and has given -32020 a meaning of its own."""
    device.engine.revisions = list(HANDSHAKE_REVISIONS)

    async def respond(clean: seams.Respond, request: Request) -> Response:
        if b"server/discover" not in request.body:
            return await clean(request)
        return content(400, JSON, device.engine.encode(RpcError(-32020, "Not initialized").response()))

    seams.http(respond)(device)


@fault("discover-missing", breaks=["discover.implemented"])
def discover_missing(device: Device) -> None:
    """Has no handler for server/discover."""
    del device.engine.stateless.handlers["server/discover"]


@fault("discover-stale", breaks=["discover.versions", "discover.extension-names"])
@seams.stateless_result("server/discover")
def discover_stale(result: Json, call: Call) -> None:
    """Lists the version of its old handshake, and an extension without a prefix."""
    result["supportedVersions"] = [NOV_2025]
    result["capabilities"]["extensions"]["ota"] = {}


@fault("no-handshake", breaks=["discover.handshake-kept"])
def no_handshake(device: Device) -> None:
    """Speaks only 2026-07-28."""
    device.engine.revisions = [JUL_2026]


@fault(
    "initialize-refused-tersely",
    breaks=["discover.initialize-names-versions"],
    also=["discover.handshake-kept"],
)
def initialize_refused_tersely(device: Device) -> None:
    """Has no handshake, and refuses initialize as any request without _meta."""
    device.engine.revisions = [JUL_2026]
    seams.wrap("engine.stateless.check_opening")(lambda clean, method: None)(device)


@fault("discover-is-a-handshake", breaks=["stateless.no-prior-request"], transport="websocket")
def discover_is_a_handshake(device: Device) -> None:
    """Serves a connection only once it has had server/discover."""
    greeted: list[object] = []

    async def serve(clean: Handler, call: Call) -> Json:
        if call.method == "server/discover":
            greeted.append(call.channel)
        elif call.channel not in greeted:
            raise RpcError(INVALID_REQUEST, "Send server/discover first")
        return await clean(call)

    seams.stateless_handler()(serve)(device)


@fault("meta-not-required", breaks=["stateless.required-fields"])
@seams.wrap("engine.stateless.check_meta")
def meta_not_required(clean: Callable[[Any], None], params: Any) -> None:
    """Takes a request without client capabilities for one with none."""
    meta = params.get("_meta") if isinstance(params, dict) else None
    clean({"_meta": {CAPABILITIES: {}} | meta} if isinstance(meta, dict) else params)


@fault("capabilities-of-any-type", breaks=["stateless.field-types"])
@seams.wrap("engine.stateless.check_meta")
def capabilities_of_any_type(clean: Callable[[Any], None], params: Any) -> None:
    """Looks only whether the client capabilities are there."""
    meta = params.get("_meta") if isinstance(params, dict) else None
    if isinstance(meta, dict) and not isinstance(meta.get(CAPABILITIES, {}), dict):
        meta[CAPABILITIES] = {}
    clean(params)


@fault("client-info-required", breaks=["stateless.optional-fields"])
@seams.stateless_handler()
async def client_info_required(clean: Handler, call: Call) -> Json:
    """Refuses a request without clientInfo."""
    if CLIENT_INFO not in call.params["_meta"]:
        raise RpcError(INVALID_PARAMS, "clientInfo is missing")
    return await clean(call)


@fault("tools-by-client-name", breaks=["stateless.client-info-ignored"])
@seams.stateless_result("tools/list")
def tools_by_client_name(result: Json, call: Call) -> None:
    """Hides a tool from clients whose name it does not know."""
    if call.params["_meta"].get(CLIENT_INFO, {}).get("name") != "pytest-mcp-hil":
        del result["tools"][0]


@fault("any-version-served", breaks=["stateless.unsupported-version"])
@seams.wrap("engine.stateless.check_version")
def any_version_served(clean: Callable[[str], None], requested: str) -> None:
    """Takes any date after its own for a version that it speaks."""
    clean(min(requested, JUL_2026))


@fault("version-error-without-data", breaks=["errors.data"], seen_by=["stateless.unsupported-version"])
@seams.error()
def version_error_without_data(error: RpcError, call: Call) -> None:
    """Error -32022 has no data."""
    if error.code == UNSUPPORTED_VERSION:
        error.data = None


@fault("capability-error-internal", breaks=["stateless.missing-capability", "async.required-error"])
@seams.error("tools/call")
def capability_error_internal(error: RpcError, call: Call) -> None:
    """A missing client capability is an internal error."""
    if error.code == MISSING_CAPABILITY:
        error.code = INTERNAL_ERROR


@fault("capability-error-as-result", breaks=["stateless.missing-capability-kind"])
@seams.error("tools/call")
def capability_error_as_result(error: RpcError, call: Call) -> Json | None:
    """A missing client capability is a failure of the tool."""
    return text(error.message) | {"isError": True} if error.code == MISSING_CAPABILITY else None


@fault(
    "tool-unlocked-for-one-connection",
    breaks=["stateless.same-lists"],
    also=["tools.list-changed"],
    transport="websocket",
)
def unlocked_for_one_connection(device: Device) -> None:
    """A connection that has called a tool is offered one more."""
    callers: list[object] = []

    def edit(result: Json, call: Call) -> None:
        if call.method == "tools/call":
            callers.append(call.channel)
        elif call.channel in callers and "nextCursor" not in result:
            result["tools"].append({"name": "hil.again", "inputSchema": {"type": "object"}})

    seams.stateless_result("tools/call", "tools/list")(edit)(device)


@fault("ping-left-in", breaks=["stateless.removed-methods"])
def ping_left_in(device: Device) -> None:
    """Still answers ping."""
    device.engine.stateless.removed.remove("ping")


@fault(
    "results-as-before", breaks=["result.type", "result.server-info", "cache.hints"], seen_by=["prompts.list"]
)
@seams.stateless_result("prompts/list")
def results_as_before(result: Json, call: Call) -> None:
    """One list is sent as in 2025-11-25."""
    del result["resultType"], result["ttlMs"], result["cacheScope"], result["_meta"][SERVER_INFO]


@fault("ttl-minus-one", breaks=["cache.hints"], seen_by=["resources.read"])
@seams.stateless_result("resources/read")
def ttl_minus_one(result: Json, call: Call) -> None:
    """Says "do not cache" with a ttlMs of -1."""
    result["ttlMs"] = -1


@fault("later-pages-private", breaks=["cache.same-scope"])
@seams.stateless_result("tools/list")
def later_pages_private(result: Json, call: Call) -> None:
    """Only the first page is public."""
    if "cursor" in call.params:
        result["cacheScope"] = "private"


@fault("tools-in-hash-order", breaks=["tools.stable-order"])
@seams.stateless_result("tools/list")
def tools_in_hash_order(result: Json, call: Call) -> None:
    """Lists the tools of a page in any order."""
    random.shuffle(result["tools"])


@fault(
    "not-found-as-before",
    breaks=["errors.defined-codes"],
    also=["jsonrpc.invalid-params-code", "resources.not-found"],
    seen_by=["resources.validate-uri"],
)
@seams.error("resources/read")
def not_found_as_before(error: RpcError, call: Call) -> None:
    """A read that fails still gets -32002."""
    error.code = -32002


@fault(
    "unknown-tool-server-error",
    breaks=["errors.no-legacy-codes"],
    also=["async.required-error", "jsonrpc.invalid-params-code", "stateless.missing-capability"],
    seen_by=["tools.unknown-tool"],
)
@seams.error("tools/call")
def unknown_tool_server_error(error: RpcError, call: Call) -> None:
    """A call that fails gets -32000."""
    error.code = -32000


@fault("log-level-kept", breaks=["logging.requested-only"])
def log_level_kept(device: Device) -> None:
    """A request without a logLevel has that of the last one with one."""
    levels: list[str] = []

    def latest(clean: Callable[[Json], str | None], meta: Json) -> str | None:
        levels[:] = [level] if (level := clean(meta)) else levels
        return next(iter(levels), None)

    seams.wrap("engine.stateless.log_level")(latest)(device)


@fault("offline-access-in-metadata", breaks=["auth.no-offline-access"], variant="jwt")
@seams.wrap("auth.metadata")
def offline_access(clean: Callable[[], Json]) -> Json:
    """Lists offline_access among the resource's scopes."""
    return clean() | {"scopes_supported": ["offline_access"]}
