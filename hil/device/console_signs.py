"""What a console shows of the device's health."""

import re
from itertools import takewhile

from hil.bench import Board, Crash
from hil.device.health import CONSOLE_LAG_S, Health
from hil.text import printable

_EXCERPT_LINES = 12
_STARVED = re.compile(r"task_wdt: +- (\S.*?)(?: \(CPU[^)]*\))?$")


class ConsoleSigns:
    """The part of a console that has not been judged yet. With no board, it shows nothing."""

    def __init__(self, board: Board | None) -> None:
        self._board = board
        self.mark = self._looked_until = board.console.mark() if board else 0  # all before it is judged
        self.repeating: set[str] = set()  # reports that the console makes whatever is sent

    @property
    def vouches(self) -> bool:
        """A console that shows no restart proves nothing until it has shown a boot."""
        return self._board is not None and self._board.boots > 0

    def health(self, wait: float = 0.0) -> Health | None:
        """None if it shows nothing wrong. `wait` gives a crash that long to start."""
        if (board := self._board) is None or not board.has_console:
            return None
        crashes = self.crashes(wait)
        if crashes and crashes[0].kind == "wifi-lost" and not _after_wifi_loss(crashes):
            board.crashes(self._looked_until, wait=CONSOLE_LAG_S)  # a crash may take the radio down first
            crashes = self.crashes()
        if not crashes:
            return None
        first = _after_wifi_loss(crashes) or crashes[0]  # whatever follows may be its consequence
        if first.bench_fault:
            return Health("lost", first.cause, crash=first)
        finding = f"{first.kind}: {first.cause}"
        if starved := dict.fromkeys(m[1] for line in self.lines() if (m := _STARVED.search(line))):
            finding += f" {', '.join(starved)}"
        return Health("restarted", finding, list(first.backtrace), first)

    def crashes(self, wait: float = 0.0) -> list[Crash]:
        if self._board is None:
            return []
        self._looked_until = self._board.console.mark()
        crashes = self._board.crashes(self.mark, wait=wait)
        return [crash for crash in crashes if without_numbers(crash.cause) not in self.repeating]

    def lines(self) -> list[str]:
        return self._board.console.lines(self.mark) if self._board else []

    def mark_judged(self) -> None:
        """A crash that starts after the last look falls to what comes next."""
        self.mark = self._looked_until

    def start_over(self) -> None:
        self.mark = self._looked_until = self._board.console.mark() if self._board else 0


def console_excerpt(health: Health, lines: list[str]) -> list[str]:
    """The last lines, or those that lead up to a crash: its dump is in the backtrace and the log."""
    if crash := health.crash:
        start = crash.cause[:80]  # the bench may have added an explanation to the line
        end = next((n + 1 for n, line in enumerate(lines) if start in line), len(lines))
        # A task watchdog goes on to name the starved tasks, and those that kept the CPU from them.
        tasks = takewhile(lambda line: "task_wdt:" in line, lines[end : end + _EXCERPT_LINES // 2])
        lines = [*lines[:end], *tasks]
    return [printable(line, 200) for line in lines[-_EXCERPT_LINES:]]


def without_numbers(line: str) -> str:
    """Time stamps and addresses differ between two reports of one crash."""
    return re.sub(r"0x[0-9a-f]+|\d+", "", line)


def _after_wifi_loss(crashes: list[Crash]) -> Crash | None:
    """The crash that follows. A plain restart does not count: firmware often answers the loss with one."""
    later = next((crash for crash in crashes if crash.kind != "wifi-lost"), None)
    return later if later and later.kind != "reset" else None
