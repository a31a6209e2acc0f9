"""Challenges and metadata. Only the device's own host and port are asked, whatever address it names."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, quote, urlsplit

from hil.device.context import CheckContext
from hil.errors import CheckPrevented, SkipCheck
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json
from suites.transports.auth.support.guard import NO_TOKEN, Answer, guard, http_of

RESOURCE_PATH = "/.well-known/oauth-protected-resource"
SERVER_PATH = "/.well-known/oauth-authorization-server"
ELSEWHERE = "the metadata is at an address that is not fetched: serve it from the device itself"

_SCHEME_OR_PARAMETER = re.compile(r'([\w-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Page:
    """What a GET without a token gave."""

    status: int | None
    media_type: str
    content: Json | None  # None unless it is a JSON object

    @property
    def redirects(self) -> bool:
        return self.status is not None and 300 <= self.status < 400


def bearer_challenge(answer: Answer) -> dict[str, str] | None:
    """The parameters of the Bearer challenge, which may be one of several."""
    challenges: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for match in _SCHEME_OR_PARAMETER.finditer(answer.headers.get("www-authenticate", "")):
        name, quoted, bare = match.groups()
        if quoted is None and bare is None:
            parameters = challenges.setdefault(name.lower(), {})
        else:
            parameters[name.lower()] = bare if quoted is None else re.sub(r"\\(.)", r"\1", quoted)
    return challenges.get("bearer")


def split_url(text: object) -> SplitResult | None:
    """None unless it is an absolute URI."""
    try:
        parts = urlsplit(text if isinstance(text, str) else "")
        origin(parts)
    except ValueError:
        return None
    return parts if parts.scheme else None


def origin(url: SplitResult) -> tuple[str, str | None, int | None]:
    return url.scheme, url.hostname, url.port or _DEFAULT_PORTS.get(url.scheme)


def own_url(context: CheckContext) -> SplitResult:
    return urlsplit(context.device.endpoints[context.transport].url)


def fetch(context: CheckContext, path: str, method: str = "GET") -> Page:
    """From the device, without the token. A redirect is not followed."""
    mcp = context.open()
    headers = {**NO_TOKEN, "Accept": "application/json", "MCP-Protocol-Version": context.revision}
    exchange = http_of(mcp).request(method, headers=headers, target=quote(path, "%/:?=&@!$'()*+,;"))
    context.release(mcp)
    content = jsonrpc.decode(bytes(exchange.body)).value
    return Page(exchange.status, exchange.media_type, content if isinstance(content, dict) else None)


def named_url(context: CheckContext) -> str | None:
    return (bearer_challenge(guard(context).refusal) or {}).get("resource_metadata")


def named_page(context: CheckContext) -> Page | None:
    """None unless the challenge names an address on the device."""
    url = split_url(named_url(context))
    if url is None or origin(url) != origin(own_url(context)):
        return None
    return fetch(context, (url.path or "/") + (f"?{url.query}" if url.query else ""))


def well_known_page(context: CheckContext) -> Page | None:
    paths = dict.fromkeys([RESOURCE_PATH + own_url(context).path.rstrip("/"), RESOURCE_PATH])
    pages = (fetch(context, path) for path in paths)
    return next((page for page in pages if page.status == 200 or page.redirects), None)


def server_page(context: CheckContext) -> Page:
    return fetch(context, SERVER_PATH)


def resource_page(context: CheckContext) -> Page:
    """What a client would take for the resource's metadata. Skips the test if the device has none."""
    require_oauth(context)
    page = context.once(named_page) or context.once(well_known_page)
    if page is None and not named_url(context):
        raise CheckPrevented(
            "the device publishes no metadata",
            blocked_by="auth.challenge-metadata"
            if context.revision == "2025-06-18"
            else "auth.metadata-discovery",
        )
    if page is None or page.redirects:
        raise SkipCheck(ELSEWHERE)
    return page


def resource_metadata(context: CheckContext) -> Json:
    page = resource_page(context)
    if page.status != 200 or page.content is None:
        raise CheckPrevented(blocked_by="auth.metadata")
    return page.content


def shows_oauth(context: CheckContext) -> bool:
    """Without any of these signs, the token is a shared key in a scheme of the device's own."""
    # HTTP wants a challenge with every 401, so a bare "Bearer" is no sign.
    if {"resource_metadata", "scope"} & set(bearer_challenge(guard(context).refusal) or ()):
        return True
    pages = (context.once(well_known_page), context.once(server_page))
    return any(page and page.status == 200 and page.content for page in pages)


def require_oauth(context: CheckContext) -> None:
    if not shows_oauth(context):
        raise SkipCheck("the device has a scheme of its own in place of OAuth, which auth.oauth reports")
