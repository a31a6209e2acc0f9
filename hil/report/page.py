"""report.html and summary.md."""

import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import jinja2

from hil.report import cause_text, overview, plots, tables
from hil.report.api import harmless_changes
from hil.report.failure import explain
from hil.report.matrix import matrix, tally
from hil.report.metrics import Metric, percentile, size
from hil.report.plots import Line, Plot, plot
from hil.report.results import Results, write_atomically
from hil.report.series import Series, measured
from hil.text import printable

# After the verdict, in order. Each is templates/sections/NAME.html, and NAME.md if the summary has it too.
SECTIONS = ("causes", "api", "clients", "comparison", "performance", "coverage")
_PERCENTS = (10, 25, 50, 75, 90, 95, 99, 99.9)


def load_template(name: str) -> jinja2.Template:
    """It escapes every value: for HTML, or for Markdown if the template is that."""
    return _environment(name.endswith(".html")).get_template(name)


@functools.cache
def _environment(is_html: bool) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=is_html,
        finalize=None if is_html else _markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, **values: object) -> str:
    helpers = {"explain": explain, "tally": tally, "overview": overview, "cause_text": cause_text}
    return load_template(template).render(tables=tables, geometry=plots, **helpers, **values)


def write_reports(results: Results, folder: Path) -> None:
    values = {
        "results": results,
        "sections": SECTIONS,
        "api_changes": harmless_changes(results),
        "matrix": matrix(results),
        "performance": [(series, list(filter(None, _plots(series)))) for series in measured(results)],
    }
    for name in ("report.html", "summary.md"):
        write_atomically(folder / name, render(name, **values))


def _markdown_text(value: object) -> str:
    """Backslashes before all punctuation that could start markup, a link or a mention."""
    return re.sub(r"([\\`*_\[\]<>|&~#!@$]|:(?=//)|(?<=www)\.)", r"\\\1", printable(str(value), 600))


def _plots(series: Series) -> Iterator[Plot | None]:
    def family(*names: str) -> list[Metric]:
        return [metric for metric in series.metrics.values() if metric.family in names and metric.figures()]

    def by_x(name: str, label: str) -> Line:
        return Line(label, [(m.x, next(iter(m.figures().values()))) for m in family(name) if m.x is not None])

    ticks = [(_nines(percent), f"p{percent:g}") for percent in (50, 90, 99, 99.9)]
    curves = [_percentiles(metric) for metric in family("fixed-rate") + family("latency")]
    yield plot("Latency by percentile, ms", "", curves, x_ticks=ticks)
    levels = by_x("throughput", "the lightest request")
    ticks = [(x, f"{x:g}") for x, _ in levels.points]
    yield plot("Throughput, calls a second", "connections", [levels], x_ticks=ticks)
    sizes = [by_x("request-size", "request"), by_x("reply-size", "reply")]
    yield plot("Latency by payload, p50 in ms", "bytes", sizes)
    rates = [by_x("request-rate", "request"), by_x("reply-rate", "reply")]
    yield plot("Throughput by payload, bytes a second", "bytes", rates)
    yield plot("Free heap over the search for leaks, bytes", "calls", _heap(family("leak")), from_zero=False)


def _nines(percent: float) -> float:
    return -math.log10(1 - percent / 100)


def _percentiles(metric: Metric) -> Line:
    histogram = metric.histogram
    supported = [percent for percent in _PERCENTS if size(histogram) * (100 - percent) >= 99]
    return Line(metric.name, [(_nines(percent), percentile(histogram, percent)) for percent in supported])


def _heap(metrics: list[Metric]) -> list[Line]:
    """One line for the whole search, and over it one for each operation that lost memory."""
    whole, losing, done = Line("free heap", []), [], 0.0
    for metric in metrics:
        points = [(done + calls, free) for calls, free in metric.curve]
        whole.points += points
        done = points[-1][0] if points else done
        if any(metric.values):
            losing.append(Line(metric.name, points))
    return [whole, *losing]
