"""Groups a run's findings by cause, worst first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hil.config.profile import KnownFailure
from hil.report.results import CAUSE_ORDER, HARMS, Cause, CauseStatus, Harm, Results
from hil.text import printable
from hil.verdict.advice import advice_for, effect_of, harm_of
from hil.verdict.known_failures import is_listed
from hil.verdict.review import Review
from hil.verdict.sdks import sdk_defect
from hil.verdict.sightings import CRASH, HANG, NOT_REPRODUCED, OWN, Sighting, last_request, sightings

_MAX_FINDINGS = 100
_MAX_TITLE = 140


@dataclass
class Group:
    """The sightings of one cause."""

    status: CauseStatus
    seen: list[Sighting]
    sdk_entry: KnownFailure | None

    @property
    def title(self) -> str:
        first = self.seen[0]
        advice = advice_for(first.cause) if first.outcome.broke else None
        if advice is None:
            is_own = first.requirement == OWN
            title = f"Your test {first.outcome.case} fails" if is_own else first.finding.removesuffix(".")
        else:
            kind = first.cause.removeprefix(advice.id).lstrip("/")
            title = advice.title.replace(
                "{kind}", _occasion(first, kind) if advice.id in (CRASH, HANG) else kind
            )
        return printable(title, _MAX_TITLE)


def groups(results: Results) -> list[Group]:
    """What is new stays apart from what is known, and the SDK's from the rest."""
    found: dict[tuple[object, ...], Group] = {}
    found_as = list(_by_status(results))
    crashes = _explaining([seen for _, seen in found_as if seen.is_fatal])
    for status, own in found_as:
        seen = _under_widest_cause(own, crashes)
        entry = sdk_defect(results.devices[seen.outcome.device].sdk if results.devices else None, seen)
        key = (seen.cause, seen.trigger, status == "known", entry is None)
        group = found.setdefault(key, Group(status, [], entry))
        group.status = min(group.status, status, key=CAUSE_ORDER.index)
        group.seen.append(seen)
    return list(found.values())


def rank(results: Results, reviews: Sequence[Review] = ()) -> list[Cause]:
    causes = [_cause(group, results) for group in groups(results)]
    for cause in causes:
        if cause.status == "failed":
            cause.reason = _listed_otherwise(cause, reviews)
    causes += _not_provoked(results, {cause.reason for cause in causes})
    shown = {cause.id for cause in causes}
    causes += filter(None, (_change(review, shown) for review in reviews))
    return sorted(causes, key=Cause.rank)


def with_causes(results: Results) -> Results:
    """For results of format 1, which have none."""
    if not results.causes:
        stale = [outcome for outcome in results.outcomes if outcome.stale]
        results.causes = rank(results)
        results.causes += [Cause(id=str(o.requirement), status="fixed", title=o.case) for o in stale]
    return results


def _by_status(results: Results) -> Iterator[tuple[CauseStatus, Sighting]]:
    for outcome in results.outcomes:
        if outcome.status in ("failed", "warning", "known") and not outcome.stale:
            yield from ((outcome.status, seen) for seen in sightings(outcome))
            yield from (("known", seen) for seen in sightings(outcome, outcome.excused))


def _explaining(crashes: list[Sighting]) -> set[tuple[str, str]]:
    """The cause and symptom of each crash that no other cause in the run explains."""
    shown = {(seen.cause, seen.symptom) for seen in crashes}
    return {
        (seen.cause, seen.symptom)
        for seen in crashes
        if not any(cause != seen.cause and _explains(seen, cause, shown) for cause in seen.wider)
    }


def _under_widest_cause(seen: Sighting, crashes: set[tuple[str, str]]) -> Sighting:
    named = [each for each in (seen.cause, *seen.wider) if each not in (CRASH, HANG)]
    cause = next((each for each in named if _explains(seen, each, crashes)), seen.cause)
    if cause == seen.cause:
        return seen
    return replace(seen, cause=cause, trigger="", wider=(seen.cause, *seen.wider), is_explained=True)


def _explains(seen: Sighting, cause: str, crashes: set[tuple[str, str]]) -> bool:
    return any(cause == name and seen.symptom in ("", symptom) for name, symptom in crashes)


