"""Crashes of firmware that was built for this computer: exits, signals and sanitizer reports."""

import re
import signal
from collections import deque
from collections.abc import Callable
from pathlib import PurePath

from hil.bench.console.console import ConsoleFeed
from hil.bench.console.crashes import Crash

_REPORT_SECONDS = 10.0  # a sanitizer looks up its symbols between its first line and its last
_MAX_FRAMES = 16

_REPORT = re.compile(r"(?:==\d+== ?)?(?:ERROR|WARNING): (\w+Sanitizer): (.+?)(?: on | \(pid=|: |$)")
_FRAME = re.compile(r" +#(\d+) (?:0x[0-9a-f]+ +)?(?:in )?(.+?)(?: \(BuildId: \w+\))?$")
_SUMMARY = re.compile(r"SUMMARY: \w+Sanitizer: ")
_UNDEFINED = re.compile(r"(\S{1,500}?):(\d+)(?::\d+)?: runtime error: ([^:]+)")
# What glibc, libstdc++, Rust and Python say last.
_LAST_WORDS = re.compile(
    r"Assertion .* failed|^terminate called |^\*\*\* .* \*\*\*: terminated|^(?:free|malloc|realloc)\(\): "
    r"|^double free |^thread '.*' panicked at |^[\w.]*(?:Error|Exception)(?::|$)"
)
_PYTHON_FRAME = re.compile(r'  File "(.+)", line (\d+), in (.+)')


class HostCrashWatcher:
    """Follows a program's output. Its state is guarded by the feed's condition."""

    def __init__(self, feed: ConsoleFeed, report: Callable[[Crash], None], muted: Callable[[], bool]) -> None:
        self._changed, self._report, self._muted = feed.changed, report, muted
        self._open: Crash | None = None  # a sanitizer's report that has not ended
        self._in_first_stack = False
        self._recent: deque[str] = deque(maxlen=40)
        feed.watch(self._see)

    def forget(self) -> None:
        """The program is about to be started anew."""
        with self._changed:
            self._open = None
            self._recent.clear()

    def settle(self) -> None:
        """Wait for the end of a report that has begun."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._open is None, _REPORT_SECONDS):
                self._close()

    def exited(self, code: int) -> None:
        with self._changed:
            self._close()
            last = [line for line in list(self._recent)[-3:] if _LAST_WORDS.search(line)]
            words = f" after: {last[0][:300]}" if last else "."
            calls = filter(None, map(_PYTHON_FRAME.match, reversed(self._recent))) if last else ()
            frames = [f"{call[3]} at {call[1]}:{call[2]}" for call in calls][:_MAX_FRAMES]
            if name := _signal_name(code):
                self._report(Crash("signal", f"The command was ended by {name}{words}", frames))
            else:
                self._report(Crash("exit", f"The command exited with status {code}{words}", frames))

    def _see(self, _number: int, line: str) -> None:
        if self._muted() or not line:
            return
        self._recent.append(line[:1000])
        if self._open is not None:
            self._see_report(self._open, line)
        elif found := _REPORT.match(line):
            self._open, self._in_first_stack = Crash("sanitizer", f"{found[1]}: {found[2]}"), True
        elif found := _UNDEFINED.match(line):  # after which the program usually goes on
            cause = f"UndefinedBehaviorSanitizer: {found[3]} at {PurePath(found[1]).name}:{found[2]}"
            self._report(Crash("sanitizer", cause))

    def _see_report(self, crash: Crash, line: str) -> None:
        if _SUMMARY.match(line):
            self._close()
        elif frame := _FRAME.match(line):
            self._in_first_stack &= int(frame[1]) > 0 or not crash.backtrace
            if self._in_first_stack and len(crash.backtrace) < _MAX_FRAMES:
                crash.backtrace.append(re.sub(r" (\S+:\d+)$", r" at \1", frame[2][:500]))

    def _close(self) -> None:
        crash, self._open = self._open, None
        if crash:
            self._report(crash)


def _signal_name(code: int) -> str | None:
    """A shell that wraps the program reports its signal as 128 plus the number."""
    number = -code if code < 0 else code - 128
    return next((known.name for known in signal.Signals if known == number), None)
