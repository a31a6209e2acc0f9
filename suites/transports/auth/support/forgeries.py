"""Wrong tokens that can be made from one good token."""

import json
import secrets
from collections.abc import Callable

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.utils import base64url_encode

from hil.errors import SkipCheck
from hil.wire.jsonrpc import Json


def _one_character_changed(token: str) -> str:
    body = token.rstrip("=")  # and not the very last character, whose low bits base64 may ignore
    return body[:-2] + ("1" if body[-2:-1] == "0" else "0") + token[len(body) - 1 :]


NEAR_MISSES: dict[str, Callable[[str], str]] = {
    "cut-short": lambda token: token.rstrip("=")[:-2],
    "extended": lambda token: f"{token.rstrip('=')}0000",
    "one-character-changed": _one_character_changed,
}


def segment(value: object) -> str:
    return base64url_encode(json.dumps(value, separators=(",", ":")).encode()).decode()


def _opened(token: str) -> tuple[Json, Json]:
    try:
        return jwt.get_unverified_header(token), jwt.decode(token, options={"verify_signature": False})
    except jwt.PyJWTError:
        raise SkipCheck("the token is no JWT: use one, or --mcp-firmware mcp_server:jwt") from None


def _alg_none(token: str) -> str:
    header, claims = _opened(token)
    return f"{segment(header | {'alg': 'none'})}.{segment(claims)}."


def _no_signature(token: str) -> str:
    _opened(token)
    return token.rpartition(".")[0] + "."


def _tampered(token: str) -> str:
    _, claims = _opened(token)
    header, _, signature = token.split(".")
    return f"{header}.{segment(claims | {'hil': 1})}.{signature}"


def _foreign_key(token: str) -> str:
    header, claims = _opened(token)
    algorithm = header.get("alg")
    if algorithm in ("HS256", "HS384", "HS512"):
        return jwt.encode(claims, secrets.token_hex(32), headers=header)
    if algorithm in ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"):
        return jwt.encode(claims, rsa.generate_private_key(65537, 2048), headers=header)
    return jwt.encode(claims, ec.generate_private_key(ec.SECP256R1()), headers=header | {"alg": "ES256"})


FORGERIES: dict[str, Callable[[str], str]] = {
    "alg-none": _alg_none,
    "no-signature": _no_signature,
    "tampered-claims": _tampered,
    "foreign-key": _foreign_key,
}
