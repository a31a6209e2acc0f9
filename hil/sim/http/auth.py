"""Authorization as an OAuth resource server."""

import hmac
import json
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

from hil.sim.engine.jsonrpc import Json
from hil.sim.http.messages import Refusal, Request
from hil.sim.settings import Settings

METADATA_PATH = "/.well-known/oauth-protected-resource"
SERVER_METADATA_PATH = "/.well-known/oauth-authorization-server"
ISSUER = "https://example.local"
FIRMWARE_AUDIENCE = "mcp://esp32"
SCOPE = "mcp:full"
CLOCK_SKEW_SECONDS = 300


@dataclass(frozen=True)
class Grant:
    """What a valid token stands for."""

    subject: str | None
    scopes: tuple[str, ...] = (SCOPE,)


class Auth:
    """Checks tokens, and serves the metadata."""

    def __init__(self, mode: str | None, origin: str, endpoint: str) -> None:
        self.mode = mode
        self.secret = b""
        """The token, or the key set."""
        self.clock_offset = 0.0
        self.resource = origin + endpoint
        self.metadata_paths = [METADATA_PATH + endpoint, METADATA_PATH] if mode else []
        self.metadata_url = origin + METADATA_PATH + endpoint

    async def configure(self, settings: Settings) -> None:
        if self.mode == "jwt":
            self.secret = await settings.ask("jwt_key", _is_key_set)
            self.clock_offset = int(await settings.ask("unix_time", _is_unix_time)) - time.time()
        elif self.mode:
            self.secret = await settings.ask("token", lambda token: 0 < len(token) <= 256)

    def authenticate(self, request: Request) -> str | None:
        """The subject that the request acts for."""
        if self.mode is None:
            return None
        token = self.token_of(request)
        if token is None:
            raise self.refusal(401, None)
        grant = self.check_token(token)
        if grant is None:
            raise self.refusal(401, "invalid_token")
        if not self.scope_suffices(grant):
            raise self.refusal(403, "insufficient_scope")
        return grant.subject

    def token_of(self, request: Request) -> str | None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        return token.strip() if scheme.lower() == "bearer" and token.strip() else None

    def check_token(self, token: str) -> Grant | None:
        if self.mode == "jwt":
            return self._check_jwt(token)
        offered = token.encode(errors="surrogateescape")
        if hmac.compare_digest(offered, self.secret):
            return Grant("owner")
        if self.mode == "scopes" and hmac.compare_digest(offered, self.secret + b"-readonly"):
            return Grant("reader", scopes=())
        return None

    def signed_claims(self, token: str) -> Json | None:
        """None unless a key in the key set has signed them."""
        import jwt  # Slow to load, and one variant needs it.

        try:
            key = jwt.PyJWKSet.from_json(self.secret.decode())[jwt.get_unverified_header(token)["kid"]]
            claims = json.loads(jwt.PyJWS().decode(token, key, ["ES256", "RS256"]))
        except (jwt.PyJWTError, KeyError, ValueError):
            return None
        return claims if isinstance(claims, dict) else None

    def in_time(self, claims: Json) -> bool:
        now = time.time() + self.clock_offset
        expiry, *starts = (claims.get(name, 0) for name in ("exp", "nbf", "iat"))
        if not all(isinstance(each, int | float) for each in (expiry, *starts)):
            return False
        return bool(max(starts) - CLOCK_SKEW_SECONDS <= now <= expiry + CLOCK_SKEW_SECONDS)

    def trusts(self, issuer: object) -> bool:
        return issuer == ISSUER

    def is_own(self, audience: str) -> bool:
        try:
            parts = urlsplit(audience)
        except ValueError:
            return False
        return parts._replace(netloc=parts.netloc.lower()).geturl() in (self.resource, FIRMWARE_AUDIENCE)

    def scope_suffices(self, grant: Grant) -> bool:
        return SCOPE in grant.scopes

    def refusal(self, status: int, error: str | None) -> Refusal:
        return Refusal(
            status, error or "A bearer token is needed", {"WWW-Authenticate": self.challenge(error)}
        )

    def challenge(self, error: str | None) -> str:
        fields = {"error": error, "scope": SCOPE, "resource_metadata": self.metadata_url}
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)

    def document(self, path: str) -> Json | None:
        """What is served at `path` without a token."""
        if path in self.metadata_paths:
            return self.metadata()
        return self.server_metadata() if self.mode and path == SERVER_METADATA_PATH else None

    def metadata(self) -> Json:
        return {
            "resource": self.resource,
            "authorization_servers": [ISSUER],
            "scopes_supported": [SCOPE],
            "bearer_methods_supported": ["header"],
        }

    def server_metadata(self) -> Json:
        return {
            "issuer": ISSUER,
            "authorization_endpoint": f"{ISSUER}/oauth/authorize",
            "token_endpoint": f"{ISSUER}/oauth/token",
            "registration_endpoint": f"{ISSUER}/oauth/register",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }

    def _check_jwt(self, token: str) -> Grant | None:
        claims = self.signed_claims(token)
        if claims is None or not self.in_time(claims) or not self.trusts(claims.get("iss")):
            return None
        audiences = claims["aud"] if isinstance(claims.get("aud"), list) else [claims.get("aud")]
        if not any(self.is_own(str(audience)) for audience in audiences):
            return None
        scopes = claims.get("scope", claims.get("scp", ""))
        return Grant(claims.get("sub"), tuple(scopes if isinstance(scopes, list) else str(scopes).split()))


def _is_key_set(value: bytes) -> bool:
    try:
        return len(value) <= 1024 and len(json.loads(value)["keys"]) > 0
    except (ValueError, KeyError, TypeError):
        return False


def _is_unix_time(value: bytes) -> bool:
    return value.isdigit() and len(value) <= 11
