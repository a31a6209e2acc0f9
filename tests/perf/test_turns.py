"""Two builds that are measured in turns, and what the network's round trip explains."""

import math
import random
import shlex
import sys
from urllib.parse import urlsplit

from benchmarks import turns
from benchmarks.delaying_proxy import DelayingProxy
from hil.report import results
from hil.report.compare import compare, compare_turns, is_precise
from hil.report.metrics import Metric, bucket
from hil.report.series import Series, measured
from tests.perf.made_up import latency, run_of
from tests.support.peers import simulator
from tests.support.runs import run_command, run_pytest


def in_turns(seed, slowdown):
    """A delay that wanders between 15 and 60 ms, and 5% of noise on each reading."""
    draw, mood = random.Random(seed), 0.0
    metrics = [{f"latency.{n}": Metric(name=f"latency.{n}", unit="ms") for n in range(5)} for _ in range(2)]
    sides = [Series(results.Tested(kind="url"), "http", "", each) for each in metrics]
    while len(metrics[0]["latency.0"].histograms) < 12 or not is_precise(*sides):
        for side in (0, 1, 1, 0):
            mood = min(max(mood + draw.gauss(0, 0.04), -0.7), 0.7)
            for metric in metrics[side].values():
                ms = 30 * math.exp(mood + draw.gauss(0, 0.05)) * (1 + side * slowdown)
                metric.histograms.append([(bucket(ms), 1)])
    return bool(compare_turns(*sides).having("regressed"))


def test_turns_see_five_percent_through_a_drifting_delay():
    assert sum(in_turns(seed, 0.05) for seed in range(20)) >= 19
    assert sum(in_turns(seed, 0.0) for seed in range(20, 40)) <= 1


def test_a_baseline_reports_only_what_the_round_trip_does_not_explain():
    def run(round_trip, firmware):
        return run_of([latency(f"latency.{n}", round_trip + firmware, 1) for n in range(5)], round_trip)

    explained = compare(run(30, 2), run(42, 2))
    assert explained.moved == []
    assert "30 ms and is now 42 ms, which explains" in explained.notes[0]
    assert compare(run(30, 2), run(33, 14)).having("regressed")


def test_the_round_trip_is_seen_through_a_proxy_on_this_computer(tmp_path):
    (profile := tmp_path / "device.toml").write_text("[perf]\ntools = []")
    with (
        simulator("--personality=tools-only") as url,
        DelayingProxy(urlsplit(url).port, 0.01).serving() as port,
    ):
        options = [f"--mcp-url=http://127.0.0.1:{port}/mcp_server", f"--mcp-profile={profile}"]
        run = run_pytest(tmp_path, "suites/perf", "-k", "methods", *options)
    assert 4 < measured(run.results)[0].round_trip_ms < 60, run.output


def test_a_command_that_does_not_start_is_named(tmp_path):
    run = run_command("mcp-hil", "compare", "--commands", "no-such-build {port}", "b {port}", cwd=tmp_path)
    assert run.code in (4, 10)
    assert "no-such-build" in run.output


def test_a_slower_command_is_a_regression(tmp_path):
    sides = [shlex.join([sys.executable, turns.__file__, "--serve", "{port}", each]) for each in ("1", "1.3")]
    run = run_command("mcp-hil", "compare", "--commands", *sides, "--mcp-endpoint=/mcp", cwd=tmp_path)
    (overall,) = [line for line in run.output.splitlines() if "latency.overall" in line]
    assert (run.code, overall.split()[-1]) == (1, "regressed"), run.output
