"""Writes the causes of a run's failures into a profile, as known failures."""

from collections.abc import Iterable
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
    Review,
    covers,
    is_catch_all,
    is_fatal,
    is_listed,
    names_a_cause,
    review,
)
from hil.verdict.sdks import defects_of
from hil.verdict.sightings import FUZZ_CASE, Sighting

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
    done, listed = Accepted(), editor.profile.known_failures
    reviews = review(listed, results.outcomes)
    untested = [tool for device in results.devices for tool in device.untested_tools]
    stale = [index for index, each in enumerate(reviews) if each.is_fixed or is_catch_all(each.known)]
    kept = {index: _narrowed(each, untested) for index, each in enumerate(reviews) if index not in stale}
    blockers = {outcome.blocked_by for outcome in results.outcomes if outcome.blocked_by}
    lacks_ping = any(outcome.broke == "ping.empty-result" for outcome in results.outcomes)
    new: dict[tuple[str, str], dict[str, Any]] = {}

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
        elif unlisted:
            entry, trigger = _entry(replace(group, seen=unlisted), blockers), unlisted[0].trigger
            if lacks_ping and any(map(_stands_in_for_ping, unlisted)):
                entry["subjects"] = _distinct([*entry["subjects"], "ping"])
            same = [each for each in kept.values() if each["cause"] == entry["cause"] and not trigger]
            _merge(same[0] if same else new.setdefault((entry["cause"], trigger), entry), entry)

    for index, entry in kept.items():
        changed = [key for key in (*_LISTS, "backtraces") if tuple(entry[key]) != getattr(listed[index], key)]
        for key in changed:
            editor.change_known_failure(index, key, entry[key])
        done.changed += bool(changed)
    editor.remove_known_failures(stale)
    causes = {cause for cause, _ in new} | {known.cause for known in listed}
    additions = [*new.values(), *(race for race in _races(results) if race["cause"] not in causes)]
    for entry in additions:
        editor.add_known_failure(entry)
    done.added, done.removed = len(additions), len(stale)
    return done


def _entry(group: Group, blockers: set[str]) -> dict[str, Any]:
    seen, advice = group.seen, advice_for(group.seen[0].cause)
    symptoms = _distinct(each.symptom for each in seen)
    if advice and advice.damages_memory and (len(symptoms) > 1 or any(each.damaged for each in seen)):
        symptoms = ["*"]  # this input only, but the backtrace is chance
    # Many checks may meet a broken rule, and one of them is enough to tell when it is fixed.
    own = [each for each in seen if not each.is_fuzzed and (each.is_fatal or not each.outcome.rule)]
    checks = _distinct(each.outcome.case for each in own)
    checks = checks or [min((str(each.outcome.seen_in) for each in seen), key=FUZZ_CASE.__eq__)]
    is_race = _is_race(group.sdk_entry) or bool(advice and advice.intermittent)
    return {
        "cause": seen[0].cause,
        "reason": group.title,
        "symptoms": symptoms,
        "subjects": _distinct(each.subject for each in seen),
        "inputs": _distinct(each.outcome.case for each in seen if each.is_fuzzed and each.is_fatal),
        "blocks": sorted(blockers & {each.requirement for each in seen} - {seen[0].cause.partition("/")[0]}),
        "seen_in": checks,
        "transports": _distinct(each.outcome.transport for each in seen),
        "revisions": sorted(_distinct(each.outcome.revision for each in seen)),
        "intermittent": is_race or all(map(_is_chance, seen)),
    }


def _stands_in_for_ping(seen: Sighting) -> bool:
    """Without ping, a list carries the checks' requests. Once ping is added, it shows the same defects."""
    return seen.outcome.rule and seen.requirement.startswith("jsonrpc.") and seen.subject.endswith("/list")


def _is_chance(seen: Sighting) -> bool:
    return seen.is_fuzzed or depends_on_timing(
        seen.requirement, seen.outcome.case if seen.outcome.rule else ""
    )


def _merge(entry: dict[str, Any], more: dict[str, Any]) -> None:
    for key in _LISTS:
        if entry[key] or key not in ("seen_in", "transports", "revisions"):  # there, empty means any
            entry[key] = [*entry[key], *(each for each in more[key] if not is_listed(each, entry[key]))]
    if len(entry["seen_in"]) > 1:  # or the cause could be called fixed only after a run that fuzzes
        entry["seen_in"] = [case for case in entry["seen_in"] if case != FUZZ_CASE]


def _narrowed(each: Review, untested_tools: list[str]) -> dict[str, Any]:
    """Without what is fixed. An entry of format 1 gets the methods, tools and backtraces that it lacks."""
    entry = each.known.model_dump(mode="json")
    for key, gone in each.gone(untested_tools).items():
        entry[key] = [value for value in entry[key] if value not in gone]
    if each.known.cause is None and each.seen:
        entry["subjects"] = entry["subjects"] or _distinct(seen.subject for seen in each.seen)
        if not entry["backtraces"] and all(seen.is_fatal and not seen.damaged for seen in each.seen):
            entry["backtraces"] = _distinct(seen.symptom for seen in each.seen)
    return entry


def _races(results: Results) -> Iterable[dict[str, Any]]:
    """The SDK's defects that depend on timing. This run may have missed them, and the next may not."""
    for sdk in _distinct(device.sdk or "" for device in results.devices):
        for known in filter(_is_race, defects_of(sdk)):
            yield known.model_dump(mode="json")


def _is_race(known: KnownFailure | None) -> bool:
    """A crash is never accepted unseen."""
    return known is not None and known.cause is not None and known.intermittent and not is_fatal(known)


def _distinct(texts: Iterable[str]) -> list[str]:
    return [text for text in dict.fromkeys(texts) if text]
