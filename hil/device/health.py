"""The states of a device: alive, restarted, hung or lost."""

from dataclasses import dataclass, field
from typing import Literal

from hil.bench import Crash
from hil.errors import CheckPrevented

CONSOLE_LAG_S = 2.0
CRASH = "robustness.no-crash"
HANG = "robustness.no-hang"


@dataclass(frozen=True)
class Health:
    """A crash counts as "restarted" even if the firmware halts or carries on. "lost" is the bench's fault."""

    state: Literal["alive", "restarted", "hung", "lost"] = "alive"
    finding: str = ""
    backtrace: list[str] = field(default_factory=list)
    crash: Crash | None = None  # if the console showed it
    is_down: bool = False  # it did not answer at the last try
    by_sign: bool = False  # a lost session or a counter shows the restart, and not only connections
    answers_probes: bool = False  # it hangs in part, so a probe does not show whether it is back

    @property
    def broke(self) -> str | None:
        return {"restarted": CRASH, "hung": HANG}.get(self.state)


class DeviceGone(CheckPrevented):
    """The firmware is down for good, and we have no way to reset it."""
