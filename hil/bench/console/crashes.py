"""Finds crashes and reboots in console lines.

Firmware that logs request bodies prints whatever it was sent, so a phrase alone proves nothing.
A phrase opens a suspicion. The end of a dump or a reboot confirms it; an ordinary log line clears
it, because nothing else runs during a panic.
"""

import re
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from hil.bench.console.console import ConsoleFeed, printable

QUIET_SECONDS = 1.0
MAX_DUMP_SECONDS = 10.0
_MAX_DUMP_LINES = 200
_ECHO_SECONDS = 5.0

_STAMP = r"[EWIDV] \(([\d:. -]+)\) "
_LOG = re.compile(_STAMP + r"([^:]*):")
_GURU = r"Guru Meditation Error: Core +\d+ panic'ed \("
_CAUSES = {
    "watchdog": _GURU + rf"Interrupt wdt|(?:{_STAMP})?task_wdt: Task watchdog got triggered",
    "stack-overflow": _GURU + r"Stack protection|\*\*\*ERROR\*\*\* A stack overflow in task "
    r"|Stack smashing protect failure!",
    "panic": _GURU,
    "abort": r"abort\(\) was called at PC 0x|ESP_ERROR_CHECK failed: ",
    "assert": r"assert failed: ",
    "heap-corruption": r"CORRUPT HEAP: ",
    "brownout": rf"(?:E BOD: |{_STAMP}BOD: )?Brownout detector was triggered",
}
_CAUSE = re.compile("|".join(f"(?P<{kind.replace('-', '_')}>{shape})" for kind, shape in _CAUSES.items()))
_DUMP = re.compile(r"Core +\d+ register dump:|Backtrace: ?0x|Stack memory:")
_DUMP_END = re.compile(r"(Rebooting(?: in \d+ seconds)?\.\.\.|CPU halted\.|Entering gdb stub now\.)$")
_ROM_BANNER = re.compile(r"ESP-ROM:esp|ets [A-Z][a-z]{2} +\d+ \d{4}")
_ROM_LOADING = re.compile(r"load:0x|entry 0x|SPIWP:|configsip:|waiting for download")
_RESET = re.compile(r"rst:0x[0-9a-f]+ \((\w+)\),boot:0x")
# Native USB and odd crystals lose the ROM's lines, so later signs of a boot count too.
_BOOT_STAGES = (
    _RESET,
    re.compile(_STAMP + r"boot: ESP-IDF .*2nd stage bootloader"),
    re.compile(_STAMP + r"(?:app_init|cpu_start): ELF file SHA256:"),
    re.compile(_STAMP + r"main_task: Calling app_main\(\)"),
)
# The driver gives the code 0 when the firmware itself leaves the network, as it does before a restart.
_WIFI_LOST = re.compile(
    rf"@hil wifi-lost reason=\d+$|{_STAMP}wifi: ?state: run -> (?:init|auth) \((?:0x)?[1-9a-f][0-9a-f]*\)$"
)
_BENCH_KINDS = {"brownout", "wifi-lost", "unplugged"}


@dataclass(frozen=True)
class Crash:
    """One crash, reboot or loss of the board. `cause` is its first console line."""

    kind: str
    cause: str
    backtrace: list[str] = field(default_factory=list)
    bench_fault: bool = False

    def __str__(self) -> str:
        return "\n  ".join([f"{self.kind}: {self.cause}", *self.backtrace])


@dataclass
class Incident:
    """A crash as the console showed it, before its addresses are decoded."""

    line: int
    kind: str
    cause: str
    credible: bool = True  # False for a phrase in the middle of a line, until a dump follows
    dump: list[str] = field(default_factory=list)
    heard: float = field(default_factory=time.monotonic)

    @property
    def bench_fault(self) -> bool:
        return self.kind in _BENCH_KINDS

    @property
    def survivable(self) -> bool:
        return self.credible and (self.kind == "heap-corruption" or "task_wdt:" in self.cause)

    @property
    def is_restart(self) -> bool:
        return self.kind == "reset" or bool(_RESET.match(self.cause))


