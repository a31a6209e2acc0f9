"""Measurements and comparisons as rows of text, for the terminal and for Markdown."""

from collections.abc import Iterator
from typing import get_args

from hil.report.metrics import PERCENTILES, Change, ChangeVerdict, Comparison, Metric, amount, size
from hil.report.series import Series
from hil.text import printable

Row = list[str]

_MAX_NAME = 60


def timing_rows(metrics: list[Metric]) -> list[Row]:
    rows = [["ms", *PERCENTILES, "calls", "errors", "timeouts"]]
    for metric in metrics:
        shown = [amount(value) for value in metric.figures().values()] or ["-"] * len(PERCENTILES)
        counts = (size(metric.histogram), metric.errors, metric.timeouts)
        rows.append([printable(metric.name, _MAX_NAME), *shown, *map(str, counts)])
    return rows


def value_rows(metrics: list[Metric]) -> list[Row]:
    return [
        [printable(name, _MAX_NAME), amount(value, metric.unit)]
        for metric in metrics
        for name, value in metric.figures().items()
    ]


def change_rows(changes: list[Change]) -> list[Row]:
    rows = [["figure", "on", "before", "after", "change", "interval", "verdict"]]
    for change in changes:
        where = f"{change.chip} {change.transport}".strip()
        values = [amount(change.old, change.unit), "fails", "-"]
        if change.new is not None:
            values[1:] = amount(change.new, change.unit), f"{change.change:+.1%}"
        name = printable(change.figure, _MAX_NAME)
        rows.append([name, printable(where), *values, interval(change), change.verdict])
    return rows


def interval(change: Change) -> str:
    return "-" if change.low is None or change.high is None else f"{change.low:+.1%} to {change.high:+.1%}"


def tally(comparison: Comparison) -> str:
    return ", ".join(f"{len(comparison.having(verdict))} {verdict}" for verdict in get_args(ChangeVerdict))


def aligned(rows: list[Row]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        padded = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join(["", name.ljust(widths[0]), *padded])


def series_lines(series: Series, *, brief: bool) -> Iterator[str]:
    """`brief` keeps to the headline figures, for a run that has more to say than performance."""
    network = f" (network round trip {amount(series.round_trip_ms, 'ms')})" if series.round_trip_ms else ""
    yield f"Performance over {printable(series.title)}{network}:"
    metrics = list(series.metrics.values())
    timed = [metric for metric in metrics if metric.histograms]
    single = [metric for metric in metrics if metric.values and metric.family != "leak"]
    if brief:
        timed = timed[:1]
        single = [metric for metric in single if metric.name in ("throughput.1", "heap.free")]
    if timed:
        yield from aligned(timing_rows(timed))
    yield from aligned(value_rows(single))
    yield from (f"  {printable(note, 600)}" for note in series.notes)


def comparison_lines(comparison: Comparison, *, every_figure: bool) -> Iterator[str]:
    how = f"with the run of {printable(comparison.baseline)}" if comparison.baseline else "in turns"
    yield f"Compared {how}: {tally(comparison)}."
    if shown := comparison.changes if every_figure else comparison.moved:
        yield from aligned(change_rows(shown))
    yield from (f"  {printable(note, 600)}" for note in comparison.notes)
