"""A running board, emulator or simulator: booting, crashes, reset and recovery."""

import contextlib
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hil.bench.backends.link import Link
from hil.bench.console.backtrace import backtrace
from hil.bench.console.boot import Startup
from hil.bench.console.console import Console, ConsoleFeed
from hil.bench.console.crashes import Crash, CrashWatcher, Incident
from hil.bench.errors import Unreachable, Unresponsive
from hil.bench.network import Network, Probe
from hil.bench.options import BenchOptions
from hil.errors import BenchError, DeviceError

_POLL_SECONDS = 0.05
_SIGN_OF_LIFE_SECONDS = 5.0  # for a reset to show, a running device to answer, or a ready line to follow
_SECOND_CRASH_SECONDS = 3.0
_RESTARTS_IN_A_LOOP = 3  # fewer are normal: firmware restarts after first-time set-up
_ADVICE = {
    "brownout": "Use a shorter USB cable or a powered hub.",
    "unplugged": "Check that the board, or the program that stands in for it, is still there.",
}


@dataclass(frozen=True)
class BoardInfo:
    kind: Literal["board", "emulator", "simulator"]
    chip: str | None = None
    port: str | None = None
    mac: str | None = None
    elf_sha256: str | None = None  # only its first digits, when the console is the source
    idf_version: str | None = None
    image_size: int | None = None
    flashed: bool = False


