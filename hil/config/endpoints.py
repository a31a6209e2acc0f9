"""Where a device serves each transport, as far as the options, the profile and the firmware say."""

import contextlib
from collections.abc import Mapping

from hil.config.addresses import CONSOLE, Place, SerialPlace, Where, parse_endpoint
from hil.config.profile import Profile
from hil.config.settings import Settings
from hil.transports import TRANSPORTS

DEFAULT_TRANSPORT = "streamable-http"
# Of mcp-c-sdk's example and of ESP Service. With no transport named, only the main ones are tried: a server
# that starts between two tries would otherwise be tested on whichever came next.
MAIN_DEFAULTS: tuple[tuple[str, Where], ...] = (
    (DEFAULT_TRANSPORT, Place(80, "/mcp_server")),
    ("http", Place(8080, "/mcp")),
)
SDK_DEFAULTS = (
    *MAIN_DEFAULTS,
    ("sse", Place(80, "/mcp_server_sse")),
    ("sse", Place(8080, "/mcp/sse")),
    ("websocket", Place(8081, "/mcp")),
)


def given_places(settings: Settings) -> dict[str, Where]:
    """From --mcp-url and --mcp-endpoint. Each is for the first named transport that it suits."""
    places: dict[str, Where] = {}
    for place in filter(None, (settings.url, settings.endpoint)):
        suited = [name for name in settings.transports if _is_serial(name) == isinstance(place, SerialPlace)]
        own_port = [name for name in suited if TRANSPORTS[name].medium != "console"]
        if scheme := getattr(place, "scheme", None):
            suited = suited or list(TRANSPORTS)
            own_port = [name for name in suited if scheme in TRANSPORTS[name].schemes]
        places[next(iter([*own_port, *suited]), DEFAULT_TRANSPORT)] = place
    return places


def profile_places(settings: Settings, profile: Profile) -> dict[str, Where]:
    """A running device is tested only where the user says, whatever else its profile knows."""
    return {
        name: parse_endpoint(name, text)
        for name, text in profile.endpoints.items()
        if name in settings.transports or not settings.running
    }


def announced_places(announced: Mapping[str, str], *, simulated: bool) -> dict[str, Where]:
    """From the ready line. Only the simulator may name a serial port of this computer."""
    places: dict[str, Where] = {}
    for name in (name for name in TRANSPORTS if name in announced):
        with contextlib.suppress(ValueError):
            place = parse_endpoint(name, announced[name])
            if simulated or isinstance(place, Place) or place == CONSOLE:
                places[name] = place
    return places


def default_places(transport: str, settings: Settings) -> list[Where]:
    if TRANSPORTS[transport].medium == "console":
        return [CONSOLE]
    if settings.running or settings.simulated:  # for the simulator, those would be ports of this computer
        return []
    return [place for name, place in SDK_DEFAULTS if name == transport]


def _is_serial(transport: str) -> bool:
    return TRANSPORTS[transport].medium != "network"
