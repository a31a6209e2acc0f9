"""Where one device serves each transport: from what is known of it, or else from a search."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from urllib.parse import urlsplit

from hil.bench import BenchOptions, Board, Network, open_board
from hil.bench.errors import Unreachable
from hil.config import endpoints
from hil.config.addresses import CONSOLE, Address, NetworkAddress, SerialAddress, Url
from hil.config.credentials import Credentials
from hil.config.firmware import Firmware
from hil.config.profile import Profile
from hil.config.settings import Settings
from hil.device.locator import USUAL_PORTS, Finding, Locator
from hil.device.probe import POSTING, explain, probe, probe_plainly, recognise, suits
from hil.device.scan import WITH_PATHS, Attempt
from hil.device.serial_lines import Lines
from hil.errors import BenchError, DeviceError
from hil.text import SECRETS
from hil.transports import TRANSPORTS
from hil.transports.base import Endpoint, StreamSlots
from hil.transports.capacity import Capacity
from hil.transports.http.client import merge_headers
from hil.transports.tcp import Tcp

_BOOT_PROBE_S = 3.0
_SLOW_TRIES = 2  # after so many in a row that took that long, the device may be slow and not still booting
_ROUTES_APPEAR_S = 5.0  # an HTTP server may answer a moment before the firmware registers its paths
_ANNOUNCEMENT_S = 2.0  # how long mDNS gets to name the port or path of a running device
_MAX_PROOFS = 6
_MAY_BE_OURS = "It had just taken a connection with an initialize request, which may be the cause."


class _NotYet(Exception):
    """The device was not found in this try. With no `error`, nothing answered."""

    def __init__(self, error: BenchError | None = None, *, wrong_answer: bool = False) -> None:
        self.error = error
        self.wrong_answer = wrong_answer  # the device itself answered, and not as MCP


class EndpointTable:
    """The endpoints of one device, by transport."""

    def __init__(
        self,
        settings: Settings,
        profile: Profile,
        firmware: Firmware | None,
        wiring: Mapping[str, SerialAddress],
        progress: Callable[[str], None],
    ) -> None:
        self.endpoints: dict[str, Endpoint] = {}  # those that have answered
        self.primary = endpoints.DEFAULT_TRANSPORT
        self.credentials = Credentials()
        self.capacity = Capacity()
        self.lines = Lines(settings.bench.baud if settings.bench else None)
        self._failure: BenchError | None = None  # what the search knows of why it found nothing
        self._settings, self._firmware, self._progress = settings, firmware, progress
        self._given = endpoints.given_addresses(settings)
        self._configured = {**endpoints.profile_addresses(settings, profile), **wiring, **self._given}
        self._found: dict[str, Address] = {}
        self._network = Network()
        self._slots = StreamSlots()
        self._quiet_s = profile.limits.quiet_s
        if profile.limits.heartbeat_s:
            self._slots.release_s = 2 * profile.limits.heartbeat_s
        self._first_answer: float | None = None
        self._unproven: Finding | None = None
        self._likely_path: str | None = None
        self._slow_tries = 0
        self._has_connected = False

    @property
    def address(self) -> str:
        return _shown(self._found[self.primary], self.endpoints[self.primary])

    @property
    def device_ports(self) -> tuple[int, ...]:
        """All on which the device may be sought."""
        known = (address.port for address in self._configured.values() if isinstance(address, NetworkAddress))
        return tuple(sorted({*known, *USUAL_PORTS}))

    def open_board(self, options: BenchOptions) -> Board:
        ports = self.device_ports if self._settings.uses_network else ()
        with self.explaining():
            return open_board(replace(options, guest_ports=ports), self.serves, self._progress)

    def unsettle(self) -> None:
        """The device has restarted."""
        self.lines.unsettle()

    def known(self) -> dict[str, Address]:
        """The main one first."""
        announced = {} if self._settings.running else self._network.announced
        trusted = endpoints.announced_addresses(announced, simulated=self._settings.simulated)
        order = dict.fromkeys([*self._given, *self._configured, *trusted])
        known = {**trusted, **self._configured}
        return {name: known[name] for name in order}

    def for_profile(self) -> dict[str, str]:
        address = self._found[self.primary]
        if isinstance(address, Url):
            parts = urlsplit(address.full)
            address = NetworkAddress(
                parts.port or (443 if parts.scheme in ("https", "wss") else 80), parts.path
            )
        if self._locator.port_varies and isinstance(address, NetworkAddress):
            return {self.primary: address.path}
        return {} if self._settings.simulated else {self.primary: str(address)}

    def serves(self, network: Network) -> bool:
        """The bench's readiness probe. It is also true for a server that `add` has yet to check."""
        self._network = network
        self.lines.unsettle()
        began = time.monotonic()
        serves = self._serves_within(self._probe_s)
        self._slow_tries = self._slow_tries + 1 if time.monotonic() - began >= _BOOT_PROBE_S else 0
        return serves

    @property
    def _probe_s(self) -> float:
        timeout = self._settings.timeout
        return timeout if self._slow_tries >= _SLOW_TRIES else min(timeout, _BOOT_PROBE_S)

    def _serves_within(self, timeout: float) -> bool:
        if self._found:
            self._relocate()
            return probe(self.primary, self.endpoints[self.primary], timeout).speaks_mcp
        try:
            self._add(self._main_transport(), timeout)
        except _NotYet as miss:
            if miss.wrong_answer and miss.error:
                self._first_answer = self._first_answer or time.monotonic()
                if self._gives_up(time.monotonic() - self._first_answer):
                    raise miss.error from None
            return self._unproven is not None
        return True

    def add(self, board: Board | None, transport: str | None = None) -> None:
        """Finds a transport, or the main one, on a device that is up. It may reset the board."""
        began, proofs = time.monotonic(), 0
        while not (transport in self.endpoints if transport else self._found):
            if (unproven := self._unproven) and board is not None and (proofs := proofs + 1) <= _MAX_PROOFS:
                self._unproven = None
                self._progress(f"Checking that {unproven.url} is this device")
                with self.explaining():
                    self._locator.prove(board, unproven)
                continue
            try:
                self._add(transport or self._main_transport(), self._settings.timeout)
            except _NotYet as miss:
                waits = self._lacks_path() and time.monotonic() - began < _ANNOUNCEMENT_S
                if not (waits or (self._unproven and proofs < _MAX_PROOFS)):
                    raise miss.error or self._nothing_answers(transport) from None
                time.sleep(0.2 * waits)
        self._locator.close()

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        """The bench knows only that a boot crashed or ran out of time. The search may know why."""
        try:
            yield
        except DeviceError as error:
            if not self._has_connected:
                raise
            first, _, rest = str(error).partition("\n")
            raise DeviceError(f"{first} {_MAY_BE_OURS}\n{rest}") from None
        except Unreachable as error:
            if self._failure is None:
                raise
            raise BenchError(f"{self._failure.problem}\n{error.problem}", self._failure.next_step) from None

    def close(self) -> None:
        self._locator.close()
        self.lines.close()

    @cached_property
    def _locator(self) -> Locator:
        url = self._settings.url
        return Locator(lambda: self._network, urlsplit(url.full).hostname if url else None, self._endpoint)

    def _gives_up(self, waited: float) -> bool:
        if self._settings.bench and self._settings.bench.attach_only:
            return waited >= _ANNOUNCEMENT_S * self._lacks_path()
        return waited > _ROUTES_APPEAR_S

    def _lacks_path(self) -> bool:
        url = self._settings.url
        return url is not None and url.scheme != "tcp" and not url.has_path and not self._found

    def _main_transport(self) -> str | None:
        known, named = self.known(), self._settings.transports
        return next((name for name in known if name in named or not named), next(iter(named), None))

    def _add(self, transport: str | None, timeout: float) -> None:
        address = self.known().get(transport or "")
        if address is None and transport and TRANSPORTS[transport].medium == "console":
            address = CONSOLE
        if transport and address and not self._needs_search(transport, address):
            self._connect(transport, address, timeout)
            return
        if transport and not (address or self._may_search(transport)):
            form = ":PORT/PATH" if TRANSPORTS[transport].medium == "network" else "SERIAL_PORT"
            raise BenchError(
                f"Where the firmware serves {transport} is unknown.",
                f"Give it with --mcp-endpoint {form}, or in a profile's [endpoints].",
            )
        found = self._search(transport, address, min(timeout, self._probe_s))
        if transport and isinstance(address, NetworkAddress):
            self._connect(transport, found.address, timeout, seen=found.attempt)
            return
        name = self._connect(found.attempt.result.transport, found.address, timeout, transport, found.attempt)
        self._progress(f"Found MCP at {found.url}. To skip the search: {self._option_for(name, found)}")

    def _needs_search(self, transport: str, address: Address) -> bool:
        if isinstance(address, Url):
            return not (
                address.has_path
                if transport in WITH_PATHS
                else address.port or TRANSPORTS[transport] is not Tcp
            )
        return isinstance(address, NetworkAddress) and not self._locator.host_is_given

    def _may_search(self, transport: str) -> bool:
        """A running device is tested only where the user says, and the simulator where it says."""
        settings = self._settings
        return TRANSPORTS[transport].medium == "network" and not (settings.running or settings.simulated)

    def _search(self, transport: str | None, address: Address | None, timeout: float) -> Finding:
        """A server that is shown to be the device, and may speak MCP."""
        port, paths, first = None, [], self._likely_path
        if isinstance(address, NetworkAddress):
            # Port 80 of this computer is not a command's.
            port = None if address.port_implied and self._network.local else address.port
            paths = [address.path]
        elif isinstance(address, Url):
            port, first = address.port or (443 if address.scheme in ("https", "wss") else None), "/"
        recognises = transport is None or (not self._settings.transports and transport in POSTING)
        found = self._locator.find(
            None if recognises and not paths else transport, port, paths, timeout, first
        )
        self._has_connected |= found is not None and not found.attempt.result.unreachable
        option = "--mcp-url" if isinstance(address, Url) else "--mcp-endpoint"
        self._failure = self._locator.failure(found, option, searched_paths=not paths)
        self._unproven = found if found and found.may_be_mcp and not found.shown else None
        if found and found.shown and found.attempt.result.speaks_mcp:
            return found
        if self._unproven:
            self._likely_path = (
                self._unproven.attempt.path if self._unproven.attempt.result.has_result else None
            )
        raise _NotYet(self._failure, wrong_answer=bool(found and found.is_wrong_answer))

    def _connect(
        self,
        transport: str,
        address: Address,
        timeout: float,
        replacing: str | None = None,
        seen: Attempt | None = None,
    ) -> str:
        """Keeps the endpoint if it speaks MCP. Returns the name of the transport that it serves.

        What a search has `seen` is not asked again: a crash on that would pass for a failed boot.
        """
        settings, endpoint = self._settings, self._endpoint(transport, address)
        declared = transport in self.known() and transport not in self._given
        ask = probe if declared else recognise
        is_settled = (
            seen and seen.is_ordinary and not settings.transports and seen.result.transport == transport
        )
        result = seen.result if seen and is_settled else ask(transport, endpoint, timeout)
        self._has_connected |= endpoint.line is None and not result.unreachable
        if plainer := probe_plainly(result, endpoint, timeout):
            endpoint.post_headers = plainer
            result = ask(transport, endpoint, timeout)
        shown = _shown(address, endpoint)
        if not result.speaks_mcp:
            error = explain(result, shown, "--mcp-url" if isinstance(address, Url) else "--mcp-endpoint")
            raise _NotYet(error, wrong_answer=result.alive)
        if settings.transports and not suits(transport, result):
            problem = f"{shown} serves {result.transport}, not {transport}."
            raise BenchError(problem, f"Use --mcp-transport {result.transport}.")
        name = transport if settings.transports else result.transport
        if name != transport or address != self.known().get(name):
            for table in (self._given, self._configured):
                table.pop(replacing or transport, None)
            self._configured = {**self._configured, name: address}
        if not self._found:
            self.primary = name
        self._found[name], self.endpoints[name] = address, endpoint
        self._failure = None
        return name

    def _option_for(self, transport: str, found: Finding) -> str:
        if self._settings.url:
            return f"--mcp-url {found.url}"
        address = (found.attempt.path or "/") if self._locator.port_varies else found.address
        recognised = transport in (*POSTING, "sse")
        return f"--mcp-endpoint {address}" + ("" if recognised else f" --mcp-transport {transport}")

    def _nothing_answers(self, transport: str | None) -> BenchError:
        url = self._settings.url
        where = url.shown if url else self._network.host or "the device"
        ports = "" if url and url.port else f", on any of the ports {', '.join(map(str, USUAL_PORTS))}"
        return BenchError(
            f"Nothing answers{f' {transport}' if transport else ''} at {where}{ports}.",
            "Check that the device is on and that this host can reach it, and give its port and path with "
            + ("--mcp-url." if url else "--mcp-endpoint :PORT/PATH."),
        )

    def _relocate(self) -> None:
        """The address and the ports may differ after each boot. Endpoints are shared, so they stay."""
        self._locator.follow_host()
        known = self.known()
        for name, found in self._found.items():
            address = known.get(name, found)
            if isinstance(address, NetworkAddress):
                address = self._locator.follow_port(address)
            if (moved := self._endpoint(name, address)).url != (endpoint := self.endpoints[name]).url:
                endpoint.url, endpoint.headers = moved.url, moved.headers

    def _endpoint(
        self, transport: str, address: Address, *, host: str | None = None, bare: bool = False
    ) -> Endpoint:
        settings = self._settings
        if isinstance(address, SerialAddress):
            return Endpoint(
                address.port,
                settings.timeout,
                line=self.lines.get(address, self._network.console),
                quiet_s=self._quiet_s,
            )
        endpoint = Endpoint(
            self._url(TRANSPORTS[transport].schemes, address, host), settings.timeout, quiet_s=self._quiet_s
        )
        if bare:
            return endpoint
        ours = self.credentials.headers(self._firmware, endpoint.url) if self._firmware else {}
        SECRETS.add(*(value.rpartition(" ")[2] for value in ours.values()))
        headers = merge_headers(ours, settings.headers)
        return replace(endpoint, headers=headers, tls=settings.tls, slots=self._slots, capacity=self.capacity)

    def _url(self, schemes: tuple[str, ...], address: NetworkAddress | Url, host: str | None) -> str:
        given = self._settings.url
        scheme = schemes[-1] if given and given.scheme in ("https", "wss") else schemes[0]
        if isinstance(address, Url):
            fits = address.scheme in schemes
            return address.full if fits else scheme + address.full.removeprefix(address.scheme)
        if given is None:
            host, port = self._network.reach(address.port, host)
        else:
            host, port = urlsplit(given.full).hostname or "", address.port
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{address.path}"


def _shown(address: Address, endpoint: Endpoint) -> str:
    return address.shown if isinstance(address, Url) else endpoint.url