class Board:
    """Made by `open_board`. Closing it releases everything in `resources`."""

    def __init__(
        self,
        link: Link,
        info: BoardInfo,
        options: BenchOptions,
        probe: Probe,
        resources: contextlib.ExitStack,
        network: Network | None = None,
        elf: Path | None = None,
    ) -> None:
        self.info = info
        self.network = network or Network()
        self.feed = ConsoleFeed(options.log_dir)
        self.console = Console(self.feed, link.write)
        self.network.console = self.console
        self._networked = bool(options.guest_ports)  # if not, the firmware is reached over serial lines alone
        self._link, self._options, self._probe, self._elf = link, options, probe, elf
        self._resources = resources
        resources.callback(self.feed.close)
        resources.callback(link.close)
        answers = options.answers()
        for name, value in answers.items():
            if name != "wifi_ssid":
                self.feed.hide(value)
        self._watcher = CrashWatcher(self.feed)
        self._startup = Startup(self.feed, self._watcher, self.network, answers, link.write)
        self._served_boot = 0
        self._decoded: dict[int, Crash] = {}

    def start(self, *, announces: bool = False) -> None:
        """Listen to a board that has just been started, or attached to, until it serves."""
        self._startup.announces = announces
        self._watcher.reset_requested = True  # opening a port resets some boards
        self._link.start(self.feed.feed, lambda cause: self._watcher.report("unplugged", cause))
        self._await_service(since=0)
        seen, built = self._startup.elf_sha256, self.info.elf_sha256
        if seen and not (built and built.startswith(seen)):
            self._elf = None  # another image's symbols would mislead
            self.info = replace(self.info, elf_sha256=seen, idf_version=None, image_size=None)
        self.info = replace(
            self.info,
            chip=self.info.chip or self._startup.chip,
            idf_version=self.info.idf_version or self._startup.idf_version,
        )

    def crashes(self, since: int, *, wait: float = 0.0) -> list[Crash]:
        """The crashes that began after a console mark. `wait` gives one that long to start showing."""
        if wait > 0:
            self._watcher.await_incident(since, wait)
        self._link.settle()
        self._watcher.settle(self._answers)
        return [self._decode(incident) for incident in self._watcher.incidents(since)]

    def expect_echo(self, sent: bytes) -> None:
        """Say what is being sent to the firmware, so that its log of it is never taken for a crash."""
        self._watcher.expect_echo(sent)

    def reset(self) -> None:
        """Pulse the reset pin and wait until the firmware serves again."""
        self._restart(reopen=False)

    def recover(self) -> None:
        """Bring the board back after a crash or a hang."""
        self._watcher.settle(self._answers)
        with contextlib.suppress(BenchError, DeviceError):
            if self._await_own_reboot():
                self._await_service(self.console.mark())
                return
        with contextlib.suppress(BenchError, DeviceError):
            self._restart(reopen=False)
            return
        try:
            self._restart(reopen=True)
        except (BenchError, DeviceError) as error:
            problem = error.problem if isinstance(error, BenchError) else str(error)
            raise BenchError(
                f"The board did not come back, even after a reset and a new connection. {problem}",
                "Switch its power off and on. Add --erase-all if stored data may be the cause.",
            ) from None

    def close(self) -> None:
        self._resources.close()

    def _answers(self) -> bool:
        return self._has_address() and self._probe(self.network)

    def _has_address(self) -> bool:
        return self.network.host is not None or self._options.attach_only or not self._networked

    def _decode(self, incident: Incident) -> Crash:
        if incident.line not in self._decoded:
            frames = backtrace(incident.dump, self._elf, self.info.chip)
            cause = self.feed.mask(incident.cause)
            self._decoded[incident.line] = Crash(incident.kind, cause, frames, incident.bench_fault)
        return self._decoded[incident.line]

    def _await_own_reboot(self) -> bool:
        with self.feed.changed:
            patience = _SIGN_OF_LIFE_SECONDS if self._watcher.rebooting else 0
            return self.feed.changed.wait_for(lambda: self._watcher.boots > self._served_boot, patience)

    def _restart(self, *, reopen: bool) -> None:
        self._watcher.settle(self._answers)
        self._await_own_reboot()  # or that boot would pass for the requested one
        with self.feed.changed:
            since, boots = self.feed.count, self._watcher.boots
            self._watcher.reset_requested = True
            self._startup.begin()
        try:
            if reopen:
                self._link.reopen()
            else:
                self._link.reset()
            with self.feed.changed:
                booted = self.feed.changed.wait_for(
                    lambda: self._watcher.boots > boots,
                    min(self._options.boot_timeout, _SIGN_OF_LIFE_SECONDS),
                )
            # A board that has never shown a boot may just be built to be silent.
            if not booted and (boots or self._answers()):
                raise BenchError(
                    "The board showed no boot after a reset.",
                    "Check that the port's RTS line reaches EN, and that the console is on this port.",
                )
            self._await_service(since)
        finally:
            self._watcher.reset_requested = False

    def _await_service(self, since: int) -> None:
        started = time.monotonic()
        while True:
            self._raise_boot_error(since)
            waited, boots = time.monotonic() - started, self._watcher.boots
            if self._worth_probing(waited) and self._probe(self.network):
                break
            timeout = self._options.boot_timeout
            if self._options.attach_only and not boots and not self._startup.announces and not since:
                timeout = min(timeout, _SIGN_OF_LIFE_SECONDS)
            if waited > timeout:
                raise self._timeout_error(since, timeout)
            time.sleep(_POLL_SECONDS if self._startup.addressed_at else _POLL_SECONDS / 5)
        self._raise_boot_error(since)
        with self.feed.changed:
            for restart in self._watcher.incidents(since):
                if restart.is_restart:
                    self._watcher.forget(restart)
            self._served_boot = self._watcher.boots
            self._startup.booting = self._watcher.reset_requested = False

    def _worth_probing(self, waited: float) -> bool:
        startup = self._startup
        if startup.ready or (self._options.attach_only and not (startup.announces and self._watcher.boots)):
            return True
        if not (self._networked or startup.announces):
            return True
        if startup.addressed_at is not None:
            return not startup.announces or time.monotonic() - startup.addressed_at > _SIGN_OF_LIFE_SECONDS
        return self._has_address() and waited > _SIGN_OF_LIFE_SECONDS

    def _raise_boot_error(self, since: int) -> None:
        if self._startup.problem:
            raise self._startup.problem
        self._watcher.settle(self._answers)
        incidents = self._watcher.incidents(since)
        for incident in incidents:
            if incident.bench_fault and incident.kind != "wifi-lost":
                problem = f"The {self.info.kind} did not boot: {self.feed.mask(incident.cause)}"
                raise BenchError(problem + self.feed.tail(since), _ADVICE[incident.kind])
        faults = [incident for incident in incidents if not incident.bench_fault]
        if crash := next((fault for fault in faults if not fault.is_restart), None):
            self._watcher.await_incident(crash.line + 1, _SECOND_CRASH_SECONDS)
            self._watcher.settle(self._answers)
            again = self._watcher.boots > 1 and self._watcher.incidents(crash.line + 1)
            what = "is in a boot loop: it crashes on each boot" if again else "crashed during boot"
            raise DeviceError(f"The firmware {what}.\n{self._decode(crash)}")
        if len(faults) >= _RESTARTS_IN_A_LOOP:
            raise DeviceError(
                f"The firmware is in a boot loop: it keeps restarting.\n{self._decode(faults[-1])}"
                + self.feed.tail(since)
            )
        if self.console.lines(max(since, self.feed.count - 1)) == ["waiting for download"]:
            raise BenchError(
                "The board started in download mode instead of running its firmware.",
                "Release the BOOT button, and check that nothing holds the boot pin low.",
            )

    def _timeout_error(self, since: int, timeout: float) -> BenchError:
        tail, within = self.feed.tail(since), f"within {timeout:g} s"
        if not self._networked:
            return BenchError(
                f"The firmware did not answer on its serial line {within}.{tail}",
                "Check that it serves MCP there, and check the wiring and the baud rate.",
            )
        if self._options.attach_only:
            return BenchError(
                f"The device did not answer at its URL {within}.{tail}",
                "Check the address, port and path in --mcp-url, and that the board is on this network.",
            )
        if self._startup.addressed_at is not None:
            return Unreachable(
                f"The {self.info.kind} came up at {self.network.host} but did not answer {within}.{tail}",
                "Check that this computer can reach that address (same network, no client isolation), "
                "and name the firmware's port and path with --mcp-endpoint :PORT/PATH.",
            )
        if not tail:
            return Unresponsive(
                f"The {self.info.kind} printed nothing {within}.",
                "Check that the firmware's console is on this port, and check --baud.",
            )
        return BenchError(
            f"The firmware printed no IP address {within}.{tail}",
            "Check its Wi-Fi name and password. If it does not log its address, flash it yourself "
            "and use --mcp-url with --port.",
        )
