"""Where a device serves each transport, as far as the options, the profile and the firmware say."""

import contextlib
from collections.abc import Mapping

from hil.config.addresses import CONSOLE, Address, NetworkAddress, SerialAddress, parse_endpoint
from hil.config.profile import Profile
from hil.config.settings import Settings
from hil.transports import TRANSPORTS

DEFAULT_TRANSPORT = "streamable-http"


def given_addresses(settings: Settings) -> dict[str, Address]:
    """From --mcp-url and --mcp-endpoint. Each is for the first named transport that it suits."""
    addresses: dict[str, Address] = {}
    for address in filter(None, (settings.url, settings.endpoint)):
        suited = [
            name for name in settings.transports if _is_serial(name) == isinstance(address, SerialAddress)
        ]
        own_port = [name for name in suited if TRANSPORTS[name].medium != "console"]
        if scheme := getattr(address, "scheme", None):
            suited = suited or list(TRANSPORTS)
            own_port = [name for name in suited if scheme in TRANSPORTS[name].schemes]
        addresses[next(iter([*own_port, *suited]), DEFAULT_TRANSPORT)] = address
    return addresses


def profile_addresses(settings: Settings, profile: Profile) -> dict[str, Address]:
    """A running device is tested only where the user says, whatever else its profile knows."""
    return {
        name: parse_endpoint(name, text)
        for name, text in profile.endpoints.items()
        if name in settings.transports or not settings.running
    }


def announced_addresses(announced: Mapping[str, str], *, simulated: bool) -> dict[str, Address]:
    """From the ready line. Only the simulator may name a serial port of this computer."""
    addresses: dict[str, Address] = {}
    for name in (name for name in TRANSPORTS if name in announced):
        with contextlib.suppress(ValueError):
            address = parse_endpoint(name, announced[name])
            if simulated or isinstance(address, NetworkAddress) or address == CONSOLE:
                addresses[name] = address
    return addresses


def _is_serial(transport: str) -> bool:
    return TRANSPORTS[transport].medium != "network"
