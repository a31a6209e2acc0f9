"""How much a campaign may spend."""

from dataclasses import dataclass

_DOUBLES_THE_TIME_S, _MOST_TIMES = 0.02, 4  # a round trip, and the time for one finding


@dataclass(frozen=True)
class Budget:
    """Saved cases, and the requests that confirm and shrink a finding, come on top of `cases`."""

    cases: int | None = None
    seconds: float | None = None
    reboots: int = 400  # crashes and resets in all
    reboots_per_finding: int = 80
    seconds_per_finding: float = 60

    def __str__(self) -> str:
        return f"{self.seconds:g} s" if self.cases is None else f"{self.cases} cases"

    def seconds_for_a_finding(self, round_trip: float) -> float:
        """Longer on a slow link, so that as much is found and it shrinks as far."""
        return self.seconds_per_finding * min(1 + round_trip / _DOUBLES_THE_TIME_S, _MOST_TIMES)

    def is_spent(self, cases: int, seconds: float) -> bool:
        return seconds >= (self.seconds or 0) if self.cases is None else cases >= self.cases


QUICK = Budget(cases=3000)
NIGHTLY = Budget(cases=30_000, reboots=2000, reboots_per_finding=200, seconds_per_finding=300)
