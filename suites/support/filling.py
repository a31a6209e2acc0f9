"""How far a check goes in filling one of the device's tables."""

import time
from collections.abc import Iterator

from hil.device.context import CheckContext
from suites.support.durations import round_trip

QUICK_ENTRIES, QUICK_S = 130, 12.0  # just past a table of 128, up to 90 ms from the device
NIGHTLY_ENTRIES, NIGHTLY_S = 1030, 60.0
_SHORTEST_S = 4.0


def fill_seconds(context: CheckContext) -> float:
    """For a check that must know beforehand. Call it before connecting."""
    if context.settings.nightly:
        return NIGHTLY_S
    return min(max(2 * QUICK_ENTRIES * round_trip(context), _SHORTEST_S), QUICK_S)


def most_entries(context: CheckContext) -> int:
    return NIGHTLY_ENTRIES if context.settings.nightly else QUICK_ENTRIES


def entries(context: CheckContext, seconds: float | None = None) -> Iterator[int]:
    """Counts until there are enough, or the time is up."""
    deadline = time.monotonic() + (seconds or (NIGHTLY_S if context.settings.nightly else QUICK_S))
    for number in range(most_entries(context)):
        if time.monotonic() > deadline:
            return
        yield number
