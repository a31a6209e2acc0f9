"""How far a check goes in filling one of the device's tables."""

import time
from collections.abc import Iterator

from hil.device.context import CheckContext

QUICK_ENTRIES, QUICK_S = 130, 4.0  # just past a table of 128
NIGHTLY_ENTRIES, NIGHTLY_S = 1030, 60.0


def fill_seconds(context: CheckContext) -> float:
    return NIGHTLY_S if context.settings.nightly else QUICK_S


def most_entries(context: CheckContext) -> int:
    return NIGHTLY_ENTRIES if context.settings.nightly else QUICK_ENTRIES


def entries(context: CheckContext) -> Iterator[int]:
    """Counts until there are enough, or the time is up."""
    deadline = time.monotonic() + fill_seconds(context)
    for number in range(most_entries(context)):
        if time.monotonic() > deadline:
            return
        yield number
