"""Whether one run is slower than another. docs/performance.md explains the method."""

import math
import statistics
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from hil.report.metrics import Change, ChangeVerdict, Comparison, Metric, amount, percentile, size
from hil.report.results import Results
from hil.report.series import Series, measured
from hil.report.student import critical_value

OVERALL = "latency.overall"
FALSE_ALARM_RATE = 0.05  # for a whole comparison, however many figures it has
SMALLEST_CHANGE = 0.05
SMALLEST_PAIRED_CHANGE = 0.025  # half of the change that turns are to find
_PRECISE = 1.025  # the margin at which more turns would add nothing
_MIN_ROUNDS = 3
_WINDOW_BYTES = 5744  # lwIP's default, so a larger message takes more round trips
_ROUND_TRIPS = {"latency.new-connection": 4, "task.total": 4, "task.overhead": 3, "boot.first-reply": 4}
_SAMPLES_A_ROUND = {50: 1, 90: 20, 99: 100}  # a percentile of fewer says nothing
_TIMES_SLOWER = 2  # for a call that was too slow to repeat, and so has no interval
_MAX_NAMED = 5


@dataclass(frozen=True)
class Figure:
    """One number of one run, with a reading for each round."""

    metric: Metric
    rounds: list[float]

    @property
    def value(self) -> float:
        return statistics.geometric_mean(self.rounds)


def figures_of(series: Series) -> dict[str, Figure]:
    found = {}
    for metric in series.metrics.values():
        rounds = [histogram for histogram in metric.histograms if histogram]
        for percent, needed in _SAMPLES_A_ROUND.items():
            if rounds and statistics.median(map(size, rounds)) >= needed:
                readings = [percentile(histogram, percent) for histogram in rounds]
                found[f"{metric.name}.p{percent}"] = Figure(metric, readings)
        if metric.values:
            found[metric.name] = Figure(metric, metric.values)
    return {name: figure for name, figure in found.items() if figure.metric.better and min(figure.rounds) > 0}


def compare(old: Results, new: Results) -> Comparison:
    comparison = Comparison(baseline=old.started)
    candidates = measured(old)
    pairs = []
    for after in measured(new):
        alike = [series for series in candidates if series.transport == after.transport]
        before = next((series for series in alike if series.chip == after.chip), alike[0] if alike else None)
        if before is None:
            comparison.notes.append(f"{after.title}: the baseline has no measurements on this transport.")
        else:
            pairs.append((before, after, _common_figures(before, after)))
    count = sum(len(common) for _, _, common in pairs)
    for before, after, common in pairs:
        unlike = list(_unlike(before, after))
        comparison.notes += [f"{after.title}: {note}, so nothing is concluded." for note in unlike]
        comparison.notes += [f"{after.title}: {note}." for note in _differences(before, after)]
        changes, explained = list(_collapses(before, after, common)), []
        for name, (was, now) in common.items():
            # Half of the false alarm rate goes to the overall figures, which see a general slowdown best.
            share = FALSE_ALARM_RATE / 2 / (len(pairs) if name == OVERALL else count)
            changes.append(change := _change(name, after, was, now, _margin(was.rounds, now.rounds, share)))
            if change.verdict in ("regressed", "improved") and not unlike:
                rest = _on_the_old_network(name, now, before, after)
                if _verdict(was, rest, _margin(was.rounds, rest.rounds, share) or 1.0) != change.verdict:
                    change.verdict = "inconclusive"
                    explained.append(name)
        if explained:
            why = f"{_round_trips(before, after)}, which explains the change of {_some(explained)}"
            comparison.notes.append(f"{after.title}: {why}.")
        for change in changes if unlike else ():
            change.verdict, change.comparable = "inconclusive", False
        comparison.changes += changes
    return comparison


