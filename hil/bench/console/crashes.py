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

from hil.bench.console import patterns
from hil.bench.console.console import ConsoleFeed, decode_line

QUIET_SECONDS = 1.0
MAX_DUMP_SECONDS = 10.0
_MAX_DUMP_LINES = 200
_ECHO_SECONDS = 5.0

_ZEPHYR_REGISTER_LINES = 30
_SLOW_LOG_CHARS = 16_000
_CHARS_A_SECOND = 11_520  # at 115200 baud
_BOOT_MS = 5_000

# The kinds that are not the firmware's fault, and what to do about each.
BENCH_ADVICE = {
    "brownout": "Use a shorter USB cable or a powered hub.",
    "wifi-lost": "Check the access point, and the board's distance from it.",
    "unplugged": "Check that the board, or the program that stands in for it, is still there.",
    "bad-flash": "Its flash is empty or holds no image that it can start. Flash it with --erase-all and "
    "without --skip-autoflash, and check the build's flash mode and size.",
    "safe-mode": "ESPHome starts no components after many resets in a row. "
    "Set safe_mode: {disabled: true} in the build that you test.",
}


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
        return self.kind in BENCH_ADVICE

    @property
    def survivable(self) -> bool:
        return self.credible and (self.kind == "heap-corruption" or "task_wdt:" in self.cause)

    @property
    def is_restart(self) -> bool:
        return self.kind == "reset" or bool(patterns.RESET.match(self.cause))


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
        self._stage = len(patterns.BOOT_STAGES)
        self._uptime = 0
        self._banner_line = -10
        self._clock_went_back: tuple[int, str] | None = None
        self._unexplained: Incident | None = None  # the restart that began this boot
        self._reported = "", 0
        self._log_tag, self._log_chars = "", 0  # of the latest log message
        self._recent: deque[str] = deque(maxlen=_ZEPHYR_REGISTER_LINES)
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
            self._suspect, self._stage, self._uptime = None, len(patterns.BOOT_STAGES), 0
            self.rebooting = self._down = False

    def serving(self) -> None:
        """The firmware answers again, even if its boot showed nothing. What goes wrong from here is new."""
        with self._changed:
            self.reset_requested = self.rebooting = self._down = False

    def expect_echo(self, sent: bytes) -> None:
        """For a few seconds, take lines of this text for echoes, even if they copy a whole crash."""
        if b"\n" in sent or b"\\n" in sent:
            lines = {decode_line(line) for line in re.split(rb"\n|(?:\\r)?\\n", sent)}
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
        if patterns.ROM_BANNER.search(line):
            self._banner_line = number
        if self._see_boot(number, line):
            return
        text = patterns.ZEPHYR_DUMP_PREFIX.sub("", line)
        if log := patterns.parse_log(text):
            self._see_log(number, line, log)
        self._log_chars += len(line)
        if not self._see_bench_trouble(number, line) and not self._down:
            self._see_crash(number, text)
            self._see_traceback(number, line)
            self._see_replay(line)
        self._recent.append(line[:4000])

    def _see_boot(self, number: int, line: str) -> bool:
        stage = next((n for n, shape in enumerate(patterns.BOOT_STAGES, 1) if shape.match(line)), 0)
        suspect = self._open_suspect()
        if suspect and suspect.is_restart and (stage or patterns.ROM_LOADING.match(line)):
            self._boot(suspect.line, suspect.cause, stage=1)
            suspect = None
        awaited = self.reset_requested or self._down or suspect is not None
        if line == patterns.PORT_RETURNED and awaited:  # all that some boots show
            self._boot(number, line, stage=0)
        if not stage:
            return False
        if stage == 1 and not awaited and self._stage and number - self._banner_line > 3:
            self._suspect = _restart(number, line)
        elif stage <= self._stage or self._down:
            self._boot(number, line, stage)
        else:
            self._stage = stage
        return True

    def _see_log(self, number: int, line: str, log: patterns.LogLine) -> None:
        in_dump = log.tag.startswith(("task_wdt", "esp_core_dump"))
        if not in_dump:
            self._log_tag, self._log_chars = log.tag, 0
        uptime = self._uptime if log.uptime_ms is None else log.uptime_ms
        went_back = uptime < self._uptime // 2
        # Where a boot shows in no other way, the log's clock starts again.
        restarted = went_back and uptime < _BOOT_MS < self._uptime - uptime
        if self._suspect and in_dump:
            self._suspect.credible |= "task_wdt:" in self._suspect.cause
        elif went_back and (self._open_suspect() or self.reset_requested or self._down):
            self._boot(number, line, stage=1)
        elif restarted and self._clock_went_back:
            self._boot(*self._clock_went_back, stage=1)
        elif restarted:  # one such line may be a late or repeated one
            self._clock_went_back = number, line
            return
        else:
            self._carry_on()
        self._uptime, self._clock_went_back = uptime, None

    def _see_bench_trouble(self, number: int, line: str) -> bool:
        kind = next((kind for kind, shape in patterns.BENCH_TROUBLE.items() if shape.match(line)), None)
        if line == patterns.FLASH_READ_ERROR and line in self._recent:
            kind = "bad-flash"
        # The ROM repeats itself many times a second.
        if kind and (kind == "wifi-lost" or self._reported != (kind, self.boots)):
            self._incidents.append(Incident(number, kind, line))
            self._reported = kind, self.boots
        return kind is not None

    def _see_crash(self, number: int, line: str) -> None:
        if not self._open_suspect() and (cause := patterns.CAUSE.search(line)):
            kind = str(cause.lastgroup).replace("_", "-")
            self._suspect = Incident(number, kind, line[cause.start() :], credible=cause.start() == 0)
            if "ZEPHYR" in cause[0]:  # its registers come first
                self._suspect.dump += self._recent
            if "task_wdt" in cause[0] and self._log_chars > _SLOW_LOG_CHARS:
                self._suspect.cause += self._blame_logging()
        elif patterns.DUMP.match(line):
            if self._suspect is None or self._suspect.kind == "exception":
                # Either the first line was lost, or the firmware prints a backtrace and goes on.
                self._suspect = Incident(number, "panic", line, credible=False)
            elif not patterns.DUMP.match(self._suspect.cause):
                self._suspect.credible = True
        if (suspect := self._suspect) is None:
            return
        suspect.heard = time.monotonic()
        if len(suspect.dump) < _MAX_DUMP_LINES:
            suspect.dump.append(line[:4000])
        if line.startswith(("Debug exception reason: Stack canary", ">>> ZEPHYR FATAL ERROR 2:")):
            suspect.kind = "stack-overflow"
        if patterns.DUMP_END.match(line) and (suspect.credible or patterns.DUMP.match(suspect.cause)):
            self._confirm(down=True)
            self.rebooting = line.startswith("Rebooting")

    def _blame_logging(self) -> str:
        return (
            f" (The cause is logging: {self._log_tag[:40]} had just printed {self._log_chars // 1000} KB "
            f"in one message, which takes {self._log_chars / _CHARS_A_SECOND:.1f} s at 115200 baud. "
            "Lower that tag's log level, or log less of each body.)"
        )

    def _see_traceback(self, number: int, line: str) -> None:
        """Servers print the exceptions that they catch, too. Only an uncaught one ends at the prompt."""
        suspect = self._suspect
        if line.endswith(patterns.TRACEBACK) and not self._open_suspect():
            self._suspect = Incident(number, "exception", line, credible=False, dump=[patterns.TRACEBACK])
        elif suspect and suspect.kind == "exception" and patterns.REPL_BANNER.match(line):
            words = [text for text in suspect.dump[1:-1] if not text.startswith('File "')]
            if len(words) == 1:
                suspect.cause = words[0]
                self._confirm(down=True)

    def _see_replay(self, line: str) -> None:
        """If the dump was lost and only the reboot was seen, this says why it came."""
        last = self._incidents[-1] if self._incidents else None
        if last and last is self._unexplained and (replay := patterns.REPLAYED_CRASH.match(line)):
            if replay[1]:
                last.kind, last.cause, last.dump = "panic", replay[1], []
            else:
                last.dump.append(line)

    def _carry_on(self) -> None:
        if self._suspect and self._suspect.survivable:
            self._confirm(down=False)
        self._suspect = None

    def _confirm(self, *, down: bool) -> None:
        if self._suspect:
            self._incidents.append(self._suspect)
        self._suspect, self._down = None, down

    def _boot(self, number: int, line: str, stage: int) -> None:
        self._unexplained = self._clock_went_back = None
        if self._open_suspect():
            self._confirm(down=True)
        elif not (self.reset_requested or self._down):
            self._unexplained = _restart(number, line)
            self._incidents.append(self._unexplained)
        self._suspect, self._stage, self._uptime = None, stage, 0
        self.reset_requested = self.rebooting = self._down = False
        self.boots += 1


def _restart(number: int, line: str) -> Incident:
    reason = match[1] if (match := patterns.RESET.match(line)) else ""
    kind = "brownout" if "BROWN" in reason or "BOD" in reason else "watchdog" if "WDT" in reason else "reset"
    return Incident(number, kind, line)
