"""Firmware may connect to what it is given, so generated arguments name no host but a reserved one."""

import re
from collections.abc import Iterator

from hil.wire.jsonrpc import Json

HOST = "mcp-hil.invalid"
URLS = tuple(f"{scheme}://{HOST}/" for scheme in ("https", "http", "mqtts", "mqtt", "wss", "ws"))
EMAIL = f"test@{HOST}"

_URL_WORDS = {"url", "urls", "uri", "uris", "iri", "endpoint", "link", "href", "webhook"}
_HOST_WORDS = {"host", "hosts", "hostname", "server", "broker", "domain", "gateway", "ip", "ipv4", "ipv6"}
_PLACE = re.compile(
    r"://|\d\.\d{1,3}\.\d{1,3}\.\d|^\[?[0-9a-f:]{0,40}::|^localhost\b"
    r"|\w\.(com|org|net|io|cn|dev|lan|local|internal|invalid)\b",
    re.IGNORECASE,
)


def last_word(name: str) -> str:
    """Of a name in snake, kebab or camel case."""
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+", name[-64:])
    return words[-1].lower() if words else ""


def stand_ins(name: str, schema: Json) -> tuple[str, ...]:
    """The reserved values for a string that seems to name a place, likeliest first. Else none."""
    hints = {last_word(name), *str(schema.get("format")).split("-")}
    samples = list(places([schema.get("default"), schema.get("examples")]))
    if "email" in hints:
        return (EMAIL,)
    if hints & _URL_WORDS or any("://" in sample for sample in samples):
        return (*URLS, HOST)
    return (HOST, *URLS) if hints & _HOST_WORDS or samples else ()


def places(value: object) -> Iterator[str]:
    """The strings in a JSON value that look like a URL, a host or an IP address."""
    if isinstance(value, str) and _PLACE.search(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from places(item)


def names_real_host(value: object) -> bool:
    return any(place not in (HOST, EMAIL, *URLS) for place in places(value))