def compare_turns(before: Series, after: Series) -> Comparison:
    """For two that were measured in turns, so that their rounds pair up and share the network's mood."""
    common = _common_figures(before, after)
    comparison = Comparison(changes=list(_collapses(before, after, common)))
    for name, (was, now) in common.items():
        # A look at the margin after each turn costs some confidence, so only part of the rate is given out.
        share = FALSE_ALARM_RATE / 4 / (1 if name == OVERALL else len(common))
        margin = _paired_margin(was, now, share)
        comparison.changes.append(_change(name, after, was, now, margin, SMALLEST_PAIRED_CHANGE))
    comparison.notes += [f"{note}." for note in _differences(before, after)]
    return comparison


def is_precise(before: Series, after: Series) -> bool:
    """Whether enough turns have been taken. It looks at the noise alone, and not at the change."""
    pairs = list(_common_figures(before, after).values())
    return not pairs or (_paired_margin(*pairs[0], FALSE_ALARM_RATE / 4) or math.inf) <= _PRECISE


def _paired_margin(was: Figure, now: Figure, false_alarm_rate: float) -> float | None:
    """Student's interval, on the logarithms of each round's ratio."""
    rounds = len(was.metric.histograms)
    if not (len(was.rounds) == len(now.rounds) == rounds >= _MIN_ROUNDS):  # in some round, all calls failed
        return _margin(was.rounds, now.rounds, false_alarm_rate)
    spread = statistics.stdev(math.log(new / old) for old, new in zip(was.rounds, now.rounds, strict=True))
    return math.exp(min(10.0, critical_value(rounds - 1, false_alarm_rate / 2) * spread / math.sqrt(rounds)))


def _on_the_old_network(name: str, now: Figure, before: Series, after: Series) -> Figure:
    """The figure, less the most that the change in the network's round trip can have added to it."""
    metric = now.metric
    if not (before.round_trip_ms and after.round_trip_ms) or metric.unit not in ("ms", "calls/s"):
        return now
    trips = 1 + (metric.x or 0) // _WINDOW_BYTES if metric.unit == "ms" else 1
    trips = trips if name == OVERALL else _ROUND_TRIPS.get(metric.name, trips)
    trips *= 1.25 if name == OVERALL else 1  # a new connection is among its figures
    share = 1 - before.round_trip_ms / after.round_trip_ms

    def without(ms: float) -> float:
        return ms - share * min(trips * (after.round_trip_ms or 0), ms)

    if metric.unit == "ms":
        return replace(now, rounds=[without(ms) for ms in now.rounds])
    at_once = 1000 * (metric.x or 1)
    return replace(now, rounds=[at_once / without(at_once / rate) for rate in now.rounds])


def _collapses(before: Series, after: Series, measured_in_both: Container[str]) -> Iterator[Change]:
    """What the baseline served without an error, and this run tried but could not measure."""
    for name, was in figures_of(before).items():
        metric = was.metric
        if name in measured_in_both or name not in (metric.name, f"{metric.name}.p50") or _failed(metric):
            continue
        took = after.left_out.get(metric.name)
        fails = metric.name in after.left_out or _failed(after.metrics.get(metric.name))
        if took > _TIMES_SLOWER * was.value if took else fails:
            yield Change(
                figure=name,
                transport=after.transport,
                chip=after.chip,
                unit=metric.unit,
                old=was.value,
                new=took,
                change=took and took / was.value - 1,
                verdict="regressed",
            )


def _failed(metric: Metric | None) -> bool:
    return metric is not None and metric.errors + metric.timeouts > 0


def _common_figures(before: Series, after: Series) -> dict[str, tuple[Figure, Figure]]:
    earlier = figures_of(before)
    common = {name: (earlier[name], now) for name, now in figures_of(after).items() if name in earlier}
    medians = [
        pair
        for name, pair in common.items()
        if name.startswith("latency.") and name.endswith(".p50")
        if all(len(figure.rounds) == len(figure.metric.histograms) for figure in pair)
    ]
    if len(medians) < 2:
        return common
    was, now = (_overall(side) for side in zip(*medians, strict=True))
    return {OVERALL: (was, now), **common}


