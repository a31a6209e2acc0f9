"""What can be chosen when the simulator starts."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Variant:
    """The build settings of the firmware. Times are in seconds."""

    offers_get_stream: bool = True
    session_ttl: float = 600
    heartbeat: float = 15
    auth: Literal["bearer", "scopes", "jwt"] | None = None
    quiet: bool = False


VARIANTS = {
    "default": Variant(),
    "no_sse": Variant(offers_get_stream=False),
    "short_ttl": Variant(session_ttl=3, heartbeat=1),
    "bearer": Variant(auth="bearer"),
    "scopes": Variant(auth="scopes"),
    "jwt": Variant(auth="jwt"),
    "perf": Variant(quiet=True),
}


# A fault is written for one firmware, which the area of its requirements names. The rest are mcp_server's.
FIRMWARE_BY_AREA = {"client": "mcp_client", "service": "service_hub"}

WAYS_TO_DIAL = ("websocket", "xiaozhi-mqtt", "xiaozhi-websocket")


@dataclass(frozen=True)
class Wifi:
    """The one access point in range."""

    ssid: str
    password: str


@dataclass(frozen=True)
class Config:
    """The simulator's options."""

    port: int = 0
    chip: str = "esp32s3"
    firmware: str = "mcp_server"
    variant: Variant = VARIANTS["default"]
    wifi: Wifi | None = None
    elf_sha: str = "0" * 64
    revisions: tuple[str, ...] = ()
    """The only ones that it speaks. With none, it speaks all that its firmware does."""
    dial: tuple[str, str] | None = None
    """The way in which it dials a back end, and the URL."""
    mac: str = "02:00:00:00:00:01"
