"""Holding a run's findings against the rules of real clients."""

import re
from collections.abc import Collection, Iterable, Iterator

from hil.report.compatibility import CLIENT_STATUSES, ClientResult, Compatibility, Effect, Obstacle, Source
from hil.report.results import HARMS, Cause, Harm, Outcome, Results
from hil.verdict.advice import advice_for
from hil.wire.clients import OPENING, REMARKS, Client, ClientRule, client_rules, clients, source_url

Match = tuple[ClientRule, str, str]  # with the requirement and the finding

_TOOL = re.compile(r'^The tool "(.*?)" (?:has|is|declares|returned) ')
_HARMS: dict[Effect, Harm] = {
    "cannot-connect": "no-connection",
    "loses-all-tools": "no-tools",
    "loses-tools": "fewer-tools",
    "impaired": "wrong-result",
}
_MAX_FINDINGS = 20
_NOT_SELECTED = "the checks for that did not run: they are part of -m conformance"


def fail_for_clients(outcomes: Iterable[Outcome], required: Collection[str]) -> None:
    """Turns a warning into a failure if it stands in the way of a client that the user has named."""
    for outcome in outcomes:
        if required and outcome.status == "warning":
            matches = _matches(str(outcome.broke), outcome.findings)
            if any(name in rule.affected for rule, _, _ in matches for name in required):
                outcome.status = "failed"


def add_compatibility(results: Results) -> None:
    """Adds the table, and tells each cause whom it stops, and how. A known failure does so too."""
    if all(
        (outcome.requirement or "").startswith("client.") for outcome in results.outcomes if not outcome.rule
    ):
        return  # the device is a client itself, or none was reached
    matches = [match for outcome in results.outcomes for match in _all_matches(outcome)]
    gaps = _Gaps(results.outcomes)
    rows = [_row(client, matches, gaps) for client in clients().values()]
    results.compatibility = Compatibility(basis=_basis(), clients=rows)
    for cause in results.causes:
        is_alone = sum(other.requirements[:1] == cause.requirements[:1] for other in results.causes) == 1
        rules = [
            rule
            for rule, requirement, finding in matches
            if finding in cause.findings or (is_alone and [requirement] == cause.requirements[:1])
        ]
        stopped = {name for rule in rules for name in rule.affected}
        cause.clients = [client.name for client in clients().values() if client.id in stopped]
        if rules and HARMS.index(cause.harm) >= HARMS.index("no-connection"):
            cause.harm = min((_HARMS[rule.effect] for rule in rules), key=HARMS.index)
    results.causes.sort(key=Cause.rank)


def _matches(requirement: str, findings: Iterable[str]) -> Iterator[Match]:
    rules = [rule for rule in client_rules() if requirement in rule.requirements and not rule.in_opening]
    return (
        (rule, requirement, text) for text in findings for rule in rules if rule.matches(requirement, text)
    )


def _all_matches(outcome: Outcome) -> Iterator[Match]:
    if outcome.broke and not outcome.stale:
        yield from _matches(outcome.broke, outcome.findings + outcome.excused)
    for requirement, text in outcome.data.get(REMARKS, ()):
        for rule in client_rules():
            if rule.matches(requirement if rule.in_opening else OPENING, text):
                yield rule, requirement, text


class _Gaps:
    """Which requirements got no verdict, and why."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        self._outcomes: dict[str | None, list[Outcome]] = {}
        for outcome in outcomes:
            self._outcomes.setdefault(outcome.requirement, []).append(outcome)

    def of(self, rule: ClientRule) -> tuple[str, str] | None:
        """A rule's requirements are alternatives, as for several transports."""
        names = [OPENING] if rule.in_opening else rule.requirements
        outcomes = [outcome for name in names for outcome in self._outcomes.get(name, ())]
        for outcome in outcomes:
            if outcome.status == "not-run" or outcome.blocked_by:
                return names[0], outcome.reason
            if outcome.status in ("failed", "known") and outcome.broke not in names and not outcome.stale:
                return names[0], f"the check of {names[0]} did not come to its end"
        if not outcomes:
            return names[0], _NOT_SELECTED
        # Other checks are skipped where there is nothing to find. These also where we cannot look.
        is_unseen = names[0].startswith("compat.") and all(each.status == "skipped" for each in outcomes)
        return (names[0], outcomes[0].reason) if is_unseen else None


def _row(client: Client, matches: list[Match], gaps: _Gaps) -> ClientResult:
    unchecked = dict(filter(None, (gaps.of(rule) for rule in client_rules() if client.id in rule.affected)))
    obstacles = _obstacles([match for match in matches if client.id in match[0].affected])
    return ClientResult(
        id=client.id,
        name=client.name,
        status=obstacles[0].effect if obstacles else "unchecked" if unchecked else "no-known-obstacle",
        obstacles=obstacles,
        unchecked=list(unchecked),
        why_unchecked=min(unchecked.values(), key=lambda why: why == _NOT_SELECTED, default=""),
    )


def _obstacles(matches: list[Match]) -> list[Obstacle]:
    """Each finding counts once, with its worst effect."""
    found: dict[tuple[str, str], Obstacle] = {}
    counted = set()
    for rule, requirement, text in sorted(matches, key=lambda match: CLIENT_STATUSES.index(match[0].effect)):
        if text in counted:
            continue
        counted.add(text)
        if (key := (requirement, rule.effect)) not in found:
            advice = advice_for(requirement)
            found[key] = Obstacle(
                requirement=requirement, effect=rule.effect, fix=advice.fix if advice else ""
            )
        obstacle = found[key]
        obstacle.findings += [text][: _MAX_FINDINGS - len(obstacle.findings)]
        obstacle.tools += [tool for tool in _TOOL.findall(text) if tool not in obstacle.tools]
        sources = (Source(name=name, url=source_url(name), date=date) for name, date in rule.sources.items())
        obstacle.sources += [source for source in sources if source not in obstacle.sources]
    return list(found.values())


def _basis() -> str:
    tested = " and ".join(
        f"{each.name} {each.tested_with}" for each in clients().values() if each.tested_with
    )
    return (
        "The rules come from public reports, and a client may have changed since their dates. "
        "No real client ran here: a stock HTTP library followed their openings. "
        f"This project's own tests confirm the rules for the {tested} with those packages."
    )
