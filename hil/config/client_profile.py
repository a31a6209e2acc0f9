"""The `[client]` table of a profile: how to make client firmware connect."""

import ipaddress
import re
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from hil.config.credentials import Variable
from hil.config.files import Table

PLACEHOLDERS = ("url", "host", "port", "path", "token", "timeout_ms")
PLACEHOLDER = re.compile(r"\{(\w+)\}")  # other braces stay, so the line may be JSON

Seconds = Annotated[float, Field(gt=0, le=3600)]


class ServerUrl(NamedTuple):
    """Where client firmware has been told that its server is."""

    host: str
    port: int  # 0 for any free one
    path: str

    def __str__(self) -> str:
        return f"http://{self.host}:{self.port}{self.path}"


def parse_server_url(text: str) -> ServerUrl:
    text = text.strip()
    parts = urlsplit(text if "://" in text else f"http://{text}")
    if parts.scheme != "http" or parts.username:
        raise ValueError(
            "the scripted server speaks plain HTTP, with no password. Use http://ADDRESS:PORT/PATH."
        )
    try:
        host, port = ipaddress.IPv4Address(parts.hostname), parts.port
    except ValueError:
        raise ValueError("give this computer's IPv4 address, as in http://192.168.1.10:8080/mcp.") from None
    if host.is_unspecified:
        raise ValueError("give the one address at which the device reaches this computer, not 0.0.0.0.")
    return ServerUrl(str(host), 80 if port is None else port, parts.path or "/")


def _line(text: str) -> str:
    for name in PLACEHOLDER.findall(text):
        if name.lower() not in PLACEHOLDERS:
            raise ValueError(f"{{{name}}} is not a placeholder. Use: {', '.join(PLACEHOLDERS)}.")
    if not text.strip():
        raise ValueError("the line is empty. Leave the key out if the firmware connects when it boots.")
    return PLACEHOLDER.sub(lambda found: found[0].lower(), text.strip().replace("\N{NO-BREAK SPACE}", " "))


def _pattern(text: str) -> str:
    try:
        if re.search(text, ""):
            raise ValueError("it matches every line. Give text that only the last line has.")
    except re.error as error:
        raise ValueError(f"not a regular expression ({error}).") from None
    return text


class Client(Table):
    """The `[client]` table."""

    connect: Annotated[str, AfterValidator(_line)] | None = None  # without it, the board is reset
    url: Annotated[str, AfterValidator(lambda text: str(parse_server_url(text)))] | None = None
    done: Annotated[str, AfterValidator(_pattern)] | None = None
    quiet_s: Seconds = 2.0
    timeout_s: Seconds | None = None  # how long the firmware waits for a reply
    token: Variable | None = None

    def takes(self, placeholder: str) -> bool:
        return placeholder in PLACEHOLDER.findall(self.connect or "")

    @model_validator(mode="after")
    def _knows_where_to_listen(self) -> Self:
        told = self.takes("url") or self.takes("port")
        if not told and (self.url is None or parse_server_url(self.url).port == 0):
            raise ValueError(
                "give connect, a console line with {url} in it, or url, the firmware's fixed URL."
            )
        return self
