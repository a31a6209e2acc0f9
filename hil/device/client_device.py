"""Firmware that is an MCP client: the bench serves, and makes the device call."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from hil.bench import Board, Network, open_board
from hil.bench.console.console import decode_line
from hil.bench.network import LOOPBACK, facing
from hil.client.transcript import Transcript
from hil.config.client_profile import PLACEHOLDER, Client, ServerUrl, parse_server_url
from hil.config.firmware import Firmware
from hil.config.profile import load_profile
from hil.config.settings import Settings
from hil.device.device import Device
from hil.errors import BenchError, ConfigError, DeviceError, SkipCheck
from hil.mock_server.client_run import ClientRun
from hil.mock_server.script import Script
from hil.mock_server.server import ScriptedServer
from hil.text import SECRETS
from hil.transports.base import Endpoint

FIRMWARE = "mcp_client"
REFERENCE_PROFILE = "mcp-c-sdk-2.0.1-client"
QEMU_URL = ServerUrl("10.0.2.100", 8080, "/mcp")  # an address that QEMU's own network has free
USUAL_TIMEOUT_S = 30.0  # for firmware whose own is unknown
MAX_RUN_S = 600.0
_POLL_S = 0.1


def device_class(settings: Settings, firmware: Firmware | None) -> type[Device]:
    is_client = firmware.name == FIRMWARE if firmware else bool(settings.profile and settings.profile.client)
    return ClientDevice if is_client else Device


class Crashed(DeviceError):
    """The console has the details, which are read when the test ends."""


class ClientDevice(Device):
    """A device that connects to our scripted server."""

    url: ServerUrl  # as the device sees it
    server: ScriptedServer
    has_called = False
    _listening = _awaits_address = _has_said_done = False

    @cached_property
    def client(self) -> Client:
        client = self.profile.client or load_profile(REFERENCE_PROFILE).client
        assert client is not None
        return client

    @cached_property
    def heap_pattern(self) -> str | None:
        profile = self.profile if self.profile.client else load_profile(REFERENCE_PROFILE)
        return profile.perf.heap.console

    @cached_property
    def memos(self) -> dict[object, Any]:
        """What checks find out once about the client, for all to use."""
        return {}

    @cached_property
    def token(self) -> str | None:
        if self.client.token is None:
            return self.credentials.token if self.client.takes("token") else None
        token = os.environ.get(self.client.token, "").strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise ConfigError("--mcp-profile: client.token: the variable must hold one token, in ASCII.")
        SECRETS.add(token)
        return token or None

    @property
    def address(self) -> str:
        return f"{self.console_board.network.host or 'its console'}, calling {self.url}"

    @property
    def console_board(self) -> Board:
        assert self.board is not None
        return self.board

    def require(self, transport: str) -> Endpoint:
        raise SkipCheck("it is for an MCP server, and this firmware is a client")

    def answers(self, transport: str | None = None) -> bool:
        with contextlib.suppress(Crashed):
            return bool(self.run(Script(), Transcript(), patient=False).calls)
        return False

    def _release(self) -> None:
        if self._listening:
            self.server.close()
        super()._release()

    def own_timeout(self, requested_firmware: float | None = None) -> float | None:
        """How long the firmware waits for a reply, if that is known."""
        return (
            (requested_firmware or self.settings.timeout)
            if self.client.takes("timeout_ms")
            else self.client.timeout_s
        )

    def run(
        self, script: Script, transcript: Transcript, timeout: float | None = None, *, patient: bool = True
    ) -> ClientRun:
        """Makes the firmware connect, and waits until it has done. With no calls, it never came."""
        run, since = self.server.begin(script, transcript), self.console_board.console.mark()
        usual = self.settings.timeout
        patience = (self.own_timeout(timeout) or USUAL_TIMEOUT_S) + usual
        # A line that comes while the firmware is busy may be put off, and one during its boot may be lost.
        tries = (patience, usual) if self.has_called else (usual, patience)
        says_done = self._has_said_done or (self.client.done and not self.has_called)
        quiet = patience if says_done else self.client.quiet_s
        try:
            with self._watching_for_done(run):
                for seconds in tries if patient else (usual,):
                    self._start(timeout)
                    if self._wait(run, since, lambda: bool(run.calls), seconds):
                        self._wait(run, since, lambda: _has_ended(run, quiet), MAX_RUN_S)
                        break
        finally:
            self.has_called |= bool(run.calls)
            self.server.rest()
        return run

    def type_connect(self, url: ServerUrl, timeout: float | None = None) -> None:
        milliseconds = round((timeout or self.settings.timeout) * 1000)
        values = {**url._asdict(), "url": url, "token": self.token or "", "timeout_ms": milliseconds}
        line = PLACEHOLDER.sub(lambda found: str(values[found[1]]), self.client.connect or "")
        self.console_board.console.write(f"{line}\n")

    def _start(self, timeout: float | None) -> None:
        if self.client.connect:
            self.type_connect(self.url, timeout)
        else:
            self.console_board.reset()

    def _wait(self, run: ClientRun, since: int, until: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            happened = run.wait(until, _POLL_S)
            if self.console_board.crashes(since):
                raise Crashed("The firmware crashed.")
            if happened or time.monotonic() > deadline:
                return happened

    @contextlib.contextmanager
    def _watching_for_done(self, run: ClientRun) -> Iterator[None]:
        def see(line: bytes) -> None:
            if self.client.done and run.calls and re.search(self.client.done, decode_line(line[:2000])):
                with run.changed:
                    run.finished = self._has_said_done = True
                    run.changed.notify_all()

        unsubscribe = self.console_board.console.subscribe(see)
        try:
            yield
        finally:
            unsubscribe()

    def _bring_up(self, progress: Callable[[str], None]) -> None:
        if (options := self.settings.bench) is None or self.settings.url is not None:
            raise ConfigError(
                "--mcp-profile: [client] is for firmware that calls us, and is started through its console. "
                "Drop --mcp-url, and give --port or --target."
            )
        fixed = parse_server_url(self.client.url) if self.client.url else None
        if options.qemu:
            url = fixed or QEMU_URL
            if not url.host.startswith("10.0.2.") or int(url.host.rpartition(".")[2]) in (0, 2, 3, 15, 255):
                raise ConfigError(
                    f"--mcp-profile: client.url: in QEMU, the firmware must call {QEMU_URL.host}."
                )
            self._listen(url._replace(host=LOOPBACK, port=0))
            self.url = url._replace(port=url.port or QEMU_URL.port)
            options = replace(options, guest_calls={(self.url.host, self.url.port): self.server.port})
        elif fixed:
            self._listen(fixed)  # before the first boot, at which it may call already
        if self.firmware is not None:
            options = replace(options, firmware=self.firmware.name, variant=self.firmware.variant)
        SECRETS.add(self.token or "")
        self.board = open_board(options, self._serves, progress)
        if not self._listening:
            self._listen(ServerUrl(_facing(self._device_address()), 0, QEMU_URL.path))

    def _serves(self, network: Network) -> bool:
        """A client has no port to probe on."""
        return network.host is not None or not self._awaits_address

    def _device_address(self) -> str:
        board = self.console_board
        if board.network.host is None:  # it was running already, and says its address only as it boots
            self._awaits_address = True
            with contextlib.suppress(BenchError):
                board.reset()
        if board.network.host is None:
            raise BenchError(
                "The firmware printed no IP address, so which of this computer's it can reach is unknown.",
                "Give that in the profile's [client], as in url = 'http://192.168.1.10:8080/mcp'.",
            )
        return board.network.host

    def _listen(self, url: ServerUrl) -> None:
        try:
            self.server = ScriptedServer(*url)
        except OSError as error:
            raise BenchError(
                f"Cannot serve on {url.host}:{url.port}: {os.strerror(error.errno or 0)}.",
                "The profile's client.url must name an address of this computer, and a free port.",
            ) from None
        self.url, self._listening = url._replace(port=self.server.port), True


def _has_ended(run: ClientRun, quiet: float) -> bool:
    return run.finished or (not run.busy and time.monotonic() - run.progress_at > quiet)


def _facing(device: str) -> str:
    if (address := facing(device)) is None:
        raise BenchError(f"This computer has no route to {device}.", "Join the board's network.")
    return address
