"""trends.html: each figure over many runs, and where it changed."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hil.errors import ConfigError
from hil.report.compare import compare, figures_of
from hil.report.folder import results_under
from hil.report.metrics import Change
from hil.report.overview import verdict
from hil.report.page import render
from hil.report.plots import Line, Plot, plot
from hil.report.results import Results, load_results, write_atomically
from hil.report.series import measured

_MAX_TICKS = 5

Key = tuple[str, str, str]  # chip, transport, figure


@dataclass
class Step:
    """One run, and what it changed."""

    results: Results
    broke: list[str]
    fixed: list[str]
    moved: list[Change]
    notes: list[str]

    @property
    def verdict(self) -> str:
        return verdict(self.results)


def load_runs(paths: list[Path]) -> list[Results]:
    """Oldest first. A folder stands for every results.json under it."""
    files: dict[Path, None] = {}
    for path in paths:
        found = results_under(path) if path.is_dir() else [path]
        if not found:
            raise ConfigError(f"{path}: there is no results.json in it. Give the report folder of a run.")
        files |= dict.fromkeys(file.resolve() for file in found)
    return sorted(map(load_results, files), key=lambda results: results.started)


def write_trends(runs: list[Results], path: Path) -> None:
    steps = [Step(runs[0], [], [], [], [])]
    for before, after in itertools.pairwise(runs):
        broke, fixed = _failed(after) - _failed(before), _failed(before) & _passed(after)
        steps.append(Step(after, sorted(broke), sorted(fixed), [], compare(before, after).notes))
    failures = Line("", [(index, len(_failed(run))) for index, run in enumerate(runs)])
    failures.marks = {
        i: "regressed" if s.broke else "improved" for i, s in enumerate(steps) if s.broke or s.fixed
    }
    every = -(-len(runs) // _MAX_TICKS)
    ticks = [(float(index), run.started[:10]) for index, run in enumerate(runs)][::every]
    drawn = [plot("Failed requirements", "", [failures], x_ticks=ticks), *_figure_plots(steps, ticks)]
    write_atomically(path, render("trends.html", steps=steps, plots=list(filter(None, drawn))))


def _figure_plots(steps: list[Step], ticks: list[tuple[float, str]]) -> Iterator[Plot | None]:
    """Each run is held against the one at the figure's last change, so that slow creep is marked too."""

    @functools.cache
    def changes(earlier: int, later: int) -> dict[Key, Change]:
        comparison = compare(steps[earlier].results, steps[later].results)
        return {(change.chip, change.transport, change.figure): change for change in comparison.changes}

    lines: dict[Key, Line] = {}
    anchors: dict[Key, int] = {}
    for index, step in enumerate(steps):
        for series in measured(step.results):
            for name, figure in figures_of(series).items():
                key = (series.chip, series.transport, name)
                line = lines.setdefault(key, Line(f"{name} over {series.title}, {figure.metric.unit}", []))
                change = changes(anchors[key], index).get(key) if key in anchors else None
                if change and change.verdict in ("regressed", "improved"):
                    line.marks[len(line.points)] = change.verdict
                    step.moved.append(change)
                if change is None or not change.comparable or len(line.points) in line.marks:
                    anchors[key] = index
                line.points.append((index, figure.value))
    for key, line in sorted(lines.items(), key=lambda item: not item[1].marks):
        if line.marks or not key[2].endswith((".p90", ".p99")):
            yield plot(line.label, "", [Line("", line.points, line.marks)], x_ticks=ticks)


def _failed(results: Results) -> set[str]:
    return {o.broke or o.requirement or o.case for o in results.outcomes if o.status == "failed"}


def _passed(results: Results) -> set[str]:
    return {o.requirement or o.case for o in results.outcomes if o.status == "passed"} - _failed(results)
