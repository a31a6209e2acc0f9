"""The last screen of a run: the verdict, then the causes. The report and -v have the rest."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hil.report import overview
from hil.report.api import can_record_api, harmless_changes
from hil.report.cause_text import CHANGE_NAMES, blocks
from hil.report.compatibility import table_lines
from hil.report.results import Cause, Results
from hil.report.series import measured
from hil.report.tables import comparison_lines, series_lines
from hil.text import printable

Colour = Literal["red", "yellow", "green"] | None
Lines = Iterator[tuple[str, Colour]]

_ROOM_FOR_FAILURES = 59  # lines
_ROOM_FOR_WARNINGS = 14
_MAX_API_CHANGES = 8
_FEW = 3


@dataclass(frozen=True)
class Screen:
    """What each section is drawn from."""

    results: Results
    folder: Path
    verbose: bool


def summary(results: Results, folder: Path, *, verbose: bool = False) -> Lines:
    screen = Screen(results, folder, verbose)
    for section in _SECTIONS:
        yield from section(screen)


def _verdict(screen: Screen) -> Lines:
    results = screen.results
    yield overview.headline(results), "green" if overview.verdict(results) == "Passed" else "red"
    yield from ((f"Bench trouble: {error}", "red") for error in results.bench_errors)
    yield from ((note, "yellow") for note in overview.notes(results))


def _failures(screen: Screen) -> Lines:
    yield from _causes(screen, screen.results.having("failed"), _ROOM_FOR_FAILURES, "red")


def _changes(screen: Screen) -> Lines:
    for cause in screen.results.having("fixed", "partly-fixed"):
        gone = f" No longer seen: {printable(', '.join(cause.findings), 200)}" if cause.findings else ""
        yield f"{CHANGE_NAMES[cause.status]}: {cause.title} ({cause.id}).{gone}", "green"
    if unseen := [cause.title.removesuffix(".") for cause in screen.results.having("not-seen")]:
        more = f"; and {len(unseen) - _FEW} more" if unseen[_FEW:] and not screen.verbose else ""
        yield f"{CHANGE_NAMES['not-seen']}: {'; '.join(unseen[:_FEW] if more else unseen)}{more}", None
        yield "  If you have fixed one, delete its entry from the profile, or it excuses a relapse.", None


def _api(screen: Screen) -> Lines:
    changes = harmless_changes(screen.results)
    shown = changes if screen.verbose else changes[:_MAX_API_CHANGES]
    yield from ((f"API, compatible: {text}", None) for text in shown)
    if len(shown) < len(changes):
        yield f"API, compatible: ... and {len(changes) - len(shown)} more changes", None


def _warnings(screen: Screen) -> Lines:
    results = screen.results
    if not (warnings := results.having("warning")):
        return
    room = _FEW if results.having("failed", "fixed", "known") else _ROOM_FOR_WARNINGS
    shown = warnings if screen.verbose else warnings[:room]
    which = f"; these are the worst {len(shown)}" if len(shown) < len(warnings) else ""
    yield f"{overview.number(len(warnings), 'warning')}, which --mcp-strict would fail{which}:", "yellow"
    yield from _causes(screen, shown, room, "yellow")


def _known(screen: Screen) -> Lines:
    if screen.verbose and (known := screen.results.having("known")):
        yield "Still there, and known from the profile:", None
        yield from ((block[0], None) for block in blocks(known, screen.results, 0))


def _causes(screen: Screen, causes: list[Cause], room: int, colour: Colour) -> Lines:
    shown = causes if screen.verbose else causes[:room]
    for title, *rest in blocks(shown, screen.results, None if screen.verbose else room):
        yield title, colour
        yield from ((line, None) for line in rest)
    if len(shown) < len(causes):
        yield f"    ... and {len(causes) - len(shown)} more", colour


def _clients(screen: Screen) -> Lines:
    if table := screen.results.compatibility:
        yield from ((line, None) for line in table_lines(table, verbose=screen.verbose))


def _performance(screen: Screen) -> Lines:
    results = screen.results
    requirements = [outcome.requirement or "" for outcome in results.outcomes if not outcome.rule]
    brief = not (screen.verbose or all(requirement.startswith("perf.") for requirement in requirements))
    for series in measured(results):
        yield from ((line, None) for line in series_lines(series, brief=brief))
    leaks = [o.reason for o in results.outcomes if o.requirement == "perf.no-leak" and o.status == "skipped"]
    yield from ((f"Leaks were not checked, as {reason}.", None) for reason in leaks[:1])
    if results.comparison is not None:
        yield from ((line, None) for line in comparison_lines(results.comparison, every_figure=False))


def _tested(screen: Screen) -> Lines:
    devices = screen.results.devices
    if not devices:
        yield "Tested: nothing. No device was reached.", "red"
        return
    first, *others = devices
    yield f"Tested: {overview.describe_device(first)}", None
    if others and all(device.kind == "simulator" for device in devices):
        if more := dict.fromkeys(
            str(device.firmware) for device in others if device.firmware != first.firmware
        ):
            yield f"        and its {', '.join(more)}", None
    else:
        yield from ((f"        {overview.describe_device(device)}", None) for device in others)


def _coverage(screen: Screen) -> Lines:
    results = screen.results
    covered = overview.coverage(results)
    yield " ".join(filter(None, [overview.checks(results), covered])), None
    yield from ((line, "yellow") for line in overview.blind_spots(results))
    lost = Counter((o.board, o.reason) for o in results.outcomes if o.status == "not-run" and o.board)
    for (board, reason), count in lost.items():
        yield f"Not run on {board}: {overview.number(count, 'test')}, as {reason}.", "red"
    # Where few checks were chosen, their user wants to know why one did nothing.
    skips = overview.skips(results)
    if screen.verbose or covered is None or sum(count for _, count in skips) <= _FEW:
        for reason, count in skips if screen.verbose else skips[:_FEW]:
            yield f"Skipped: {count}, as {reason}", None
    elif more := overview.more_coverage(results):
        yield more, None


def _untested_tools(screen: Screen) -> Lines:
    devices = screen.results.devices
    unmatched = [set(device.unmatched_allows) for device in devices if device.unmatched_allows is not None]
    for pattern in sorted(set.intersection(*unmatched)) if unmatched else ():
        yield f"{printable(pattern, 128)} is allowed, but matches no tool that was listed.", "yellow"
    for device in {device.allow_line: device for device in devices}.values():
        if tools := device.untested_tools:
            names = printable(", ".join(tools), 200)
            advice = "Add those that are safe:" if device.allow_line else f"Each looks destructive: {names}"
            yield f"Tools not allowed, so never called: {len(tools)}. {advice}", "yellow"
        if device.allow_line:
            yield f"  {device.allow_line}", None


def _untested_templates(screen: Screen) -> Lines:
    outcomes = screen.results.outcomes
    if hints := dict.fromkeys(hint for each in outcomes for hint in each.data.get("untested_templates", ())):
        yield "Resource templates never read. Give values under [hints.templates] in a profile:", "yellow"
        yield from ((f"  {printable(hint, 200)}", None) for hint in hints)


def _next_steps(screen: Screen) -> Lines:
    results = screen.results
    profile = results.profile if results.profile and Path(results.profile).is_file() else "device.toml"
    accept = shlex.join(["mcp-hil", "accept", str(screen.folder), profile])
    if any(cause.requirements for cause in results.having("failed")):
        yield f"To fail only on what is new from now on: {accept}", None
    elif results.having("fixed", "partly-fixed"):
        yield f"To take what is fixed out of the profile: {accept}", None
    elif can_record_api(results):
        yield f"To fail from now on if the API breaks: {accept}", None
    yield f"Report: {screen.folder / 'report.html'}", None


_SECTIONS: tuple[Callable[[Screen], Lines], ...] = (
    _verdict,
    _failures,
    _changes,
    _api,
    _warnings,
    _known,
    _clients,
    _performance,
    _tested,
    _coverage,
    _untested_tools,
    _untested_templates,
    _next_steps,
)
