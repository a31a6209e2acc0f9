"""Holding outcomes against the known failures of a profile."""

import re
from collections.abc import Iterable

from hil.config.profile import KnownFailure
from hil.report.results import Outcome

# Addresses, hashes, session and task ids: what differs between two sightings of one defect.
_VOLATILE = re.compile(r"0x[0-9a-f]+|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{24,}\b", re.I)


def symptom(finding: str) -> str:
    return _VOLATILE.sub("*", finding)


def applies(known: KnownFailure, outcome: Outcome) -> bool:
    """Whether the entry is meant for the transport and revision that the outcome came from."""
    on_transport = not known.transports or outcome.transport in known.transports
    return on_transport and (not known.revisions or outcome.revision in known.revisions)


def apply_known(outcome: Outcome, known_failures: Iterable[KnownFailure]) -> None:
    entries = [
        known
        for known in known_failures
        if (known.requirement, known.case) == (outcome.requirement, outcome.case) and applies(known, outcome)
    ]
    if not entries:
        return
    if outcome.status == "passed" and not all(known.intermittent for known in entries):
        mark_stale(outcome)
    elif outcome.status in ("failed", "warning"):
        new = [
            text for text in outcome.findings if not any(_covers(known, outcome, text) for known in entries)
        ]
        if new:
            outcome.findings = new
            outcome.reason = "The profile lists this case as known, but with other symptoms."
        else:
            outcome.status, outcome.reason = "known", entries[0].reason


def mark_stale(outcome: Outcome) -> None:
    outcome.status, outcome.stale = "failed", True
    outcome.findings = [f"The profile lists the case {outcome.case!r} as a known failure, but it passed."]
    outcome.reason = "Remove it from known_failures, or give it intermittent = true."


def _covers(known: KnownFailure, outcome: Outcome, finding: str) -> bool:
    if not known.symptoms:
        return outcome.broke == outcome.requirement  # a crash is excused only by name
    return any(symptom(listed) in symptom(finding) for listed in known.symptoms)
