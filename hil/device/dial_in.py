"""The one endpoint of a device that dials the tester."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from hil.bench import BenchOptions, Board, Network, open_board
from hil.bench.errors import Unreachable
from hil.bench.mentions import Rank, is_loopback
from hil.bench.network import LOOPBACK, facing, is_local_port
from hil.bench.options import OTA_PATH, PORT_PLACEHOLDER, URL_PLACEHOLDER
from hil.config.addresses import Address
from hil.config.credentials import Credentials
from hil.config.profile import Profile
from hil.config.settings import Settings
from hil.device.probe import probe
from hil.errors import BenchError
from hil.text import SECRETS
from hil.transports import DIALLED
from hil.transports.base import Endpoint
from hil.transports.capacity import Capacity
from hil.transports.dialled.channel import Caller
from hil.transports.dialled.listener import Listener
from hil.wire import jsonrpc

SHORTEST_WAIT_S = 30.0
_WAIT_TIMEOUTS = 12  # for the first dial, in reply deadlines
_BOOT_PROBE_S = 3.0
_ANY_HOST = ("0.0.0.0", "::")
_OFF_THIS_NETWORK = "192.0.2.1"  # reserved for examples, so the route to it is the default one


class _OtherNetwork(Exception):
    """The board has joined a network on which this computer has another address."""

    def __init__(self, own_host: str) -> None:
        self.own_host = own_host


class DialIn:
    """In place of an `EndpointTable`: it listens, and waits until the device has dialled and answers."""

    def __init__(self, settings: Settings, profile: Profile, progress: Callable[[str], None]) -> None:
        assert settings.listen is not None
        self.primary = settings.transports[0]
        self.endpoints: dict[str, Endpoint] = {}
        self.credentials, self.capacity = Credentials(), Capacity()
        self._settings, self._progress = settings, progress
        self._transport = DIALLED[self.primary]
        self._network = Network()
        self._wait_s = max(_WAIT_TIMEOUTS * settings.timeout, SHORTEST_WAIT_S)
        self._asked_at: int | None = None  # boots and dials so far, when the button was last asked for
        self._profile, self._port = profile, settings.listen.port
        self._may_move = settings.listen.host is None
        self._listen(settings.listen.host or self._own_host())

    def open_board(self, options: BenchOptions) -> Board:
        """Which of this computer's networks the board is on shows only once it has joined it."""
        try:
            with self._explaining():
                return open_board(self._told_where(options), self.serves, self._progress)
        except _OtherNetwork as other:
            self._listener.close()
            self._may_move = False
            self._listen(other.own_host)
            return self.open_board(options)

    def known(self) -> dict[str, Address]:
        return {}

    def for_profile(self) -> dict[str, str]:
        return {}

    def serves(self, network: Network) -> bool:
        """The bench's readiness probe."""
        self._network = network
        self._listener.start()
        self.tell()
        if self.channel.link is None:
            if self._may_move and not self.channel.caller and (own := self._host_facing_the_board()):
                raise _OtherNetwork(own)
            return False
        self.channel.return_s, usual = 0.0, self.channel.return_s  # the bench does the waiting
        try:
            timeout = min(self._settings.timeout, _BOOT_PROBE_S)
            if not probe(self.primary, self._endpoint, timeout).speaks_mcp:
                return False
        finally:
            self.channel.return_s = usual
        if not self.endpoints and self.channel.caller:
            self._progress(f"The device dialled from {self.channel.caller.host}")
        self.channel.is_confirmed, self.endpoints[self.primary] = True, self._endpoint
        return True

    def add(self, board: Board | None, transport: str | None = None) -> None:
        deadline = time.monotonic() + self._wait_s
        while not (self.endpoints or self.serves(self._network)):
            if time.monotonic() > deadline:
                raise self._nobody_serves()
            time.sleep(0.05)

    def tell(self) -> None:
        """Passes on what the listener's threads have to say, and asks for the button when it is due."""
        while self._listener.notices:
            self._progress(self._listener.notices.popleft())
        turn = self.channel.restarts + self.channel.dials
        if self._needs_button and self.channel.link is None and turn != self._asked_at:
            self._asked_at = turn
            self._progress("Once the device has started, press its talk button (BOOT on most boards)")

    def unsettle(self) -> None:
        pass

    def close(self) -> None:
        self._listener.close()
        self._asked_at = self.channel.restarts + self.channel.dials
        self.tell()

    @property
    def _needs_button(self) -> bool:
        return self._transport.checks_ota and not self._transport.uses_mqtt

    def _listen(self, host: str) -> None:
        timeout, profile = self._settings.timeout, self._profile
        try:
            self._listener = Listener(host, self._port, self._transport, timeout)
        except OSError as error:
            raise BenchError(
                f"Cannot listen on {host}:{self._port}: {error.strerror or error}.",
                "Give --mcp-listen an address of this computer, and a port that is free.",
            ) from None
        self.channel = self._listener.channel
        self.channel.is_expected, self.channel.while_waiting = self._is_expected, self.tell
        if profile.reboot_message:
            self.channel.reboot_message = jsonrpc.encode(profile.reboot_message)
        shown = self._own_host() if self._listener.host in _ANY_HOST else self._listener.host
        authority = f"{f'[{shown}]' if ':' in shown else shown}:{self._listener.port}"
        self.address = f"http://{authority}{OTA_PATH}" if self._transport.checks_ota else f"ws://{authority}/"
        self._endpoint = Endpoint(self.address, timeout, line=self.channel, quiet_s=profile.limits.quiet_s)
        role = "Its OTA URL" if self._transport.checks_ota else "The URL to give it"
        self._progress(f"Waiting for the device to dial. {role}: {self.address}")

    def _told_where(self, options: BenchOptions) -> BenchOptions:
        """Whatever the bench starts is told where to dial."""
        port = str(self._listener.port)
        command = (
            word.replace(PORT_PLACEHOLDER, port).replace(URL_PLACEHOLDER, self.address)
            for word in options.command
        )
        return replace(
            options,
            dials=True,
            ota_url=self.address if self._transport.checks_ota else None,
            guest_ports=(),
            boot_timeout=self._wait_s,
            command=tuple(command),
            sim_args=(*options.sim_args, "--dial", self.primary, self.address),
        )

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Unreachable as error:
            known = self._nobody_serves()
            raise BenchError(f"{known.problem}\n{error.problem}".strip(), known.next_step) from None

    def _host_facing_the_board(self) -> str | None:
        """None if it is the one that we listen on, or unknown."""
        own = next(filter(None, map(facing, self._board_hosts(Rank.STACK))), None)
        return None if self._listener.host in (own, *_ANY_HOST) else own

    def _own_host(self) -> str:
        bench = self._settings.bench
        if bench and (bench.command or self._settings.simulated or is_local_port(bench.port or "")):
            return LOOPBACK
        return facing(_OFF_THIS_NETWORK) or LOOPBACK

    def _board_hosts(self, rank: Rank = Rank.OWN) -> list[str]:
        network = self._network
        hosts = [each.host for each in network.mentions if each.host and each.rank <= rank]
        return [] if network.local or network.port_is_local else hosts

    def _is_expected(self, caller: Caller) -> bool:
        """By the address on its console or the MAC address of its chip, as a separate radio has another."""
        if self._network.local:
            return is_loopback(caller.host) or caller.host == self._listener.host
        if caller.host in (hosts := self._board_hosts()):
            return True
        if self._network.mac and caller.device_id:
            return caller.device_id == self._network.mac
        return not hosts

    def _nobody_serves(self) -> BenchError:
        within, caller = f"within {self._wait_s:g} s", self.channel.caller
        if caller and self.channel.dials:
            return BenchError(
                f"{caller.host} dialled {self.address}, but answered no MCP request {within}.",
                "Check that its firmware serves MCP, and that --mcp-transport is the way in which it does.",
            )
        if caller:
            return BenchError(
                f"{caller.host} asked at {self.address}, but did not dial {within}.",
                "Press its talk button once it has started, or use --mcp-transport xiaozhi-mqtt."
                if self._needs_button
                else "Check its console for why it does not connect.",
            )
        step = (
            "Check that the device has that URL, that it is on this network, and that no firewall blocks the "
            "port. Then restart it. A longer --mcp-timeout makes the wait longer."
        )
        if own := self._host_facing_the_board():
            step = f"The board is on the network of {own}: use --mcp-listen {own}:{self._listener.port}."
        elif is_loopback(self._listener.host) and not (self._network.local or self._network.port_is_local):
            step = f"Only programs on this computer reach that address. {step}"
        board = f"The board ({self._network.mac}) did not dial" if self._network.mac else "No device dialled"
        return BenchError(
            " ".join([f"{board} {self.address} {within}.", *sorted(self._listener.told)[:3]]), step
        )


def mask_log(folder: Path) -> None:
    """Firmware logs its URL before it dials, when the token in it is not known yet."""
    log = folder / "console.log"
    with contextlib.suppress(OSError):
        text = log.read_text("utf-8", "surrogateescape")
        if (masked := SECRETS.mask(text)) != text:
            log.write_text(masked, "utf-8", "surrogateescape")
