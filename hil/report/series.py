"""A run's measurements, grouped by what they may be compared with: one chip and one transport."""

from dataclasses import dataclass, field
from pathlib import Path

from hil.errors import ConfigError
from hil.report.metrics import Metric
from hil.report.results import Results, Tested, load_results


@dataclass
class Series:
    """The metrics of one chip on one transport."""

    device: Tested
    transport: str
    revision: str
    metrics: dict[str, Metric] = field(default_factory=dict)
    round_trip_ms: float | None = None
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, float | None] = field(default_factory=dict)

    @property
    def chip(self) -> str:
        return self.device.chip or ""

    @property
    def title(self) -> str:
        where = self.device.hardware
        return f"{self.transport} on {where}" if where else self.transport


def measured(results: Results) -> list[Series]:
    found: dict[tuple[str | None, str], Series] = {}
    for outcome in results.outcomes:
        if outcome.perf is None or outcome.status == "not-run" or outcome.device >= len(results.devices):
            continue
        device = results.devices[outcome.device]
        series = found.setdefault(
            (device.chip, outcome.transport), Series(device, outcome.transport, outcome.revision)
        )
        series.metrics |= {metric.name: metric for metric in outcome.perf.metrics}
        series.left_out |= outcome.perf.left_out
        series.round_trip_ms = series.round_trip_ms or outcome.perf.round_trip_ms
        series.notes += [note for note in outcome.perf.notes if note not in series.notes]
    return list(found.values())


def load_measured(path: Path) -> Results:
    results = load_results(path)
    if not measured(results):
        raise ConfigError(f"{path}: that run measured nothing. Give the results of a run with -m perf.")
    return results
