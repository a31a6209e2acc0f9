"""Writes the causes of a run's failures into a profile, as known failures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from hil.config.profile import KnownFailure
from hil.config.profile_editor import ProfileEditor
from hil.report.api import API_REQUIREMENT
from hil.report.results import Results
from hil.verdict.advice import advice_for, depends_on_timing
from hil.verdict.baseline import REGRESSION
from hil.verdict.causes import Group, groups
from hil.verdict.known_failures import (
    PROVISIONAL,
    covers,
    is_catch_all,
    is_fatal,
    is_listed,
    is_provisional,
    names_a_cause,
)
from hil.verdict.review import Review, lacks_ping, review
from hil.verdict.sdks import defects_of
from hil.verdict.sightings import FUZZ_CASE, HANG, Sighting

_LISTS = ("symptoms", "subjects", "inputs", "blocks", "seen_in", "transports", "revisions")


@dataclass
class Accepted:
    """What `accept_failures` did."""

    added: int = 0
    changed: int = 0
    removed: int = 0
    refused: list[str] = field(default_factory=list)  # the titles of what no entry can name


def accept_failures(results: Results, editor: ProfileEditor, *, warnings: bool) -> Accepted:
    """One entry for each cause. The run may have been made with or without this profile."""
    done, written = Accepted(), editor.profile.known_failures
    reviews = review(written, results.outcomes, results.devices)
    stale = [index for index, each in enumerate(reviews) if each.is_fixed or is_catch_all(each.known)]
    has_checks = _has_checks(results)
    knows_checks = has_checks or any(
        _is_check(each.name) and FUZZ_CASE not in each.checks for each in written
    )
    outgrown = [index for index, each in enumerate(reviews) if has_checks and _can_be_rewritten(each)]
    reasons = {written[index].cause: written[index].reason for index in outgrown}
    stale = sorted(stale + outgrown)
    kept = {index: _narrowed(each) for index, each in enumerate(reviews) if index not in stale}
    races = list(_races(results, written))
    listed = [*(each.known for index, each in enumerate(reviews) if index not in outgrown), *races]
    blockers = {outcome.blocked_by for outcome in results.outcomes if outcome.blocked_by}
    new: dict[tuple[str, str, bool], dict[str, Any]] = {}

    for group in groups(results):
        if group.seen[0].requirement == API_REQUIREMENT:  # accepted by recording the API anew
            continue
        # Checks that wait on a warning leave the run incomplete until that is known.
        if (
            group.status == "warning"
            and not warnings
            and blockers.isdisjoint(s.requirement for s in group.seen)
        ):
            continue
        unlisted = [seen for seen in group.seen if not any(covers(known, seen) for known in listed)]
        if unlisted and not all(names_a_cause(seen) and seen.requirement != REGRESSION for seen in unlisted):
            done.refused.append(group.title)
            continue
        for entry in _entries(replace(group, seen=unlisted), blockers) if unlisted else ():
            if any(_stands_in_for_ping(seen, results) for seen in unlisted):
                entry["subjects"] = _distinct([*entry["subjects"], "ping"])
            if not knows_checks and all(seen.is_fuzzed for seen in unlisted):
                entry |= _provisional(entry, is_fatal=unlisted[0].is_fatal)
            entry["reason"] = reasons.get(entry["cause"], entry["reason"])
            key = entry["cause"], unlisted[0].trigger, entry["intermittent"]
            same = [each for each in kept.values() if (each["cause"], "", each["intermittent"]) == key]
            _merge(same[0] if same else new.setdefault(key, entry), entry)

    for index, entry in kept.items():
        before = written[index].model_dump(mode="json")
        changed = [name for name in entry if entry[name] != before[name]]
        for name in changed:
            editor.change_known_failure(index, name, entry[name])
        done.changed += bool(changed)
    editor.remove_known_failures(stale)
    additions = [*new.values(), *(race.model_dump(mode="json") for race in races)]
    for entry in additions:
        editor.add_known_failure(entry)
    done.added, done.removed = len(additions), len(stale)
    return done


def _entries(group: Group, blockers: set[str]) -> Iterator[dict[str, Any]]:
    """What only a race or the fuzzer adds to a cause stays apart, or the next run would call it fixed."""
    steady = [seen for seen in group.seen if not _is_chance(seen)]
    if not steady or group.seen[0].is_fatal:
        yield _entry(group, blockers)
        return
    yield (first := _entry(replace(group, seen=steady), blockers))
    if rest := [seen for seen in group.seen if not covers(KnownFailure(**first), seen)]:
        yield _entry(replace(group, seen=rest), blockers)


def _entry(group: Group, blockers: set[str]) -> dict[str, Any]:
    seen, advice = group.seen, advice_for(group.seen[0].cause)
    symptoms = _distinct(each.symptom for each in seen)
    if advice and advice.damages_memory and (len(symptoms) > 1 or any(each.damaged for each in seen)):
        symptoms = ["*"]  # this input only, but the backtrace is chance
    # With the fuzzer among them, the cause could be called fixed only after a run that fuzzes.
    by_checks = [each for each in seen if not each.is_fuzzed]
    is_race = _is_race(group.sdk_entry) or bool(advice and advice.intermittent)
    inputs = _distinct(each.outcome.case for each in seen if each.is_fuzzed and each.is_fatal)
    return {
        "cause": seen[0].cause,
        "reason": group.title,
        "symptoms": symptoms,
        "subjects": _distinct(each.subject for each in seen),
        "inputs": [name for name in inputs if not (advice and name in advice.inputs)],
        "blocks": sorted(blockers & {each.requirement for each in seen} - {seen[0].cause.partition("/")[0]}),
        "seen_in": _distinct(each.shown_by for each in by_checks or seen),
        "transports": _distinct(each.outcome.transport for each in seen),
        "revisions": sorted(_distinct(each.outcome.revision for each in seen)),
        "intermittent": is_race or all(map(_is_chance, seen)),
        "stays_down": not seen[0].cause.startswith(HANG) and any(each.outcome.stays_down for each in seen),
    }


def _has_checks(results: Results) -> bool:
    ran = (each for each in results.outcomes if not each.rule and each.status not in ("skipped", "not-run"))
    return any(each.requirement and _is_check(each.requirement) for each in ran)


def _is_check(requirement: str) -> bool:
    return not requirement.startswith(("fuzz.", "perf."))


def _provisional(entry: dict[str, Any], *, is_fatal: bool) -> dict[str, Any]:
    """Checks word a cause otherwise than the fuzzer does. A backtrace or tool that it named still binds."""
    wide = {} if is_fatal else {"symptoms": ["*"], "subjects": entry["subjects"] or ["*"]}
    return wide | {"seen_in": list(PROVISIONAL)}


def _can_be_rewritten(each: Review) -> bool:
    return is_provisional(each.known) and any(seen.is_fuzzed for seen in each.seen)


def _stands_in_for_ping(seen: Sighting, results: Results) -> bool:
    """Without ping, a list carries the checks' requests. Once ping is added, it shows the same defects."""
    carries = any(seen.subject == device.idle_method for device in results.devices)
    is_about_any_reply = seen.outcome.rule and seen.requirement.startswith("jsonrpc.")
    return carries and is_about_any_reply and lacks_ping(results.outcomes)


