"""Holding outcomes against the known failures of a profile."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from hil.config.profile import KnownFailure
from hil.report.results import Outcome
from hil.verdict.advice import advice_for
from hil.verdict.sightings import CRASH, FUZZ_CASE, HANG, Sighting, sightings, split_label, stable

_NO_CAUSE = re.compile(r"not reproduced$|cannot connect \(")
_FATAL = re.compile(
    r"^(panic|abort|assert|watchdog|reset|stack-overflow|heap-corruption):"
    r"|access fault|Prohibited|stopped answering"
)
# In format 1 only this check found what the rule now finds too, so its entries excuse both.
_RULES_FROM_CHECKS = {"tools.structured-conforms": "structured_content_fits_the_output_schema"}


def applies(known: KnownFailure, outcome: Outcome) -> bool:
    """Whether the entry is meant for the transport and revision that the outcome came from."""
    on_transport = not known.transports or outcome.transport in known.transports
    return on_transport and (not known.revisions or outcome.revision in known.revisions)


def is_about(known: KnownFailure, requirement: str) -> bool:
    """Whether the entry says that this requirement is broken."""
    return requirement in (known.name.partition("/")[0], *known.blocks)


def is_fatal(known: KnownFailure) -> bool:
    """Whether the entry is for a crash or a hang. An entry of format 1 shows that only in its symptoms."""
    about = known.name.partition("/")[0]
    return about in (CRASH, HANG, "fuzz.no-crash", "fuzz.no-hang") or any(map(_FATAL.search, known.symptoms))


def fatal_in(known_failures: Iterable[KnownFailure], check: Outcome) -> KnownFailure | None:
    """The entry that says that this check, which has not run yet, crashes or hangs the device."""
    listed = (known for known in known_failures if is_fatal(known) and applies(known, check))
    return next((known for known in listed if check.case in known.checks and check.case != FUZZ_CASE), None)


def fatal_inputs(known_failures: Iterable[KnownFailure], check: Outcome) -> list[str]:
    """The fuzzer's names for the inputs that are known to crash or hang the device."""
    listed = [known for known in known_failures if is_fatal(known) and applies(known, check)]
    return [
        name for known in listed for name in (known.case if known.name.startswith("fuzz.") else known.inputs)
    ]


def names_a_cause(seen: Sighting) -> bool:
    """Not so if all that is known is that the device was gone: to excuse that would excuse any crash."""
    return seen.outcome.broke is not None and not any(map(_NO_CAUSE.search, (seen.cause, seen.symptom)))


def is_catch_all(known: KnownFailure) -> bool:
    """Format 1 could hold such entries. They excuse nothing."""
    return any(map(_NO_CAUSE.search, known.case))


def covers(known: KnownFailure, seen: Sighting) -> bool:
    if not (applies(known, seen.outcome) and names_a_cause(seen)):
        return False
    if known.cause is None:
        return _covers_case(known, seen)
    return (
        _is_same_cause(known.cause, seen)
        and is_listed(seen.symptom, known.symptoms)
        and is_listed(seen.subject, known.subjects)
        and is_listed(seen.check, known.seen_in or ("*",))
    )


