"""In a long run, the time left follows the percentage that ends each line of dots."""

import time

import pytest

_LONG_S = 10.0
_UNTIMED = ("perf", "fuzz")  # few tests, and long ones. The fuzzer tells its own time.


class TimeLeft:
    """Estimates from the pace so far. It adds no line to the output."""

    def __init__(self, terminal: pytest.TerminalReporter, items: list[pytest.Item]) -> None:
        self._terminal = terminal
        self._timed: set[str] = set()
        self._untimed: dict[str, str] = {}
        self._done, self._seconds = 0, 0.0
        self._last_end: float | None = None
        self._is_long = False
        for item in items:
            if suite := next((name for name in _UNTIMED if item.get_closest_marker(name)), None):
                self._untimed[item.nodeid] = suite
            else:
                self._timed.add(item.nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        # The first test is left out, as it waits for the build and the boot.
        if self._last_end is not None and nodeid in self._timed:
            self._done, self._seconds = self._done + 1, self._seconds + time.monotonic() - self._last_end
        self._last_end = time.monotonic()
        self._timed.discard(nodeid)
        self._untimed.pop(nodeid, None)
        if self._seconds > _LONG_S and not self._is_long:
            self._is_long, percentage = True, self._terminal._get_progress_information_message
            # pytest has no hook for what ends a line.
            vars(self._terminal)["_get_progress_information_message"] = lambda: percentage() + self.text()
            self._terminal._screen_width -= len(self.text())

    def text(self) -> str:
        if not self._timed:
            return ""
        left = self._seconds / self._done * len(self._timed)
        later = " and ".join(dict.fromkeys(self._untimed.values()))
        amount = f"{left:3.0f} s" if left < 1000 else f"{left / 60:.0f} min"
        return f" {amount} left" + (f", then {later}" if later else "")
