import pytest

from hil.cli.main import main
from hil.report.compare import OVERALL, compare
from hil.report.metrics import Metric, percentile
from hil.report.results import save_results
from tests.perf.made_up import latency, run_of, typical


def verdicts(old, new):
    return {change.figure: change.verdict for change in compare(old, new).changes}


def test_percentiles_are_samples():
    histogram = [(1.0, 98), (2.0, 1), (50.0, 1)]
    assert [percentile(histogram, percent) for percent in (50, 98, 99, 100)] == [1, 1, 2, 50]


def test_noise_is_rarely_a_regression_and_ten_percent_always():
    pairs = [(typical(seed), typical(seed + 100), typical(seed + 200, 1.1)) for seed in range(40)]
    assert sum("regressed" in verdicts(old, same).values() for old, same, _ in pairs) <= 2
    assert {verdicts(old, slower)[OVERALL] for old, _, slower in pairs} == {"regressed"}
    assert {verdicts(slower, old)[OVERALL] for old, _, slower in pairs} == {"improved"}
    assert {verdicts(old, same)[OVERALL] for old, same, _ in pairs} == {"unchanged"}


def test_noisy_rounds_widen_the_interval_however_many_calls_they_have():
    def run(medians):
        return run_of([Metric(name="a", unit="ms", histograms=[[(m, 10_000)] for m in medians])])

    assert verdicts(run([4, 4.01, 3.99, 4]), run([4.8, 4.81, 4.79, 4.8]))["a.p50"] == "regressed"
    assert verdicts(run([2, 6, 3, 5]), run([2.4, 7.2, 3.6, 6]))["a.p50"] == "inconclusive"


def test_more_metrics_widen_each_interval():
    def width(count):
        old, new = (run_of([latency(f"m{index}", 4, seed) for index in range(count)]) for seed in (1, 2))
        change = compare(old, new).changes[0]
        return change.high - change.low

    assert width(30) > 1.2 * width(1)


@pytest.mark.parametrize(
    ("conditions", "named"),
    [
        ({"chip": "esp32c3"}, "chip was esp32s3 and is now esp32c3"),
        ({"power_save": "min_modem"}, "power save was none"),
        ({"kind": "emulator"}, "kind of device was board"),
        ({"round_trip_ms": 9.0}, "round trip was 2 ms and is now 9 ms"),
        ({"transport": "http"}, "no measurements on this transport"),
    ],
)
def test_unlike_conditions_are_called_out_and_not_judged(conditions, named):
    comparison = compare(typical(1), typical(2, 2.0, **conditions))
    assert named in " ".join(comparison.notes)
    assert {change.verdict for change in comparison.changes} <= {"inconclusive"}


def test_another_idf_version_is_called_out_and_still_judged():
    comparison = compare(typical(1, idf_version="v5.4"), typical(2, 2.0, idf_version="v5.5"))
    assert "ESP-IDF version was v5.4 and is now v5.5" in comparison.notes[0]
    assert comparison.having("regressed")


def test_single_readings():
    def run(free, boot):
        heap = Metric(name="heap.free", unit="B", better="higher", values=[free], resolution=1024)
        return run_of([heap, Metric(name="boot", unit="ms", values=[boot])])

    assert verdicts(run(200_000, 900), run(150_000, 2000)) == {
        "heap.free": "regressed",
        "boot": "inconclusive",
    }
    assert verdicts(run(200_000, 900), run(199_000, 900))["heap.free"] == "unchanged"


def test_what_can_no_longer_be_measured_has_regressed():
    def run(*rates, errors=0):
        return run_of([Metric(name="rate", unit="calls/s", better="higher", values=rates, errors=errors)])

    assert verdicts(run(50, 51, 52), run(0, 0, 0, errors=9)) == {"rate": "regressed"}
    assert verdicts(run(50, 51, 52, errors=1), run(0, 0, 0, errors=9)) == {}

    old, new = (
        run_of([latency(name, 200, 1) for name in ("refused", "slow", "borderline", "gone")]),
        run_of([]),
    )
    new.outcomes[0].perf.left_out = {"refused": None, "slow": 900, "borderline": 260}
    assert verdicts(old, new) == {"refused.p50": "regressed", "slow.p50": "regressed"}


def test_the_command(tmp_path, capsys):
    for name, results in {
        "old": typical(1),
        "same": typical(2),
        "slow": typical(3, 1.5),
        "no": run_of([]),
    }.items():
        if name == "no":
            results.outcomes.clear()
        save_results(results, tmp_path / name)
    codes = [
        main(["compare", str(tmp_path / "old"), str(tmp_path / new)]) for new in ("same", "slow", "no", "x")
    ]
    assert codes == [0, 1, 4, 4]
    assert "measured nothing" in capsys.readouterr().err
