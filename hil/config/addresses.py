"""URLs, endpoints and headers, as users type them."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from hil.text import MASK
from hil.transports import TRANSPORTS

_PORT_AND_PATH = re.compile(r"(?::?(?P<port>\d+))?(?P<path>/\S*)?")
_HEADER = re.compile(r"\s*(?P<name>[\w!#$%&'*+.^`|~-]+)\s*[:=]\s*(?P<value>[ -~\t]*?)\s*", re.ASCII)
_SERIAL = re.compile(r"(?P<port>[^\s:@][^@]*?)\s*(?:@\s*(?P<baud>[1-9]\d{0,8}))?")
_LOOKS_SERIAL = re.compile(r"/dev/|COM\d+(?:@|$)|(?:socket|rfc2217)://", re.IGNORECASE)
_FROM_ENVIRONMENT = re.compile(r"(?P<scheme>(?:\w+ )?)\$\{?(?P<variable>[A-Z_][A-Z0-9_]*)\}?")
_MQTT_TLS_PORT = 8883
_URL_SAFE = "%/:?=&@!$'()*+,;~"


@dataclass(frozen=True)
class NetworkAddress:
    """Where on a device something is served."""

    port: int
    path: str
    port_implied: bool = field(default=False, compare=False)  # only the path was given

    def __str__(self) -> str:
        return f":{self.port}{self.path}"


def parse_network_address(text: str) -> NetworkAddress:
    if _LOOKS_SERIAL.match(text.strip()):
        raise ValueError("that is a serial port, which needs the transport uart or sdio (--mcp-transport).")
    match = _PORT_AND_PATH.fullmatch(text.strip())
    if match is None or not text.strip() or not 0 < int(match["port"] or 80) < 65536:
        raise ValueError("write it as :PORT/PATH, such as :80/mcp_server. For a whole URL, use --mcp-url.")
    return NetworkAddress(int(match["port"] or 80), quote(match["path"] or "/", _URL_SAFE), not match["port"])


@dataclass(frozen=True)
class SerialAddress:
    """A serial port of this computer, or a pyserial URL."""

    port: str
    baud: int | None = None

    def __str__(self) -> str:
        return self.port if self.baud is None else f"{self.port}@{self.baud}"


CONSOLE = SerialAddress("console")


def parse_serial_address(text: str) -> SerialAddress:
    match = _SERIAL.fullmatch(text.strip())
    if match is None:
        raise ValueError(
            "write it as a serial port, such as /dev/ttyUSB1, COM4@921600 or socket://HOST:PORT."
        )
    if match["port"].lower() == CONSOLE.port:
        return CONSOLE
    return SerialAddress(match["port"], int(match["baud"]) if match["baud"] else None)


@dataclass(frozen=True)
class ListenAddress:
    """Where the tester waits for a device that dials. With no host, it is the one that faces the device."""

    host: str | None = None
    port: int = 0  # 0 for a free one


def parse_listen_address(text: str) -> ListenAddress:
    """A URL is taken for its host and port, as the device may dial any path."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"//{':' * text.isdecimal()}{text}")
        if parts.port is None:
            raise ValueError
    except ValueError:
        raise ValueError("write it as HOST:PORT, with an address of this computer. Port 0 is any.") from None
    if parts.scheme in ("https", "wss", "mqtts") or parts.port == _MQTT_TLS_PORT:
        raise ValueError(f"the tester has no TLS, which https, wss and port {_MQTT_TLS_PORT} stand for.")
    return ListenAddress(parts.hostname, parts.port)


def parse_endpoint(transport: str, text: str) -> NetworkAddress | SerialAddress:
    if TRANSPORTS[transport].medium == "dialled":
        raise ValueError(f"a device has no endpoint for {transport}, as it dials. Use --mcp-listen.")
    return (
        parse_network_address(text)
        if TRANSPORTS[transport].medium == "network"
        else parse_serial_address(text)
    )


@dataclass(frozen=True, repr=False)
class Url:
    """A device's URL, with the parts that may be secret held apart."""

    full: str  # without user and password
    shown: str
    headers: dict[str, str]
    secrets: tuple[str, ...]

    @property
    def scheme(self) -> str:
        return self.full.partition(":")[0]

    @property
    def port(self) -> int | None:
        return urlsplit(self.full).port

    @property
    def has_path(self) -> bool:
        parts = urlsplit(self.full)
        return bool(parts.path or parts.query)


Address = NetworkAddress | SerialAddress | Url


def parse_url(text: str) -> Url:
    text = text.strip()
    schemes = list(dict.fromkeys(scheme for each in TRANSPORTS.values() for scheme in each.schemes))
    if _LOOKS_SERIAL.match(text) and text.partition(":")[0].lower() not in schemes:
        raise ValueError("that is a serial port. Use --mcp-transport uart --mcp-endpoint PORT instead.")
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        host = (parts.hostname or "").encode("idna").decode()
        port = "" if parts.port is None else f":{parts.port}"
    except ValueError:
        host = ""
    if not host or not re.fullmatch(r"[\w.:%-]+", host):
        raise ValueError("its host or port is not valid. Write it like http://192.168.1.100/mcp_server.")
    if parts.scheme not in schemes:
        raise ValueError(f"the scheme must be one of: {', '.join(schemes)}.")
    base = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{quote(parts.path, _URL_SAFE)}"
    # Short query values are switches, not tokens, and masking them everywhere would shred the reports.
    secrets = [value for _, value in parse_qsl(parts.query) if len(value) >= 8]
    headers = {}
    if parts.username is not None:
        password = unquote(parts.password or "")
        login = base64.b64encode(f"{unquote(parts.username)}:{password}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
        secrets += [password, login]
    if parts.query == MASK:
        raise ValueError(f"{MASK} stands for a query that was masked. Put yours back in.")
    if not parts.query:
        return Url(base, base, headers, tuple(secrets))
    query = quote(parts.query, _URL_SAFE)
    return Url(f"{base}?{query}", f"{base}?{MASK}", headers, (*secrets, query))


def parse_header(text: str) -> tuple[str, str]:
    """A value such as `Bearer $TOKEN` is read from the environment, where `ps` does not show it."""
    name, value = _split_header(text)
    if value == MASK:
        raise ValueError(f"{MASK} stands for a masked value. Put yours back in, or use '{name}: $VARIABLE'.")
    if not (named := _FROM_ENVIRONMENT.fullmatch(value)):
        return name, value
    if not (secret := os.environ.get(named["variable"], "").strip()):
        raise ValueError(f"the environment variable that {name} names is not set. Export it first.")
    return _split_header(f"{name}: {named['scheme']}{secret}")


def shown_header(text: str) -> str:
    """The header as it may be printed: with the name of its variable, or masked."""
    name, value = _split_header(text)
    return f"{name}: {value if _FROM_ENVIRONMENT.fullmatch(value) else MASK}"


def _split_header(text: str) -> tuple[str, str]:
    match = _HEADER.fullmatch(text)
    if match is None:  # the message leaves the text out, as it may hold a token
        raise ValueError("write it as 'Name: value', in ASCII and on one line.")
    return match["name"], match["value"]


def header_secrets(value: str) -> tuple[str, ...]:
    """The value, and the parts that firmware may log alone: what follows `Bearer`, or a cookie's value."""
    return value, value.rpartition(" ")[2], *re.findall(r"=([^\s;,=]{8,})", value)
