"""Filling one of the device's tables, and how far a check goes in that."""

import contextlib
import time
from collections.abc import Callable, Iterator

from hil.client.reply import Sent
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import Violation
from hil.transports.http.exchange import HttpExchange
from hil.transports.streamable_http import StreamableHttp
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


def send_together(mcp: ClientSession, sending: Iterator[Sent], is_taken: Callable[[Sent], bool]) -> None:
    """Draws on `sending` for several requests at a time, until one is not taken. `is_taken` waits for each.

    The overlap may be why, so nothing is judged here: go on with the rest of `sending` one at a time.
    """
    if not (isinstance(mcp.transport, StreamableHttp) and mcp.transport.client.free_sockets > 1):
        return
    outcomes = [True]

    def exchanges() -> Iterator[HttpExchange]:
        while all(outcomes) and (sent := next(sending, None)):
            assert isinstance(sent.delivery, HttpExchange)
            yield sent.delivery

    with mcp.transcript.only():
        for exchange in mcp.transport.client.overlap(exchanges()):
            outcomes.append(False)
            with contextlib.suppress(Violation):
                outcomes[-1] = is_taken(mcp.sent_as(exchange))