def _overall(figures: tuple[Figure, ...]) -> Figure:
    """Round by round, since a bad moment on the network hits all that one round measures."""
    rounds = zip(*(figure.rounds for figure in figures), strict=False)
    return Figure(figures[0].metric, [statistics.geometric_mean(readings) for readings in rounds])


def _change(
    name: str, series: Series, was: Figure, now: Figure, margin: float | None, least: float = SMALLEST_CHANGE
) -> Change:
    ratio = now.value / was.value
    low, high = (None, None) if margin is None else (ratio / margin - 1, ratio * margin - 1)
    return Change(
        figure=name,
        transport=series.transport,
        chip=series.chip,
        unit=now.metric.unit,
        old=was.value,
        new=now.value,
        change=ratio - 1,
        low=low,
        high=high,
        verdict=_verdict(was, now, 1.0 if margin is None and now.metric.unit == "B" else margin, least),
    )


def _margin(before: list[float], after: list[float], false_alarm_rate: float) -> float | None:
    """The factor by which the ratio of the two may be off: Welch's interval, on logarithms."""
    if min(len(before), len(after)) < _MIN_ROUNDS:
        return None
    parts = [(statistics.variance(map(math.log, side)) / len(side), len(side)) for side in (before, after)]
    variance = sum(part for part, _ in parts)
    if variance == 0:
        return 1.0
    freedom = variance**2 / sum(part**2 / (rounds - 1) for part, rounds in parts)
    return math.exp(min(10.0, critical_value(freedom, false_alarm_rate / 2) * math.sqrt(variance)))


def _verdict(was: Figure, now: Figure, margin: float | None, least: float = SMALLEST_CHANGE) -> ChangeVerdict:
    if margin is None:
        return "inconclusive"
    ratio = now.value / was.value
    resolved = abs(now.value - was.value) > now.metric.resolution
    if resolved and abs(ratio - 1) >= least and not ratio / margin <= 1 <= ratio * margin:
        return "regressed" if (ratio > 1) == (now.metric.better == "lower") else "improved"
    farthest = max(ratio * margin - 1, 1 - ratio / margin)
    near = farthest <= 2 * least or farthest * was.value <= now.metric.resolution
    return "unchanged" if near else "inconclusive"


def _unlike(before: Series, after: Series) -> Iterator[str]:
    """Conditions under which a difference says nothing about the firmware."""
    yield from _differing(before, after, kind="kind of device", chip="chip", power_save="Wi-Fi power save")
    if before.round_trip_ms and after.round_trip_ms:
        shorter, longer = sorted([before.round_trip_ms, after.round_trip_ms])
        if longer > 1.5 * shorter and longer - shorter > 1:
            yield _round_trips(before, after)


def _round_trips(before: Series, after: Series) -> str:
    was, now = (amount(each.round_trip_ms or 0, "ms") for each in (before, after))
    return f"the network round trip was {was} and is now {now}"


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def _differences(before: Series, after: Series) -> Iterator[str]:
    labels = {"mac": "board", "firmware": "firmware", "elf_sha256": "image", "idf_version": "ESP-IDF version"}
    yield from _differing(before, after, **labels)
    if before.revision != after.revision:
        yield f"the MCP revision was {before.revision} and is now {after.revision}"
    if gone := [name for name, was in before.metrics.items() if was.figures() and not _has(after, name)]:
        yield f"only the baseline has {_some(gone)}"


def _has(series: Series, name: str) -> bool:
    return name in series.metrics and bool(series.metrics[name].figures())


def _differing(before: Series, after: Series, **labels: str) -> Iterator[str]:
    for key, label in labels.items():
        was, now = getattr(before.device, key), getattr(after.device, key)
        if was and now and was != now:
            yield f"the {label} was {was[:20]} and is now {now[:20]}"
