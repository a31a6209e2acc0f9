"""One running firmware: a board, an emulator, the simulator, or just a URL or a serial port."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from hil.bench import Board, Network, open_board
from hil.client.session import Listings
from hil.client.tool_policy import ToolPolicy
from hil.config import endpoints
from hil.config.addresses import Address, NetworkAddress, SerialAddress, Url
from hil.config.credentials import Credentials
from hil.config.firmware import PROFILES, Firmware
from hil.config.profile import Profile, load_profile
from hil.config.settings import Settings
from hil.device.probe import ProbeResult, explain, probe, recognise, suits
from hil.device.serial_lines import Lines
from hil.errors import BenchError, Blocked, ConfigError, SkipCheck
from hil.text import SECRETS
from hil.transports import TRANSPORTS
from hil.transports.base import Endpoint, StreamSlots
from hil.transports.capacity import Capacity
from hil.transports.http.client import merge_headers
from hil.wire.jsonrpc import Json

_BOOT_PROBE_S = 3.0
_ROUTES_APPEAR_S = 5.0  # an HTTP server may answer a moment before the firmware registers its paths


@dataclass
class NegotiationCache:
    """What is found out once about one transport and revision, for all tests to use."""

    agreed: str | None = None  # the revision that the device answered with
    failure: Blocked | None = None
    idle_method: str = "ping"
    listings: Listings = field(default_factory=dict)
    memos: dict[object, Any] = field(default_factory=dict)


class Device:
    def __init__(
        self,
        settings: Settings,
        firmware: Firmware | None,
        progress: Callable[[str], None],
        wiring: Mapping[str, SerialAddress] | None = None,
    ) -> None:
        """Brings the device up. `firmware` is None unless it runs one of ours.

        `wiring` names the serial ports that lead to this very board, by transport.
        """
        self.settings = settings
        self.firmware = firmware
        self.profile = settings.profile or _default_profile(settings, firmware)
        self.policy = ToolPolicy([*settings.allow_tools, *self.profile.allow_tools])
        self.credentials = Credentials()
        self.capacity = Capacity()
        self.endpoints: dict[str, Endpoint] = {}  # those that have answered
        self.primary = endpoints.DEFAULT_TRANSPORT
        self.negotiations: dict[tuple[str, str], NegotiationCache] = {}
        self.server_info: Json = {}
        self.board: Board | None = None
        self.console_mark = 0  # the console up to here belongs to earlier tests
        self.flooded = False
        self.stalls = 0  # tests in a row after which not even an ordinary request was answered
        self._given = endpoints.given_addresses(settings)
        self._configured = {
            **endpoints.profile_addresses(settings, self.profile),
            **(wiring or {}),
            **self._given,
        }
        self._found: dict[str, Address] = {}
        self._out_of_reach: dict[str, str] = {}
        self._network = Network()
        self._lines = Lines(settings.bench.baud if settings.bench else None)
        self._slots = StreamSlots()
        if self.profile.limits.heartbeat_s:
            self._slots.release_s = 2 * self.profile.limits.heartbeat_s
        self._first_answer: float | None = None
        SECRETS.add(*self.credentials.console_settings().values())
        try:
            self._bring_up(progress)
        except BaseException:
            self.close()
            raise

    @property
    def address(self) -> str:
        return self._shown(self._found[self.primary], self.endpoints[self.primary])

    @property
    def transports(self) -> list[str]:
        """The named ones, or else all whose address is known. Some may turn out not to answer."""
        return list(self.settings.transports or dict.fromkeys([self.primary, *self._known()]))

    def require(self, transport: str) -> Endpoint:
        """Skips the test unless the device answers on this transport."""
        if transport not in self.endpoints and transport not in self._out_of_reach:
            if transport not in self.transports or transport not in self._known():
                raise SkipCheck(f"the device has no known {transport} endpoint: name one in a profile")
            try:
                self._add(transport)
            except (BenchError, ConfigError) as error:
                self._out_of_reach[transport] = str(error).splitlines()[0]
        if transport in self._out_of_reach:
            raise SkipCheck(f"{transport} is out of reach. {self._out_of_reach[transport]}")
        return self.endpoints[transport]

    def answers(self, transport: str | None = None) -> bool:
        transport = transport or self.primary
        return probe(transport, self.endpoints[transport], self.settings.timeout).alive

    @property
    def console_lags(self) -> bool:
        """A serial line, or its relay, can be slower than the network. A program's pipe is not."""
        return self.board is not None and self.board.info.kind in ("board", "emulator")

    def forget_failures(self) -> None:
        """What failed while the device was down deserves another try, and a boot may change its lists."""
        self._out_of_reach.clear()
        self._lines.unsettle()
        self.negotiations = {key: cache for key, cache in self.negotiations.items() if cache.agreed}
        for cache in self.negotiations.values():
            cache.listings.clear()

    def close(self) -> None:
        self._lines.close()
        if self.board is not None:
            self.board.close()

    def _bring_up(self, progress: Callable[[str], None]) -> None:
        if self.settings.bench is not None:
            self._open_board(progress)
        elif (failure := self._search(self._main_candidates(), self.settings.timeout)) is not None:
            raise failure[1]
        else:
            self.primary = next(iter(self._found))
        for name in self.settings.transports:
            left_out = self.firmware is not None and self.firmware.may_lack(name)
            if name not in self.endpoints and (name in self._known() or not left_out):
                self._add(name)

    def _open_board(self, progress: Callable[[str], None]) -> None:
        assert self.settings.bench is not None
        every_address = [*self._configured.values(), *(address for _, address in endpoints.SDK_DEFAULTS)]
        ports = {address.port for address in every_address if isinstance(address, NetworkAddress)}
        options = replace(
            self.settings.bench,
            guest_ports=tuple(sorted(ports)) if self.settings.uses_network else (),
            settings=self.credentials.console_settings(),
        )
        if self.firmware is not None:
            options = replace(options, firmware=self.firmware.name, variant=self.firmware.variant)
        self.board = open_board(options, self._serves, progress)
        self.console_mark = self.board.console.mark()

    def _serves(self, network: Network) -> bool:
        """The bench's readiness probe."""
        self._network = network
        self._lines.unsettle()
        timeout = min(self.settings.timeout, _BOOT_PROBE_S)
        if self._found:
            self._relocate()
            return probe(self.primary, self.endpoints[self.primary], timeout).speaks_mcp
        if (failure := self._search(self._main_candidates(), timeout)) is None:
            self.primary = next(iter(self._found))
            return True
        if failure[0].alive:
            self._first_answer = self._first_answer or time.monotonic()
            if self.settings.running or time.monotonic() - self._first_answer > _ROUTES_APPEAR_S:
                raise failure[1]
        return False

    def _known(self) -> dict[str, Address]:
        """The main one first."""
        announced = {} if self.settings.running else self._network.announced
        trusted = endpoints.announced_addresses(announced, simulated=self.settings.simulated)
        order = dict.fromkeys([*self._given, *self._configured, *trusted])
        known = {**trusted, **self._configured}
        return {name: known[name] for name in order}

    def _main_candidates(self) -> list[tuple[str, Address]]:
        known, named = self._known(), self.settings.transports
        if not named:
            return list(known.items())[:1] or list(endpoints.MAIN_DEFAULTS)
        return self._candidates(next((name for name in known if name in named), named[0]))

    def _candidates(self, transport: str) -> list[tuple[str, Address]]:
        known = self._known().get(transport)
        if found := [known] if known else endpoints.default_addresses(transport, self.settings):
            return [(transport, address) for address in found]
        form = ":PORT/PATH" if TRANSPORTS[transport].medium == "network" else "SERIAL_PORT"
        raise BenchError(
            f"Where the firmware serves {transport} is unknown.",
            f"Give it with --mcp-endpoint {form}, or in a profile's [endpoints].",
        )

    def _add(self, transport: str) -> None:
        if (failure := self._search(self._candidates(transport), self.settings.timeout)) is not None:
            raise failure[1]

    def _search(
        self, candidates: list[tuple[str, Address]], timeout: float
    ) -> tuple[ProbeResult, BenchError] | None:
        """Keeps the first that speaks MCP. Else returns the most telling failure."""
        failures = []
        for transport, address in candidates:
            endpoint = self._endpoint(transport, address)
            declared = transport in self._known() and transport not in self._given
            result = (probe if declared else recognise)(transport, endpoint, timeout)
            shown = self._shown(address, endpoint)
            if not result.speaks_mcp:
                error = explain(result, shown, "--mcp-url" if isinstance(address, Url) else "--mcp-endpoint")
                masked = BenchError(SECRETS.mask(error.problem), error.next_step)
                failures.append((result, masked))
            elif self.settings.transports and not suits(transport, result):
                problem = f"{shown} serves {result.transport}, not {transport}."
                raise BenchError(problem, f"Use --mcp-transport {result.transport}.")
            else:
                name = transport if self.settings.transports else result.transport
                if name != transport:
                    self._given, self._configured = {}, {**self._configured, name: address}
                    self._configured.pop(transport, None)
                self._found[name], self.endpoints[name] = address, endpoint
                return None
        return max(failures, key=lambda failure: failure[0].alive)

    def _relocate(self) -> None:
        """The address, and the ports that the firmware announces, may differ after each boot."""
        known = self._known()
        for name, address in self._found.items():
            if (endpoint := self._endpoint(name, known.get(name, address))).url != self.endpoints[name].url:
                self.endpoints[name] = endpoint

    def _endpoint(self, transport: str, address: Address) -> Endpoint:
        if isinstance(address, SerialAddress):
            line = self._lines.get(address, self._network.console)
            return Endpoint(address.port, self.settings.timeout, line=line)
        url = self._url(TRANSPORTS[transport].schemes, address)
        ours = self.credentials.headers(self.firmware, url) if self.firmware else {}
        SECRETS.add(*(value.rpartition(" ")[2] for value in ours.values()))
        headers = merge_headers(ours, self.settings.headers)
        return Endpoint(url, self.settings.timeout, headers, self.settings.tls, self._slots, self.capacity)

    def _url(self, schemes: tuple[str, ...], address: NetworkAddress | Url) -> str:
        given = self.settings.url
        scheme = schemes[-1] if given and given.scheme in ("https", "wss") else schemes[0]
        if isinstance(address, Url):
            return (
                address.full
                if address.scheme in schemes
                else scheme + address.full.removeprefix(address.scheme)
            )
        if given is None:
            host, port = self._network.reach(address.port)
        else:
            host, port = urlsplit(given.full).hostname or "", address.port
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{address.path}"

    def _shown(self, address: Address, endpoint: Endpoint) -> str:
        return address.shown if isinstance(address, Url) else endpoint.url


def _default_profile(settings: Settings, firmware: Firmware | None) -> Profile:
    if firmware is None:
        return Profile()
    return load_profile("simulator" if settings.simulated else PROFILES[firmware.name])
