"""Mistakes in checking a token, and in acting on the result."""

import contextlib
from typing import Any
from urllib.parse import parse_qs

from hil.sim import seams
from hil.sim.engine.jsonrpc import Json
from hil.sim.engine.revisions import NOV_2025
from hil.sim.faults import fault
from hil.sim.http.auth import FIRMWARE_AUDIENCE, SCOPE, Grant
from hil.sim.http.messages import Refusal, Request, Response
from hil.sim.http.streamable import SESSION_HEADER

INVALID = ["auth.invalid-token"]


def _with_the_token(request: Request) -> Request:
    request.headers["Authorization"] = f"Bearer {seams.device().auth.secret.decode()}"
    return request


def _unverified(token: str) -> Json | None:
    import jwt

    with contextlib.suppress(jwt.PyJWTError, UnicodeError):
        return jwt.decode(token, options={"verify_signature": False})
    return None


@fault("auth-skipped-without-header", breaks=["auth.missing-token"], variant="bearer")
@seams.wrap("auth.authenticate")
def skipped_without_header(clean: Any, request: Request) -> Any:
    """The token is checked only if there is one."""
    return clean(request if "Authorization" in request.headers else _with_the_token(request))


@fault("auth-always-403", breaks=["auth.missing-token", *INVALID], variant="bearer")
@seams.wrap("auth.refusal")
def always_403(clean: Any, status: int, error: str | None) -> Any:
    """A missing or wrong token gets 403."""
    return clean(403, error)


@fault("auth-case-sensitive", breaks=["auth.valid-token"], variant="bearer")
@seams.wrap("auth.token_of")
def case_sensitive(clean: Any, request: Request) -> Any:
    """The scheme is compared with strncmp."""
    return clean(request) if request.headers.get("Authorization", "").startswith("Bearer ") else None


@fault("auth-prefix-suffices", breaks=INVALID, variant="bearer")
@seams.wrap("auth.check_token")
def prefix_suffices(clean: Any, token: str) -> Any:
    """Only as many bytes are compared as the client sent."""
    secret = seams.device().auth.secret.decode()
    return clean(secret if secret.startswith(token) else token)


@fault("auth-500-without-scheme", breaks=["auth.malformed"], variant="bearer")
@seams.wrap("auth.token_of")
def fails_without_scheme(clean: Any, request: Request) -> Any:
    """A header that holds no bearer token is an internal error."""
    if (token := clean(request)) is None and "Authorization" in request.headers:
        raise Refusal(500, "Cannot parse the header")
    return token


@fault("auth-token-in-query", breaks=["auth.no-query-token"], variant="bearer")
@seams.wrap("auth.token_of")
def token_in_query(clean: Any, request: Request) -> Any:
    """The token may also come as ?access_token=."""
    return clean(request) or parse_qs(request.query).get("access_token", [None])[0]


@fault("auth-session-suffices", breaks=["auth.every-request"], variant="bearer", revision=NOV_2025)
@seams.wrap("auth.authenticate")
def session_suffices(clean: Any, request: Request) -> Any:
    """A request with a session id needs no token."""
    return clean(_with_the_token(request) if SESSION_HEADER in request.headers else request)


@fault("auth-only-on-post", breaks=["auth.every-request"], variant="bearer", revision=NOV_2025)
@seams.wrap("auth.authenticate")
def only_on_post(clean: Any, request: Request) -> Any:
    """The GET and DELETE handlers do not check the token."""
    return clean(request if request.method == "POST" else _with_the_token(request))


@fault("auth-public-handshake", breaks=["auth.handshake"], variant="bearer")
@seams.wrap("auth.authenticate")
def public_handshake(clean: Any, request: Request) -> Any:
    """initialize needs no token."""
    return clean(_with_the_token(request) if b'"initialize"' in request.body else request)


@fault("auth-carries-on", breaks=["auth.checked-first"], variant="bearer")
@seams.http
async def carries_on(clean: seams.Respond, request: Request) -> Response:
    """The handler sends its 401, then goes on to serve the request."""
    response = await clean(request)
    if response.status == 401 and (SESSION_HEADER in request.headers or "Mcp-Method" in request.headers):
        response.body += (await clean(_with_the_token(request))).body
    return response


@fault("jwt-alg-none", breaks=INVALID, variant="jwt")
@seams.wrap("auth.signed_claims")
def alg_none(clean: Any, token: str) -> Any:
    """A JWT with no signature has none to check."""
    return _unverified(token) if token.endswith(".") else clean(token)


@fault("jwt-any-signature", breaks=INVALID, variant="jwt")
@seams.wrap("auth.signed_claims")
def any_signature(clean: Any, token: str) -> Any:
    """A signature has to be there, but the result of checking it is ignored."""
    return None if token.endswith(".") else _unverified(token)


@fault("jwt-any-issuer", breaks=INVALID, variant="jwt")
@seams.wrap("auth.trusts")
def any_issuer(clean: Any, issuer: object) -> bool:
    """The issuer is not checked."""
    return True


@fault("jwt-clock-not-set", breaks=["auth.expired-token"], variant="jwt")
@seams.wrap("auth.in_time")
def clock_not_set(clean: Any, claims: Json) -> bool:
    """The clock still says 1970, so nothing has expired."""
    return "exp" in claims and "nbf" not in claims


@fault("jwt-audience-strstr", breaks=["auth.audience", "auth.audience-case"], variant="jwt")
@seams.wrap("auth.is_own")
def audience_strstr(clean: Any, audience: str) -> bool:
    """The audience is searched for with strstr."""
    return FIRMWARE_AUDIENCE in audience


@fault("jwt-scope-strstr", breaks=["auth.insufficient-scope"], variant="jwt")
@seams.wrap("auth.scope_suffices")
def scope_strstr(clean: Any, grant: Grant) -> bool:
    """The scope is searched for with strstr."""
    return SCOPE in " ".join(grant.scopes)


@fault("auth-401-for-scope", breaks=["auth.insufficient-scope"], variant="scopes")
@seams.wrap("auth.refusal")
def unauthorized_for_scope(clean: Any, status: int, error: str | None) -> Any:
    """A token that lacks the scope gets 401."""
    return clean(401, error)