def _is_chance(seen: Sighting) -> bool:
    return seen.is_fuzzed or depends_on_timing(
        seen.requirement, seen.outcome.case if seen.outcome.rule else ""
    )


def _merge(entry: dict[str, Any], more: dict[str, Any]) -> None:
    for key in _LISTS:
        if entry[key] or key not in ("seen_in", "transports", "revisions"):  # there, empty means any
            entry[key] = [*entry[key], *(each for each in more[key] if not is_listed(each, entry[key]))]


def _narrowed(each: Review) -> dict[str, Any]:
    """Without what is fixed. An entry of format 1 gets the methods, tools and backtraces that it lacks."""
    entry = each.known.model_dump(mode="json")
    for key, gone in each.gone().items():
        entry[key] = [value for value in entry[key] if value not in gone]
    if each.known.cause is None and each.seen:
        entry["subjects"] = entry["subjects"] or _distinct(seen.subject for seen in each.seen)
        if not entry["backtraces"] and all(seen.is_fatal and not seen.damaged for seen in each.seen):
            entry["backtraces"] = _distinct(seen.symptom for seen in each.seen)
    return entry


def _races(results: Results, written: Iterable[KnownFailure]) -> Iterator[KnownFailure]:
    """The SDK's defects that depend on timing. This run may have missed them, or some of their forms."""
    causes = {known.cause for known in written if known.intermittent}
    for sdk in _distinct(device.sdk or "" for device in results.devices):
        yield from (known for known in defects_of(sdk) if _is_race(known) and known.cause not in causes)


def _is_race(known: KnownFailure | None) -> bool:
    """A crash is never accepted unseen."""
    return known is not None and known.cause is not None and known.intermittent and not is_fatal(known)


def _distinct(texts: Iterable[str]) -> list[str]:
    return [text for text in dict.fromkeys(texts) if text]