def is_listed(text: str, patterns: Iterable[str]) -> bool:
    """In a pattern, * stands for any text, and nothing else is special."""
    return not text or any(fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", each)) for each in patterns)


def apply_known(outcome: Outcome, known_failures: Sequence[KnownFailure]) -> None:
    """Makes the outcome known if all its findings are. Else it keeps those that are new."""
    if outcome.status not in ("failed", "warning") or not known_failures:
        return
    excuses = [
        (seen, next((known for known in known_failures if covers(known, seen)), None))
        for seen in sightings(outcome)
    ]
    new = [seen for seen, known in excuses if known is None]
    reasons = [known.reason for _, known in excuses if known]
    if reasons and not new:
        outcome.status, outcome.reason = "known", reasons[0]
    elif reasons:
        outcome.excused = [seen.finding for seen, known in excuses if known]
        outcome.findings = [seen.finding for seen in new]
        outcome.traffic = [
            line for each in dict.fromkeys(tuple(seen.exchange) for seen in new) for line in each
        ]
        outcome.reason = "The profile lists other findings of this case as known."


def all_sightings(outcomes: Iterable[Outcome]) -> Iterator[Sighting]:
    """Known ones too."""
    for outcome in outcomes:
        if outcome.status in ("failed", "warning", "known") and not outcome.stale:
            yield from sightings(outcome)
            yield from sightings(outcome, outcome.excused)


@dataclass
class Review:
    """What a whole run says about one entry."""

    known: KnownFailure
    seen: list[Sighting]
    ran: set[str]  # the checks that provoke it and came to a verdict

    @property
    def all_ran(self) -> bool:
        return bool(self.known.checks) and self.ran >= set(self.known.checks)

    @property
    def is_fixed(self) -> bool:
        return self.all_ran and not self.seen and not self.known.intermittent

    def gone(self, untested_tools: Iterable[str]) -> dict[str, list[str]]:
        """For an entry that is fixed in part, the values of each key that no longer show."""
        by_checks = [seen for seen in self.seen if seen.check]
        if self.known.intermittent or not self.known.cause or not self.ran or self.is_fixed:
            return {}
        if any(seen.outcome.rule and not seen.is_fuzzed for seen in self.seen):
            return {}  # a rule is met in more checks than are listed
        if any(
            tool in text for tool in untested_tools for text in (*self.known.subjects, *self.known.symptoms)
        ):
            return {}
        if not (self.all_ran and by_checks):  # such as after a rerun line, which runs one of its checks
            passed = self.ran - {seen.outcome.case for seen in self.seen}
            return {"seen_in": sorted(passed)} if passed and (by_checks or not self.seen) else {}
        shown = {
            "subjects": [seen.subject for seen in self.seen],
            "symptoms": [seen.symptom for seen in self.seen],
            "seen_in": [seen.check for seen in by_checks],
        }
        gone = {
            key: [
                each
                for each in getattr(self.known, key)
                if not any(t and is_listed(t, [each]) for t in texts)
            ]
            for key, texts in shown.items()
        }
        return {key: values for key, values in gone.items() if values}


def review(known_failures: Iterable[KnownFailure], outcomes: Sequence[Outcome]) -> list[Review]:
    everything = list(all_sightings(outcomes))
    reviews = []
    for known in known_failures:
        seen = [each for each in everything if covers(known, each)]
        ran = {outcome.case for outcome in outcomes if _would_have_shown(outcome, known)}
        ran |= {each.outcome.case for each in seen}
        reviews.append(Review(known, seen, ran))
    return reviews


def _would_have_shown(outcome: Outcome, known: KnownFailure) -> bool:
    """A check that crashes, or fails in a new way, may not have come as far as the known failure."""
    if outcome.rule or outcome.case not in known.checks or not applies(known, outcome):
        return False
    if known.cause is None:
        return outcome.status == "passed" and bool(known.seen_in or outcome.requirement == known.requirement)
    finished = outcome.status in ("known", "warning") and outcome.broke == outcome.requirement
    return outcome.status == "passed" or (finished and not outcome.blocked_by)


def _is_same_cause(cause: str, seen: Sighting) -> bool:
    """The fuzzer does not always shrink an input as far, which leaves more or fewer oddities in its name."""
    if is_listed(seen.cause, [cause]):
        return True
    (requirement, _, listed), (own_requirement, _, own) = cause.partition("/"), seen.cause.partition("/")
    if (
        requirement != own_requirement
        or not seen.is_fuzzed
        or cause == getattr(advice_for(cause), "id", None)
    ):
        return False
    (head, oddities), (own_head, own_oddities) = split_label(listed), split_label(own)
    alike = oddities <= own_oddities or own_oddities <= oddities
    return head == own_head and bool(oddities and own_oddities) and alike


def _covers_case(known: KnownFailure, seen: Sighting) -> bool:
    """For an entry that names a requirement and a case, as all did in format 1."""
    outcome = seen.outcome
    case = _RULES_FROM_CHECKS.get(str(outcome.requirement)) if outcome.rule else None
    if known.requirement != outcome.requirement or is_catch_all(known):
        return False
    if outcome.case not in known.case and case not in known.case:
        return False
    if not is_listed(seen.subject, known.subjects or ("*",)):
        return False
    if seen.is_fatal and not is_listed(seen.symptom, known.backtraces or ("*",)):
        return False
    if not known.symptoms:
        return outcome.broke == outcome.requirement  # a crash is excused only by name
    return any(stable(listed) in stable(seen.finding) for listed in known.symptoms)
