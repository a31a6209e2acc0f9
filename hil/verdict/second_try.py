"""With no console, only a second try shows whether a check caused the restart that it met.

Firmware that leaks, or has a fault in another task, restarts during whichever check is running.
"""

from hil.device.after_test import HealthCheck
from hil.device.device import Device
from hil.device.health import CRASH
from hil.report.results import Outcome
from hil.verdict.advice import advice_for
from hil.verdict.sightings import NOT_REPRODUCED, sightings


class SecondTry:
    """Follows the tries of one check."""

    def __init__(self, device: Device) -> None:
        self._confirmed = device.requests.prompt_crashes
        self._first: Outcome | None = None

    def is_due(self, outcome: Outcome, after: HealthCheck) -> bool:
        """Call it after each try."""
        is_unexplained = after.health.crash is None and after.culprit is None
        if not (outcome.status == "failed" and outcome.broke == CRASH and is_unexplained):
            return False
        seen = next(sightings(outcome))
        if self._first is not None:
            self._confirmed.add(seen.cause + seen.trigger)
            return False
        advice = advice_for(seen.cause)
        is_chancy = advice is not None and (advice.intermittent or advice.damages_memory)
        if is_chancy or not self._confirmed.isdisjoint((seen.cause + seen.trigger, *seen.wider)):
            return False
        self._first = outcome
        return True

    def settle(self, last: Outcome, breaches: list[Outcome]) -> list[Outcome]:
        """The first try's restart as a finding of its own, unless the last try met one too."""
        first = self._first
        if first is None or any(each.broke == CRASH for each in (last, *breaches)):
            return []
        reason = "The check was run again, and the device stayed up."
        return [
            first.model_copy(
                update={"requirement": CRASH, "case": NOT_REPRODUCED, "rule": True}
                | {"seen_in": first.case, "reason": reason}
            )
        ]
