"""A running device, whatever its backend: booting, crashes, reset and recovery."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from hil.bench.backends.base import Backend
from hil.bench.boot import Startup
from hil.bench.boot_timeout import timeout_error
from hil.bench.commands import run_command
from hil.bench.console.backtrace import backtrace
from hil.bench.console.console import Console, ConsoleFeed
from hil.bench.console.crashes import BENCH_ADVICE, Crash, CrashWatcher, Incident
from hil.bench.network import Probe
from hil.bench.options import BenchOptions
from hil.errors import BenchError, DeviceError
from hil.text import SECRETS

_POLL_SECONDS = 0.05
_SIGN_OF_LIFE_SECONDS = 5.0  # for a reset to show, a running device to answer, or a ready line to follow
_SECOND_CRASH_SECONDS = 3.0
_SWITCH_SECONDS = 2.0
_RESTARTS_IN_A_LOOP = 3  # fewer are normal: firmware restarts after first-time set-up


class Board:
    """Made by `open_board`. Closing it releases everything in `resources`."""

    def __init__(
        self, backend: Backend, options: BenchOptions, probe: Probe, resources: contextlib.ExitStack
    ) -> None:
        self.info, self.network = backend.info, backend.network
        self.has_console = backend.has_console
        self.can_reset = backend.can_reset or bool(options.reset_command)
        self.feed = ConsoleFeed(options.log_dir if backend.has_console else None)
        self.console = Console(self.feed, backend.write)
        self.network.console = self.console if backend.has_console else None
        self._networked = bool(options.guest_ports)  # if not, the firmware is reached over serial lines alone
        self._backend, self._options, self._probe = backend, options, probe
        self._elf = backend.image.elf if backend.image else None
        self.sdkconfig = backend.image.config if backend.image else {}
        self._resources = resources
        resources.callback(self.feed.close)
        resources.callback(backend.close)
        for secret in backend.image.secrets() if backend.image else ():
            SECRETS.add(secret)
        answers = options.answers()
        for name, value in answers.items():
            if name != "wifi_ssid":
                SECRETS.add(value)
        self._watcher = CrashWatcher(self.feed)
        self._startup = Startup(self.feed, self._watcher, self.network, answers, backend.write)
        self._served_boot = 0
        self._has_served = False
        self._decoded: dict[int, Crash] = {}

    @property
    def boots(self) -> int:
        """How many the console has shown."""
        return self._watcher.boots

    def start(self) -> None:
        """Listen to a board that has just been started, or attached to, until it serves."""
        self._startup.announces = self._backend.announces
        self._watcher.reset_requested = True  # opening a port resets some boards
        self._backend.start(self)
        try:
            self._await_service(since=0)
        except BenchError:
            self._backend.explain_failed_start(self.console.lines())
            raise
        seen, built = self._startup.elf_sha256, self.info.elf_sha256
        if seen and not (built and built.startswith(seen)):
            self._elf = None  # another image's symbols would mislead
            self.info = replace(self.info, elf_sha256=seen, idf_version=None, image_size=None)
        self.info = replace(
            self.info,
            chip=self.info.chip or self._startup.chip,
            idf_version=self.info.idf_version or self._startup.idf_version,
        )
        self._backend.check_start(self.info)

    def report_loss(self, cause: str) -> None:
        self._watcher.report("unplugged", cause)

    def report_crash(self, crash: Crash) -> None:
        with self.feed.changed:
            self._watcher.stopped()  # a dump that the end of the program cut short came first
            self._watcher.report(crash.kind, crash.cause)
            frames = [self.feed.mask(frame) for frame in crash.backtrace]
            self._decoded[self.feed.count - 1] = Crash(crash.kind, self.feed.mask(crash.cause), frames)

    def crashes(self, since: int, *, wait: float = 0.0) -> list[Crash]:
        """The crashes that began after a console mark. `wait` gives one that long to start showing."""
        if wait > 0:
            self._watcher.await_incident(since, wait)
        self._backend.settle()
        self._watcher.settle(self._answers)
        return [self._decode(incident) for incident in self._watcher.incidents(since)]

    def expect_echo(self, sent: bytes) -> None:
        """Say what is being sent to the firmware, so that its log of it is never taken for a crash."""
        self._watcher.expect_echo(sent)

    def reset(self, while_down: Callable[[], None] = lambda: None) -> None:
        """Reset the board and wait until the firmware serves again."""
        self._restart(self._reset, while_down)

    def recover(self) -> None:
        """Bring the board back after a crash or a hang."""
        self._watcher.settle(self._answers)
        with contextlib.suppress(BenchError, DeviceError):
            if self._await_own_reboot():
                self._await_service(self.console.mark())
                return
        with contextlib.suppress(BenchError, DeviceError):
            self.reset()
            return
        if not self.feed.count and self._answers():  # a silent console cannot show that it came back
            return
        try:
            self._restart(self._backend.reopen if self._backend.can_reset else self._reset)
        except (BenchError, DeviceError) as error:
            problem = error.problem if isinstance(error, BenchError) else str(error)
            raise BenchError(
                f"The board did not come back, even after a reset and a new connection. {problem}",
                self._backend.stuck_advice,
            ) from None

    def close(self) -> None:
        self._resources.close()

    def _answers(self) -> bool:
        return self._has_address() and self._probe(self.network)

    def _has_address(self) -> bool:
        options = self._options
        return bool(
            self.network.host or options.attach_only or options.probe_finds_address or not self._networked
        )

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

    def _reset(self, while_down: Callable[[], None]) -> None:
        if not self._options.reset_command:
            self._backend.reset(while_down)
            return
        run_command(self._options.reset_command, "Check --mcp-reset-command by running it yourself.")
        while_down()
        # A smart plug acts a moment after it has answered, and the old boot must not pass for the new one.
        deadline = time.monotonic() + _SWITCH_SECONDS
        while not self.has_console and time.monotonic() < deadline and self._answers():
            time.sleep(4 * _POLL_SECONDS)

    def _restart(
        self, reset: Callable[[Callable[[], None]], None], while_down: Callable[[], None] = lambda: None
    ) -> None:
        self._watcher.settle(self._answers)
        self._await_own_reboot()  # or that boot would pass for the requested one
        since = boots = 0
        unaffected = False

        def begin() -> None:
            nonlocal since, boots
            with self.feed.changed:
                since, boots = self.feed.count, self._watcher.boots
                self._watcher.reset_requested = True
                self._startup.begin()

        def stopped() -> None:
            nonlocal unaffected
            if self._backend.resets_unseen:
                self._watcher.stopped()
                begin()  # what it printed as it ended is no part of the coming boot
            elif self.has_console and not (boots or self._watcher.boots or self._options.reset_command):
                unaffected = self._answers()
            while_down()

        begin()
        try:
            reset(stopped)
            if self.has_console and not self._backend.resets_unseen:
                self._await_boot(boots, unaffected)
            self._await_service(since)
        finally:
            self._watcher.reset_requested = False

    def _await_boot(self, boots: int, unaffected: bool) -> None:
        patience = (
            self._options.boot_timeout if self._options.reset_command and boots else _SIGN_OF_LIFE_SECONDS
        )
        with self.feed.changed:
            booted = self.feed.changed.wait_for(
                lambda: self._watcher.boots > boots, min(self._options.boot_timeout, patience)
            )
        # A board that has never shown a boot may just be built to be silent.
        if not booted and (boots or (unaffected and self._answers())):
            wiring = (
                "--mcp-reset-command works"
                if self._options.reset_command
                else "the port's RTS line reaches EN"
            )
            raise BenchError(
                "The board showed no boot after a reset.",
                f"Check that {wiring}, and that the console is on this port.",
            )

    def _await_service(self, since: int) -> None:
        started = time.monotonic()
        while True:
            self._raise_boot_error(since)
            waited, boots = time.monotonic() - started, self._watcher.boots
            if self._worth_probing(waited) and self._probe(self.network):
                break
            timeout = self._options.boot_timeout
            is_up = self._options.attach_only and not self._options.dials
            if is_up and not (boots or self._startup.announces or self._has_served):
                timeout = min(timeout, _SIGN_OF_LIFE_SECONDS)
            if waited > timeout:
                tail, addressed = self.feed.tail(since), self._startup.addressed_at is not None
                raise timeout_error(
                    self._options, self.network, self.info.kind, timeout, tail, addressed=addressed
                )
            time.sleep(_POLL_SECONDS if self._startup.addressed_at else _POLL_SECONDS / 5)
        self._backend.settle()  # or the lines of this boot could come later, and pass for a restart
        self._raise_boot_error(since)
        with self.feed.changed:
            for restart in self._watcher.incidents(since):
                if restart.is_restart:
                    self._watcher.forget(restart)
            self._served_boot, self._has_served = self._watcher.boots, True
            self._startup.booting = False
            self._watcher.serving()

    def _worth_probing(self, waited: float) -> bool:
        startup = self._startup
        if startup.ready or (self._options.attach_only and not (startup.announces and self._watcher.boots)):
            return True
        if (self._backend.up_at_once or not self._networked) and not startup.announces:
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
                raise BenchError(problem + self.feed.tail(since), BENCH_ADVICE[incident.kind])
        faults = [incident for incident in incidents if not incident.bench_fault]
        if crash := next((fault for fault in faults if not fault.is_restart), None):
            if crash.kind == "exit":
                raise BenchError(
                    f"The command ended before it served.{self.feed.tail(since)}",
                    "Run it yourself to see why. It has to stay in the foreground.",
                )
            if not self._backend.resets_unseen:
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
                "Press its RESET (EN) button, or unplug it for a moment, without holding BOOT. "
                "If it comes back in download mode, something holds the boot pin low.",
            )
