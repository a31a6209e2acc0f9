"""Saying how much of a run did not run, and why."""

from collections import Counter

from hil.report.results import Results

_MAX_REASONS = 3


def incomplete_line(results: Results) -> str | None:
    """None if no check was prevented."""
    reasons = Counter(outcome.reason for outcome in results.outcomes if outcome.status == "not-run")
    if not reasons:
        return None
    applicable = sum(count for status, count in results.counts.items() if status != "skipped")
    head = f"Incomplete: {reasons.total()} of {max(applicable, reasons.total())} checks did not run"
    if len(reasons) == 1:
        return f"{head}, as {next(iter(reasons))}."
    parts = [f"{count} as {reason}" for reason, count in reasons.most_common(_MAX_REASONS)]
    if rest := sum(count for _, count in reasons.most_common()[_MAX_REASONS:]):
        parts.append(f"{rest} for other reasons, which -rs lists")
    return f"{head}: {'; '.join(parts)}."