class CrashWatcher:
    """Follows one console. Its state is guarded by the feed's condition."""

    def __init__(self, feed: ConsoleFeed) -> None:
        self.boots = 0
        self.reset_requested = False
        self.rebooting = False  # a dump has ended with the promise of a reboot
        self._changed = feed.changed
        self._feed = feed
        self._incidents: deque[Incident] = deque(maxlen=100)
        self._suspect: Incident | None = None
        self._down = False  # the coming boot belongs to a crash that is already counted
        self._stage = len(_BOOT_STAGES)
        self._uptime = 0
        self._banner_line = -10
        self._echoes: deque[tuple[float, set[str]]] = deque(maxlen=32)
        feed.watch(self._see)

    def incidents(self, since: int) -> list[Incident]:
        with self._changed:
            return [incident for incident in self._incidents if incident.line >= since]

    def forget(self, incident: Incident) -> None:
        with self._changed:
            self._incidents.remove(incident)

    def report(self, kind: str, cause: str) -> None:
        """Record trouble that the board cannot print. It gets a console line, so marks can place it."""
        with self._changed:
            self._feed.feed(f"\n[bench] {cause}\n".encode())
            self._incidents.append(Incident(self._feed.count - 1, kind, cause))

    def stopped(self) -> None:
        """The program that is the device has ended. Its next start may print nothing that marks a boot."""
        with self._changed:
            if self._open_suspect():
                self._confirm(down=False)
            self._suspect, self._stage, self._uptime = None, len(_BOOT_STAGES), 0
            self.rebooting = self._down = False

    def expect_echo(self, sent: bytes) -> None:
        """For a few seconds, take lines of this text for echoes, even if they copy a whole crash."""
        if b"\n" in sent or b"\\n" in sent:
            lines = {printable(line) for line in re.split(rb"\n|(?:\\r)?\\n", sent)}
            with self._changed:
                self._echoes.append((time.monotonic() + _ECHO_SECONDS, lines))

    def is_echo(self, line: str) -> bool:
        return any(line in lines and time.monotonic() < until for until, lines in self._echoes)

    def await_incident(self, since: int, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._open_suspect() or self.incidents(since), timeout)

    def settle(self, alive: Callable[[], bool]) -> None:
        """Wait for the end of a started dump. If none comes, whether the device answers decides."""
        deadline = time.monotonic() + MAX_DUMP_SECONDS
        with self._changed:
            while suspect := self._open_suspect():
                remaining = min(suspect.heard + QUIET_SECONDS, deadline) - time.monotonic()
                if remaining <= 0:
                    break
                self._changed.wait(remaining)
        if suspect is None:
            return
        answers = not suspect.is_restart and alive()
        with self._changed:
            if self._suspect is not suspect:
                return
            if suspect.is_restart:
                self._boot(suspect.line, suspect.cause, stage=1)
            elif answers:
                self._carry_on()
            else:
                self._confirm(down=True)

    def _open_suspect(self) -> Incident | None:
        return self._suspect if self._suspect and self._suspect.credible else None

    def _see(self, number: int, line: str) -> None:
        if not line or self.is_echo(line):
            return
        if _ROM_BANNER.search(line):
            self._banner_line = number
        if self._see_boot(number, line):
            return
        if log := _LOG.match(line):
            self._see_log(number, line, stamp=log[1], tag=log[2])
        if _WIFI_LOST.match(line):
            self._incidents.append(Incident(number, "wifi-lost", line))
        elif not self._down:
            self._see_crash(number, line)

    def _see_boot(self, number: int, line: str) -> bool:
        stage = next((n for n, shape in enumerate(_BOOT_STAGES, 1) if shape.match(line)), 0)
        suspect = self._open_suspect()
        if suspect and suspect.is_restart and (stage or _ROM_LOADING.match(line)):
            self._boot(suspect.line, suspect.cause, stage=1)
            suspect = None
        if not stage:
            return False
        awaited = self.reset_requested or self._down or suspect is not None
        if stage == 1 and not awaited and number - self._banner_line > 3:
            self._suspect = _restart(number, line)
        elif stage <= self._stage or self._down:
            self._boot(number, line, stage)
        else:
            self._stage = stage
        return True

    def _see_log(self, number: int, line: str, stamp: str, tag: str) -> None:
        uptime = int(stamp) if stamp.isdecimal() and len(stamp) < 12 else self._uptime
        if self._suspect and not tag.startswith(("task_wdt", "esp_core_dump")):
            if self._suspect.credible and uptime < self._uptime // 2:
                self._boot(number, line, stage=1)
            else:
                self._carry_on()
        self._uptime = uptime

    def _see_crash(self, number: int, line: str) -> None:
        if not self._open_suspect() and (cause := _CAUSE.search(line)):
            kind = str(cause.lastgroup).replace("_", "-")
            self._suspect = Incident(number, kind, line[cause.start() :], credible=cause.start() == 0)
        elif _DUMP.match(line):
            if self._suspect is None:
                # Either the first line was lost, or the firmware prints a backtrace and goes on.
                self._suspect = Incident(number, "panic", line, credible=False)
            elif not _DUMP.match(self._suspect.cause):
                self._suspect.credible = True
        if (suspect := self._suspect) is None:
            return
        suspect.heard = time.monotonic()
        if len(suspect.dump) < _MAX_DUMP_LINES:
            suspect.dump.append(line[:4000])
        if line.startswith("Debug exception reason: Stack canary"):
            suspect.kind = "stack-overflow"
        if _DUMP_END.match(line) and (suspect.credible or _DUMP.match(suspect.cause)):
            self._confirm(down=True)
            self.rebooting = line.startswith("Rebooting")

    def _carry_on(self) -> None:
        if self._suspect and self._suspect.survivable:
            self._confirm(down=False)
        self._suspect = None

    def _confirm(self, *, down: bool) -> None:
        if self._suspect:
            self._incidents.append(self._suspect)
        self._suspect, self._down = None, down

    def _boot(self, number: int, line: str, stage: int) -> None:
        if self._open_suspect():
            self._confirm(down=True)
        elif not (self.reset_requested or self._down):
            self._incidents.append(_restart(number, line))
        self._suspect, self._stage, self._uptime = None, stage, 0
        self.reset_requested = self.rebooting = self._down = False
        self.boots += 1


def _restart(number: int, line: str) -> Incident:
    reason = match[1] if (match := _RESET.match(line)) else ""
    kind = "brownout" if "BROWN" in reason or "BOD" in reason else "watchdog" if "WDT" in reason else "reset"
    return Incident(number, kind, line)
