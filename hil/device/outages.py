"""Finds in a test's traffic the request on which the device went down.

A test goes on sending while the device restarts, so the last request that failed is seldom the one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from hil.client.transcript import Entry

_REFUSED = "(cannot connect"
_FAILED = ("(the ", "(nothing for", _REFUSED)


@dataclass(frozen=True)
class Outage:
    """Requests that failed one after the other, with nothing heard from the device in between."""

    exchange: list[Entry]  # the first failure, and what was sent straight before it
    is_evident: bool  # the device did more than drop one connection
    seconds: float  # from that failure to the last

    @property
    def began_with_a_refusal(self) -> bool:
        """The device was down before it had that request."""
        return self.exchange[-1].text.startswith(_REFUSED)


def telling_outage(entries: Iterable[Entry]) -> Outage | None:
    """The first that looks like a restart, or else the last."""
    found = list(_outages(list(entries)))
    return next((each for each in found if each.is_evident), found[-1] if found else None)


def seconds_away(entries: Iterable[Entry]) -> float:
    """For how long other requests failed after the device had dropped one. Raw bytes may hold it up."""
    return max(
        (
            each.seconds
            for each in _outages(list(entries))
            if each.is_evident and each.exchange[-1].text.startswith("(the connection")
            if len(each.exchange) > 1 and "raw bytes" not in each.exchange[0].text
        ),
        default=0.0,
    )


def _outages(entries: list[Entry]) -> Iterator[Outage]:
    failures: list[int] = []
    for at, entry in enumerate([*entries, Entry(0, "received", "")]):
        if entry.label != "sent" and entry.text.startswith(_FAILED):
            failures.append(at)
        elif failures and entry.label == "received" and not entry.text.startswith("("):
            sent = takewhile(lambda each: each.label == "sent", reversed(entries[: failures[0]]))
            exchange = entries[failures[0] - len(list(sent)) : failures[0] + 1]
            later = entries[failures[0] : failures[-1]]
            was_refused = any(entries[each].text.startswith(_REFUSED) for each in failures)
            lost_its_session = entry.text.startswith("HTTP 404")
            failed_again = any(each.label == "sent" for each in later)
            seconds = entries[failures[-1]].seconds - entries[failures[0]].seconds
            yield Outage(exchange, was_refused or lost_its_session or failed_again, seconds)
            failures = []
