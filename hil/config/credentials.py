"""Tokens: made anew in each run for the reference firmware, or named by a profile for any other."""

import json
import os
import re
import secrets
import time
from typing import Annotated

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm
from pydantic import AfterValidator

from hil.config.files import Table
from hil.config.firmware import Firmware
from hil.errors import ConfigError

# What the jwt variant expects.
ISSUER, AUDIENCE, SCOPE = "https://example.local", "mcp://esp32", "mcp:full"

_KEY_ID = "hil"
_HOUR_S = 3600  # far more than any allowance for clock skew
_LIFETIME_S = 30 * 24 * _HOUR_S  # outlasts a soak run


def _variable_name(text: str) -> str:
    name = text.strip().strip("${}%")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of an environment variable that holds the token, not the token.")
    return name


Variable = Annotated[str, AfterValidator(_variable_name)]


class TokenVariables(Table):
    """A profile's [tokens]. No message shows a name, which may be a token pasted by mistake."""

    expired: Variable | None = None
    other_issuer: Variable | None = None
    other_audience: Variable | None = None
    under_scoped: Variable | None = None
    other_user: Variable | None = None

    def read(self) -> dict[str, str]:
        """The tokens whose variables are set, by kind."""
        tokens = {}
        for kind, name in self.model_dump(exclude_none=True).items():
            if value := os.environ.get(name, "").strip():
                tokens[kind] = bearer_token(value) or value
                if not re.fullmatch(r"[!-~]+", tokens[kind]):
                    raise ConfigError(
                        f"--mcp-profile: tokens.{kind}: the variable must hold one token, in ASCII."
                    )
        return tokens


def bearer_token(authorization: str) -> str | None:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


class Credentials:
    """The token and the signing key of one run."""

    def __init__(self) -> None:
        self.token = secrets.token_hex(16)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._jwt = self.mint()

    def console_settings(self) -> dict[str, str]:
        """What the firmware may ask for on its console."""
        public = ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True) | {"kid": _KEY_ID}
        return {"token": self.token, "jwt_key": json.dumps({"keys": [public]}, separators=(",", ":"))}

    def headers(self, firmware: Firmware, url: str) -> dict[str, str]:
        """What lets a client in at `url`."""
        token = {"bearer": self.token, "scopes": self.token, "jwt": self._jwt}.get(firmware.variant)
        return {"Authorization": f"Bearer {token}"} if token else {}

    def mint(self, **changes: object) -> str:
        """A token for the jwt variant, valid but for `changes`. None leaves a claim out."""
        expiry = int(time.time()) + _LIFETIME_S
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": "hil", "scope": SCOPE, "exp": expiry, **changes}
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(present, self._key, "ES256", {"kid": _KEY_ID})

    def further_tokens(self, firmware: Firmware) -> dict[str, str]:
        """By kind, tokens that each differ in one way from the one in `headers`."""
        if firmware.variant != "jwt":
            return {"under_scoped": f"{self.token}-readonly"} if firmware.variant == "scopes" else {}
        now = int(time.time())
        return {
            "expired": self.mint(exp=now - _HOUR_S),
            "no_expiry": self.mint(exp=None),
            "not_yet_valid": self.mint(nbf=now + 24 * _HOUR_S),
            "other_issuer": self.mint(iss=f"{ISSUER}.invalid"),
            "other_audience": self.mint(aud=f"{AUDIENCE}.invalid"),
            "no_audience": self.mint(aud=None),
            "audience_list": self.mint(aud=["mcp://other.invalid", AUDIENCE]),
            "upper_case_audience": self.mint(aud=AUDIENCE.upper()),
            "under_scoped": self.mint(scope=f"{SCOPE}-not"),
            "no_scope": self.mint(scope=None),
            "several_scopes": self.mint(scope=f"other {SCOPE}"),
            "other_user": self.mint(sub="hil-other"),
        }