def _cause(group: Group, results: Results) -> Cause:
    example = min(group.seen, key=lambda seen: (seen.is_explained, _size(seen)))
    outcome, advice = example.outcome, advice_for(example.cause) if example.outcome.broke else None
    fatal = [harm_of(seen.requirement) for seen in group.seen if seen.is_fatal]
    usual = advice.harm if advice and advice.harm else harm_of(example.cause.partition("/")[0])
    harm: Harm = min(fatal, key=HARMS.index) if fatal else usual
    commands = dict(example.exchange)
    own = {id(seen.outcome) for seen in group.seen}
    return Cause(
        id=example.cause,
        status=group.status,
        harm=harm,
        title=group.title,
        effect=advice.effect if advice else effect_of(harm) if outcome.broke else "",
        hint=advice.fix if advice else outcome.text and f"What is required: {outcome.text}",
        sdk=results.devices[outcome.device].sdk if group.sdk_entry else None,
        sdk_reason=group.sdk_entry.reason if group.sdk_entry else "",
        reason=outcome.reason if outcome.status == "known" else "",
        requirements=list(
            dict.fromkeys(seen.requirement for seen in (example, *group.seen) if seen.outcome.broke)
        ),
        findings=list(dict.fromkeys(seen.finding for seen in (example, *group.seen)))[:_MAX_FINDINGS],
        subjects=list(dict.fromkeys(seen.subject for seen in group.seen if seen.subject)),
        exchange=[line for line in example.exchange if line[0] not in ("replay", "curl")],
        backtrace=outcome.backtrace,
        console=outcome.console if example.is_fatal else [],
        rerun=commands.get("replay", outcome.rerun),
        curl=commands.get("curl", ""),
        outcomes=sorted(
            (index for index, each in enumerate(results.outcomes) if id(each) in own),
            key=lambda index: results.outcomes[index] is not outcome,
        ),
    )


def _listed_otherwise(cause: Cause, reviews: Sequence[Review]) -> str:
    """Without this, a cause that was accepted, or has just been half mended, seems to be new by mistake."""
    for each in (each for each in reviews if each.known.cause == cause.id):
        known = each.known
        is_new_subject = not all(is_listed(subject, known.subjects) for subject in cause.subjects)
        if forms := [text for text in (known.subjects if is_new_subject else known.symptoms) if text != "*"]:
            fate = "" if each.seen else ", which did not show"
            return printable(
                f"The profile has this cause only in another form{fate}: {', '.join(forms)}", 200
            )
    return ""


def _not_provoked(results: Results, seen_reasons: set[str]) -> Iterator[Cause]:
    """Known crashes that were spared a device which cannot be reset. Their reason ends with the profile's."""
    for index, outcome in enumerate(results.outcomes):
        reason = outcome.reason.partition(": ")[2]
        spared = outcome.status == "known" and outcome.broke in (CRASH, HANG) and not outcome.findings
        if spared and reason and reason not in seen_reasons:
            seen_reasons.add(reason)
            yield Cause(
                id=str(outcome.broke),
                status="known",
                harm=harm_of(str(outcome.broke)),
                title=reason,
                findings=["It was not provoked again, as the device cannot be reset."],
                outcomes=[index],
            )


def _size(seen: Sighting) -> tuple[bool, bool, bool, int]:
    """The best example fails, has an exchange, and is from a check, unless the fuzzer shrank a crash."""
    size = sum(len(text) for label, text in seen.exchange if label not in ("replay", "curl"))
    return seen.outcome.status == "warning", not size, seen.is_fuzzed != seen.is_fatal, size


def _occasion(seen: Sighting, kind: str) -> str:
    if kind.startswith(("in ", "on ")) and not kind.startswith("in 0x"):
        return kind
    if not seen.outcome.transport:
        return "before it serves"
    if seen.outcome.case == NOT_REPRODUCED:
        return "during fuzzing" if seen.is_fuzzed else "now and then, on input that it otherwise survives"
    if seen.outcome.rule and seen.outcome.case != seen.outcome.seen_in:  # the case names an input
        return f"on {seen.outcome.case}"
    request = last_request(seen.exchange)
    return f"on {request}" if request else f"in the check {seen.outcome.case}"


def _change(review: Review, shown: set[str]) -> Cause | None:
    known = review.known
    status: CauseStatus
    findings: list[str] = []
    if review.is_fixed:
        status = "fixed"
    elif gone := review.gone():
        status, findings = "partly-fixed", next(iter(gone.values()))
    elif known.intermittent and review.all_ran and not review.seen and known.name not in shown:
        status = "not-seen"
    else:
        return None
    return Cause(
        id=known.name, status=status, title=printable(known.reason), findings=list(map(printable, findings))
    )
