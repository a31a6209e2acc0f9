"""Metadata of the protected resource and, in 2025-03-26, of the authorization server."""

import ipaddress
from urllib.parse import SplitResult

from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.plugin import requirement
from suites.support.checks import expect_none
from suites.transports.auth.support.discovery import (
    ELSEWHERE,
    SERVER_PATH,
    Page,
    bearer_challenge,
    fetch,
    named_url,
    origin,
    own_url,
    require_oauth,
    resource_metadata,
    resource_page,
    server_page,
    split_url,
)
from suites.transports.auth.support.guard import MARKS, guard

pytestmark = MARKS


def _resource(context: CheckContext) -> SplitResult:
    if (resource := split_url(resource_metadata(context).get("resource"))) is None:
        raise CheckPrevented(blocked_by="auth.metadata")
    return resource


def _servers(context: CheckContext) -> list[SplitResult | None]:
    servers = resource_metadata(context).get("authorization_servers")
    return [split_url(server) for server in servers] if isinstance(servers, list) else []


def _server_page(context: CheckContext) -> Page:
    require_oauth(context)
    if (page := context.once(server_page)).redirects:
        raise SkipCheck(ELSEWHERE)
    return page


def _in_the_clear(url: SplitResult | None) -> bool:
    if url is None or url.scheme != "http":
        return False
    try:
        return not ipaddress.ip_address(url.hostname or "").is_loopback
    except ValueError:
        return url.hostname != "localhost"


@requirement("auth.metadata")
def test_resource_metadata_is_public_json(mcp_context: CheckContext) -> None:
    page = resource_page(mcp_context)
    assert page.status == 200, f"Without a token, the metadata's URL gives the status {page.status}."
    assert page.content is not None, "The metadata is not a JSON object."
    resource = split_url(page.content.get("resource"))
    holds = {
        "is not served as application/json": page.media_type == "application/json",
        "has no resource that is an absolute URI without a fragment": resource and not resource.fragment,
    }
    expect_none(f"The metadata {problem}." for problem, fine in holds.items() if not fine)


@requirement("auth.metadata-servers")
def test_metadata_lists_an_authorization_server(mcp_context: CheckContext) -> None:
    servers = _servers(mcp_context)
    assert servers, "authorization_servers is missing, empty or not an array."
    assert all(servers), "authorization_servers holds something that is no absolute URL."


@requirement("auth.metadata-resource")
def test_resource_is_the_url_in_use(mcp_context: CheckContext) -> None:
    resource, own = _resource(mcp_context), own_url(mcp_context)
    covers = origin(resource) == origin(own) and f"{own.path}/".startswith(f"{resource.path.rstrip('/')}/")
    assert covers, "The metadata's resource is neither the endpoint's URL nor a parent of it."


@requirement("auth.no-trailing-slash")
def test_resource_has_no_trailing_slash(mcp_context: CheckContext) -> None:
    path = _resource(mcp_context).path
    significant = path != "/" and path == own_url(mcp_context).path
    assert significant or not path.endswith("/"), "The metadata's resource ends in a slash."


@requirement("auth.tls")
def test_authorization_servers_use_https(mcp_context: CheckContext) -> None:
    if not any(servers := _servers(mcp_context)):
        raise CheckPrevented(blocked_by="auth.metadata-servers")
    assert not any(map(_in_the_clear, servers)), "The metadata names an authorization server on plain HTTP."


@requirement("auth.plain-http")
def test_clients_are_not_left_on_plain_http(mcp_context: CheckContext) -> None:
    guard(mcp_context)
    assert not _in_the_clear(own_url(mcp_context)), "The device takes tokens over plain HTTP."
    assert not _in_the_clear(split_url(named_url(mcp_context))), "The challenge sends clients to plain HTTP."


@requirement("auth.server-metadata")
def test_authorization_server_metadata_is_served(mcp_context: CheckContext) -> None:
    page = _server_page(mcp_context)
    assert page.status == 200, f"{SERVER_PATH} is not served without a token."
    assert page.content is not None, f"{SERVER_PATH} is not a JSON object."
    needed = ("issuer", "token_endpoint", "response_types_supported")
    expect_none(f"{SERVER_PATH} lacks {name}." for name in needed if not page.content.get(name))


@requirement("auth.default-endpoints")
def test_clients_can_find_the_endpoints(mcp_context: CheckContext) -> None:
    if _server_page(mcp_context).status != 200:
        defaults = {"/authorize": "GET", "/token": "POST"}
        missing = [
            path for path, method in defaults.items() if fetch(mcp_context, path, method).status == 404
        ]
        expect_none(f"There is no authorization server metadata, and no {path}." for path in missing)


@requirement("auth.registration")
def test_clients_can_register(mcp_context: CheckContext) -> None:
    page = _server_page(mcp_context)
    if page.status == 200:
        assert (page.content or {}).get("registration_endpoint"), "The metadata has no registration_endpoint."
    else:  # an empty body registers nobody
        assert fetch(mcp_context, "/register", "POST").status != 404, "There is no /register."


@requirement("auth.no-offline-access")
def test_offline_access_is_not_asked_for(mcp_context: CheckContext) -> None:
    listed = resource_metadata(mcp_context).get("scopes_supported")
    challenged = (bearer_challenge(guard(mcp_context).refusal) or {}).get("scope", "").split()
    places = {"scopes_supported": listed if isinstance(listed, list) else [], "The challenge": challenged}
    expect_none(
        f"{place} names offline_access." for place, scopes in places.items() if "offline_access" in scopes
    )
