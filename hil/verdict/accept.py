"""Writes the failures of a run into a profile, as known failures."""

from pathlib import Path
from typing import Any

import tomlkit

from hil.config.files import read_text
from hil.config.profile import FORMAT, KnownFailure, Profile, load_profile
from hil.report.results import Outcome, Results, write_atomically
from hil.verdict.known_failures import applies, symptom

FUZZ_CASE = "generated_inputs"


def accept_failures(results: Results, path: Path, *, warnings: bool) -> tuple[int, int]:
    """Keeps all else in the file, comments too. Returns how many entries it added and removed."""
    exists = path.exists()
    profile = load_profile(str(path.absolute())) if exists else Profile()
    document = tomlkit.parse(read_text(path) if exists else f"format = {FORMAT}\n")
    tables = document.setdefault("known_failures", tomlkit.aot())

    stale = [outcome for outcome in results.outcomes if outcome.stale]
    removed = 0
    for index, known in reversed(list(enumerate(profile.known_failures))):
        own = [outcome for outcome in results.outcomes if _is_listed(outcome, known)]
        if own and all(outcome in stale for outcome in own):
            del tables[index]
            removed += 1

    statuses = ("failed", "warning") if warnings else ("failed",)
    groups: dict[tuple[object, ...], list[Outcome]] = {}
    for outcome in results.outcomes:
        if outcome.status in statuses and outcome.requirement and outcome.broke and not outcome.stale:
            groups.setdefault((outcome.requirement, outcome.case, outcome.transport), []).append(outcome)
    new = [
        entry for entry in map(_entry, groups.values()) if KnownFailure(**entry) not in profile.known_failures
    ]
    for entry in new:
        tables.append(entry)
    if not tables:
        del document["known_failures"]
    write_atomically(path, tomlkit.dumps(document))
    return len(new), removed


def _is_listed(outcome: Outcome, known: KnownFailure) -> bool:
    return (outcome.requirement, outcome.case) == (known.requirement, known.case) and applies(known, outcome)


def _entry(outcomes: list[Outcome]) -> dict[str, Any]:
    first = outcomes[0]
    entry = {
        "requirement": first.requirement,
        "case": first.case,
        "reason": symptom(first.findings[0]),
        "symptoms": list(dict.fromkeys(symptom(finding) for o in outcomes for finding in o.findings)),
        "revisions": sorted({outcome.revision for outcome in outcomes if outcome.revision}),
        "transports": [first.transport] if first.transport else [],
        "seen_in": first.seen_in,
        "intermittent": first.seen_in == FUZZ_CASE,  # another seed may not provoke it
    }
    if str(first.requirement).startswith("fuzz.") and first.requirement != "fuzz.invalid-refused":
        del entry["symptoms"]  # the case names the cause, and damaged memory fails in a new way each time
    return {key: value for key, value in entry.items() if value}
