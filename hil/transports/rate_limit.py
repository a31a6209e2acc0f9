"""Waiting as a device's status 429 or 503 asks, within the time that a run has for that."""

import contextlib
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

QUICK_BUDGET_S = 120.0
NIGHTLY_BUDGET_S = 1800.0
RATE_LIMITED = "the device's rate limit refused a request: raise that limit for the run"
MAX_RETRIES = 3  # of one request. If waiting does not help, the limit is not one of rate.

_UNSTATED_S = 1.0


@dataclass
class RateLimit:
    """One for all endpoints of a device."""

    budget_s: float = QUICK_BUDGET_S
    waited_s: float = 0.0
    over_budget: int = 0  # requests that stayed refused, for lack of time to wait
    # Whether 503 with Retry-After is its rate limit too. A full table gets that status, and stays full.
    uses_503: bool | None = None

    def clock(self) -> float:
        """For deadlines. It stands still while we wait, as that is no delay of the device."""
        return time.monotonic() - self.waited_s

    def wait_out(self, status: int | None, retry_after: str, retries: int) -> bool:
        """Whether it has waited, so that a request with this answer is to be sent again."""
        if status != 503 or not retry_after or self.uses_503 is False:
            return status == 429 and self.wait(retry_after)
        if retries:
            self.uses_503 = False
        elif self.uses_503 or self.waited_s + _seconds(retry_after) <= self.budget_s:
            self.uses_503 = True
            return self.wait(retry_after)
        return False

    def refused(self, status: int | None) -> bool:
        return status == 429 or (status == 503 and bool(self.uses_503))

    def wait(self, retry_after: str) -> bool:
        """False, at once, if the wait that this Retry-After header asks for is over the budget."""
        seconds = _seconds(retry_after)
        if self.waited_s + seconds > self.budget_s:
            self.over_budget += 1
            return False
        time.sleep(seconds)
        self.waited_s += seconds
        return True


def _seconds(retry_after: str) -> float:
    if retry_after.isascii() and retry_after.isdecimal():
        return int(retry_after[:9]) or _UNSTATED_S  # 0 may be a fraction, rounded down
    with contextlib.suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), _UNSTATED_S)
    return _UNSTATED_S
