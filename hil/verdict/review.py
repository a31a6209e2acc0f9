"""What a whole run says of each known failure: whether it is still there, fixed, or fixed in part."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hil.config.profile import KnownFailure
from hil.report.results import Outcome, Tested
from hil.verdict.known_failures import applies, covers, is_fatal, is_listed
from hil.verdict.renames import naming, with_new_names
from hil.verdict.sightings import Sighting, sightings

# These are judged from the list of tools, so it does not matter which tools may be called.
_NEEDS_NO_CALL = re.compile(
    r"compat\.(?!result-size)|tools\.(name-|\w+put-schema|required-declared|unique-names)"
)


@dataclass
class Review:
    """What a whole run says about one entry."""

    known: KnownFailure
    seen: list[Sighting]
    ran: set[str]  # the checks that provoke it and came to a verdict
    untested: set[str]  # its subjects and symptoms that name a tool which the run was not allowed to call
    lacks_ping: bool

    @property
    def all_ran(self) -> bool:
        checks = set(self.known.checks) - {"*"}
        return bool(checks) and self.ran >= checks

    @property
    def is_fixed(self) -> bool:
        return self.all_ran and not (self.seen or self.untested or self.known.intermittent)

    def gone(self) -> dict[str, list[str]]:
        """For an entry that is fixed in part, the values of each key that no longer show."""
        if self.known.intermittent or not self.known.cause or not self.ran or self.is_fixed:
            return {}
        by_checks = [seen.check for seen in self.seen if seen.check]
        by_rules = any(seen.outcome.rule and not (seen.is_fuzzed or seen.is_fatal) for seen in self.seen)
        if self.seen and not (by_checks or by_rules):
            return {}
        if not self.all_ran:  # such as after a rerun line, which runs one of its checks
            passed = self.ran - {seen.outcome.case for seen in self.seen}
            return {"seen_in": sorted(passed)} if passed and not (by_rules or self.untested) else {}
        shown = {
            "subjects": [seen.subject for seen in self.seen] + ["ping"] * self.lacks_ping,
            "symptoms": [seen.symptom for seen in self.seen],
            "seen_in": list(self.known.seen_in) if by_rules else by_checks,
        }
        gone = {
            key: [
                each
                for each in getattr(self.known, key)
                if each not in self.untested and not any(text and is_listed(text, [each]) for text in texts)
            ]
            for key, texts in shown.items()
            if not self.untested or self.untested.intersection(getattr(self.known, key))
        }
        return {key: values for key, values in gone.items() if values}


def review(
    known_failures: Iterable[KnownFailure], outcomes: Sequence[Outcome], devices: Sequence[Tested]
) -> list[Review]:
    everything = list(_all_sightings(outcomes))
    renamed = {old: new for device in devices for old, new in device.renamed_tools.items()}
    arguments = {tool: names for device in devices for tool, names in device.renamed_arguments.items()}
    tools = [tool for device in devices for tool in (*device.untested_tools, *device.withdrawn_tools)]
    no_ping, reviews = lacks_ping(outcomes), []
    for known in with_new_names(known_failures, renamed, arguments):
        seen = [each for each in everything if covers(known, each)]
        ran = {outcome.case for outcome in outcomes if _would_have_shown(outcome, known)}
        ran |= {each.shown_by for each in seen}
        texts = (*known.subjects, *known.symptoms) if tools and not _NEEDS_NO_CALL.match(known.name) else ()
        reviews.append(Review(known, seen, ran, set(filter(naming(tools).search, texts)), no_ping))
    return reviews


def lacks_ping(outcomes: Iterable[Outcome]) -> bool:
    return any(outcome.broke == "ping.empty-result" for outcome in outcomes)


def came_to_its_end(check: Outcome) -> bool:
    return check.status == "passed" or (
        check.broke is not None and check.broke == check.requirement and not check.blocked_by
    )


def _would_have_shown(outcome: Outcome, known: KnownFailure) -> bool:
    """A check that crashes, or fails in a new way, may not have come as far as the known failure."""
    if outcome.rule or outcome.case not in known.checks or not applies(known, outcome):
        return False
    # The fuzzer generates nothing in a replay, and spares a device that it cannot reset.
    left_out = outcome.data.get("left_out")
    if left_out == "generated inputs" or (left_out == "fatal inputs" and is_fatal(known)):
        return False
    if known.cause is None:
        return outcome.status == "passed" and bool(known.seen_in or outcome.requirement == known.requirement)
    return outcome.status != "failed" and came_to_its_end(outcome)


def _all_sightings(outcomes: Iterable[Outcome]) -> Iterator[Sighting]:
    """Known ones too."""
    for outcome in outcomes:
        if outcome.status in ("failed", "warning", "known") and not outcome.stale:
            yield from sightings(outcome)
            yield from sightings(outcome, outcome.excused)
