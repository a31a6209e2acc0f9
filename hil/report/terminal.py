"""The last screen of a run."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from hil.report.failure import times
from hil.report.incomplete import incomplete_line
from hil.report.results import Outcome, Results, Status, Tested
from hil.report.series import measured
from hil.report.tables import comparison_lines, series_lines
from hil.text import printable

Colour = Literal["red", "yellow"] | None

_MAX_SKIP_REASONS = 6


def describe_device(device: Tested) -> str:
    what = {
        "board": f"an {device.chip or 'ESP'} board on {device.port}",
        "emulator": f"an emulated {device.chip} (QEMU, not a board)",
        "simulator": "the simulator (not a board)",
        "command": "a command on this computer (not a board)",
        "url": "a running device",
    }[device.kind]
    details = [
        device.firmware,
        device.server and f'"{device.server}"',
        device.elf_sha256 and f"ELF {device.elf_sha256[:9]}",
    ]
    what = f"{device.name}, {what}" if device.name else what
    return ", ".join([f"{what} at {device.address}" if device.address else what, *filter(None, details)])


def group_by_defect(outcomes: list[Outcome], status: Status) -> dict[str, list[Outcome]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        if outcome.status == status:
            groups.setdefault(outcome.broke or outcome.requirement or outcome.case, []).append(outcome)
    return groups


def summary(results: Results, folder: Path) -> Iterator[tuple[str, Colour]]:
    if incomplete := incomplete_line(results):
        yield incomplete, "red"
    yield from _tested(results)
    yield from _performance(results)
    yield from _defects(results.outcomes, "failed", "Failed", "red")
    yield from _defects(results.outcomes, "warning", "Warnings (they fail with --mcp-strict)", "yellow")
    if known := group_by_defect(results.outcomes, "known"):
        yield f"Known failures, from the profile: {', '.join(known)}", None
    yield from _skips(results.outcomes)
    yield from _untested_tools(results.devices)
    for trouble in results.trouble:
        yield f"Bench trouble: {trouble}", "red"
    not_run = Counter((o.board, o.reason) for o in results.outcomes if o.status == "not-run")
    for (board, reason), count in not_run.items():
        yield f"Not run{board and f' on {board}'}: {count} test{'s' * (count > 1)}, as {reason}.", "red"
    yield f"Report: {folder / 'report.html'}", None


def _tested(results: Results) -> Iterator[tuple[str, Colour]]:
    if not results.devices:
        yield "Tested: nothing. No device was reached.", "red"
        return
    first, *others = results.devices
    yield f"Tested: {describe_device(first)}", None
    if others and all(device.kind == "simulator" for device in results.devices):
        if more := dict.fromkeys(
            str(device.firmware) for device in others if device.firmware != first.firmware
        ):
            yield f"        and its {', '.join(more)}", None
    else:
        yield from ((f"        {describe_device(device)}", None) for device in others)
    judged = [outcome for outcome in results.outcomes if outcome.status not in ("skipped", "not-run")]
    if routes := [outcome for outcome in judged if outcome.revision]:
        transports = ", ".join(dict.fromkeys(outcome.transport for outcome in routes))
        revisions = ", ".join(sorted({outcome.revision for outcome in routes}))
        requirements = len({outcome.requirement for outcome in judged} - {None})
        yield f"        {requirements} requirements, over {transports}, in MCP {revisions}", None


def _untested_tools(devices: list[Tested]) -> Iterator[tuple[str, Colour]]:
    unmatched = [set(device.unmatched_allows) for device in devices if device.unmatched_allows is not None]
    for pattern in sorted(set.intersection(*unmatched)) if unmatched else ():
        yield f"--mcp-allow-tool={printable(pattern, 128)} matches no tool that was listed.", "yellow"
    for device in {device.allow_line: device for device in devices}.values():
        if tools := device.untested_tools:
            yield f"Tools not allowed, so never called: {len(tools)}. Add those that are safe:", "yellow"
            yield f"  {device.allow_line}", None


def _performance(results: Results) -> Iterator[tuple[str, Colour]]:
    requirements = [outcome.requirement or "" for outcome in results.outcomes if not outcome.rule]
    brief = not all(requirement.startswith("perf.") for requirement in requirements)
    for series in measured(results):
        yield from ((line, None) for line in series_lines(series, brief=brief))
    if results.comparison is not None:
        yield from ((line, None) for line in comparison_lines(results.comparison, every_figure=False))


def _defects(
    outcomes: list[Outcome], status: Status, title: str, colour: Colour
) -> Iterator[tuple[str, Colour]]:
    groups = group_by_defect(outcomes, status)
    if groups:
        yield f"{title}:", colour
    for name, group in ((key, part) for key, whole in groups.items() for part in _by_cause(key, whole)):
        first = group[0]
        chips = sorted({outcome.chip for outcome in group})
        facts = ", ".join(filter(None, [first.level, times(sum(outcome.count for outcome in group)), *chips]))
        finding, *others = dict.fromkeys(text for outcome in group for text in outcome.findings or [""])
        more = f" (and {len(others)} more)" if others else ""
        yield f"  {name} ({facts}): {printable(finding, 200)}{more}", None


def _by_cause(requirement: str, group: list[Outcome]) -> list[list[Outcome]]:
    """Each finding of the fuzzer is a defect of its own."""
    if not requirement.startswith("fuzz."):
        return [group]
    return [[each for each in group if each.case == case] for case in dict.fromkeys(o.case for o in group)]


def _skips(outcomes: list[Outcome]) -> Iterator[tuple[str, Colour]]:
    reasons = Counter(
        outcome.reason for outcome in outcomes if outcome.status == "skipped" and not outcome.rule
    )
    if reasons:
        yield "Skipped:", None
    for reason, count in reasons.most_common(_MAX_SKIP_REASONS):
        yield f"  {count:>3}  {reason}", None
    if rest := sum(count for _, count in reasons.most_common()[_MAX_SKIP_REASONS:]):
        yield f"  {rest:>3}  for other reasons, which -rs lists", None
