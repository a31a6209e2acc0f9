"""One outcome as the text that tells a firmware engineer what to fix."""

from collections.abc import Sequence

from hil.report.results import Outcome
from hil.text import printable

_MAX_FINDINGS = 12
_MAX_LINE = 600
_COMMANDS = ("replay", "curl")  # of no use once cut


def heading(outcome: Outcome) -> str:
    name = outcome.broke or outcome.requirement
    return f"{name} ({outcome.level}, {outcome.source})" if name else outcome.case


def explain(outcome: Outcome) -> str:
    findings = outcome.findings[:_MAX_FINDINGS]
    if len(outcome.findings) > _MAX_FINDINGS:
        findings.append(f"... and {len(outcome.findings) - _MAX_FINDINGS} more, listed in results.json")
    rows = _rows("found", findings)
    rows += _rows(
        "in", [printable(", ".join(outcome.subjects))] if outcome.subjects not in ([], ["*"]) else []
    )
    if outcome.seen_in and not outcome.stale:
        rows += _rows("seen", [f"{times(outcome.count)}, first in {outcome.seen_in}"])
    for label, text in outcome.traffic:
        rows += _rows(label, [printable(text, len(text) if label in _COMMANDS else _MAX_LINE)])
    rows += _rows("backtrace", outcome.backtrace)
    rows += _rows("console", outcome.console)
    rows += _rows("note", [outcome.reason] if outcome.reason else [])
    rows += _rows("rerun", [outcome.rerun] if outcome.rerun else [])
    return "\n".join([heading(outcome), outcome.text, *rows])


def times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def _rows(label: str, lines: Sequence[str]) -> list[str]:
    return [f"  {'' if index else label:<9} {line}" for index, line in enumerate(lines)]
