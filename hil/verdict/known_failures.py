"""Holding outcomes against the known failures of a profile."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from hil.config.profile import KnownFailure
from hil.report.results import Outcome
from hil.verdict.advice import advice_for, recognise
from hil.verdict.sightings import CRASH, FUZZ_CASE, HANG, Sighting, sightings, split_label, stable

PROVISIONAL = (FUZZ_CASE, "*")  # as `seen_in`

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


def ends_the_run(known: KnownFailure) -> bool:
    """On a device that cannot be reset."""
    return known.stays_down or known.name.startswith(HANG)


def is_provisional(known: KnownFailure) -> bool:
    """Whether only the fuzzer had run, so that the entry cannot say how checks show its cause."""
    return known.seen_in == PROVISIONAL


def fatal_in(known_failures: Iterable[KnownFailure], check: Outcome) -> KnownFailure | None:
    """The entry that says that this check, which has not run yet, crashes or hangs the device."""
    listed = (known for known in known_failures if is_fatal(known) and applies(known, check))
    return next((known for known in listed if _provokes(check.case, known)), None)


def _provokes(case: str, known: KnownFailure) -> bool:
    """If the fuzzer hung the device first, the entry lacks the check that sends the same kind of input."""
    advice, _ = recognise(HANG, "", case, "", "") or (None, None)
    sends_the_same = advice is not None and advice.id == known.cause and bool(advice.inputs)
    return sends_the_same or (case in known.checks and case != FUZZ_CASE)


def fatal_inputs(known_failures: Iterable[KnownFailure], check: Outcome) -> list[str]:
    """The fuzzer's names for the inputs that are known to crash or hang the device."""
    listed = [known for known in known_failures if is_fatal(known) and applies(known, check)]
    own = [
        name for known in listed for name in (known.case if known.name.startswith("fuzz.") else known.inputs)
    ]
    usual = [name for known in listed if (advice := advice_for(known.name)) for name in advice.inputs]
    # Such a run ended early, so other input may do the same to this tool or method.
    subjects = [split_label(name)[0] for known in listed if ends_the_run(known) for name in known.inputs]
    return list(dict.fromkeys(filter(None, own + usual + subjects)))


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
        (_is_same_cause(known.cause, seen) or (is_provisional(known) and seen.cause == _by_subject(known)))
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


def _is_same_cause(cause: str, seen: Sighting) -> bool:
    """The fuzzer does not always shrink an input as far, which leaves more or fewer oddities in its name."""
    if is_listed(seen.cause, [cause]) or cause in seen.wider:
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


def _by_subject(known: KnownFailure) -> str:
    """With no backtrace, the fuzzer names a crash by its input, and a check only by its tool or method."""
    requirement, _, label = known.name.partition("/")
    return f"{requirement}/on {split_label(label)[0]}"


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
