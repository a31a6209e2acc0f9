"""The perf suite against the simulator's delays and leaks, and against a server that we did not write."""

import pytest

from hil.report.series import measured
from tests.support.peers import official_python
from tests.support.runs import run_pytest
from tests.support.sampling import sample

pytestmark = pytest.mark.slow


def perf(tmp_path, selection, *arguments, revision="2025-11-25"):
    return run_pytest(tmp_path, "suites/perf", "-k", selection, f"--mcp-revision={revision}", *arguments)


def profile(tmp_path, text):
    (tmp_path / "device.toml").write_text(text)
    return f"--mcp-profile={tmp_path / 'device.toml'}"


@pytest.mark.parametrize("revision", sample(["2025-11-25", "2026-07-28"], 1))
def test_the_clean_simulator(tmp_path, revision):
    run = perf(tmp_path, "perf", revision=revision)
    [series] = measured(run.results)
    assert (run.code, run.broken()) == (0, set()), run.output
    assert {metric.family for metric in series.metrics.values() if metric.figures()} == {
        *(
            "latency",
            "first-byte",
            "after-a-pause",
            "request-size",
            "reply-size",
            "request-rate",
            "reply-rate",
        ),
        *("throughput", "fixed-rate", "notification", "task", "boot", "heap", "leak"),
    }


@pytest.mark.parametrize("transport", sample(["http", "sse", "websocket", "uart", "stdio", "sdio"], 3))
def test_other_transports(tmp_path, transport):
    run = perf(tmp_path, "payloads or concurrency or fixed-rate", f"--mcp-transport={transport}")
    [series] = measured(run.results)
    assert (run.code, run.broken(), series.transport) == (0, set(), transport), run.output
    assert all(metric.figures() for metric in series.metrics.values())


def test_a_bare_url_of_the_official_server(tmp_path):
    with official_python() as url:
        run = perf(tmp_path, "perf", f"--mcp-url={url}")
    [series] = measured(run.results)
    assert (run.code, run.broken()) == (0, set()), run.output
    called = [name for name in series.metrics if "tools/call" in name]
    assert called == ["latency.tools/call.read_climate"]
    assert "[perf.heap]" in run.output


@pytest.mark.parametrize(
    ("fault", "leaking", "loss"),
    [
        ("leak-in-resources-read", "resources/read", 16),
        ("leak-after-a-bounded-cache", "prompts/get", 16),
        ("leak-on-unknown-tool", "an unknown tool", 24),
    ],
)
def test_a_leak_is_found_and_attributed(tmp_path, fault, leaking, loss):
    run = perf(tmp_path, "no-leak", f"--mcp-sim-fault={fault}")
    [failure] = run.outcomes("failed")
    assert (failure.broke, failure.findings) == (
        "perf.no-leak",
        [f"The heap keeps shrinking with {leaking}."],
    )
    assert measured(run.results)[0].metrics[f"leak.{leaking}"].values == [pytest.approx(loss, abs=1)]


def test_heap_figures_from_the_console(tmp_path):
    source = profile(tmp_path, "[perf.heap]\nconsole = 'heap: (?P<free>\\d+)'")
    run = perf(tmp_path, "no-leak", source, "--mcp-sim-fault=leak-with-a-heap-log")
    assert [outcome.findings for outcome in run.outcomes("failed")] == [
        ["The heap keeps shrinking with ping."]
    ]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("body-waits-for-a-delayed-ack", "TCP_NODELAY"),
        ("power-save", "WIFI_PS_NONE"),
        ("logs-each-request-at-115200-baud", "Lower its log level"),
    ],
)
def test_the_cause_is_named(tmp_path, fault, cause):
    [note] = measured(perf(tmp_path, "methods", f"--mcp-sim-fault={fault}").results)[0].notes
    assert cause in note


def test_errors_are_counted(tmp_path):
    run = perf(tmp_path, "fixed-rate", "--mcp-sim-fault=every-50th-ping-fails")
    assert (run.code, run.broken()) == (0, {"perf.served-under-load"})


def test_budgets(tmp_path):
    budgets = """[perf.budgets]
    "latency.ping.p50" = { max = 4 }
    "latency.pong.p50" = { max = 4 }
    "latency.*.p50" = { max = 5000 }
    "heap.free" = { min = 1000 }"""
    run = perf(tmp_path, "budget", profile(tmp_path, budgets), "--mcp-sim-fault=delay-5-ms")
    [[slow, misspelt]] = [outcome.findings for outcome in run.outcomes("failed")]
    assert slow.startswith("latency.ping.p50 is above its budget of 4")
    assert misspelt.endswith("Did you mean latency.ping.p50?")


def test_a_baseline(tmp_path):
    perf(tmp_path, "methods", "--mcp-sim-fault=wifi-jitter")
    slower = ["--mcp-sim-fault=wifi-jitter", "--mcp-sim-fault=logs-each-request-at-115200-baud"]
    run = perf(tmp_path, "methods", *slower, f"--mcp-baseline={tmp_path / 'report'}")
    assert (run.code, run.broken()) == (1, {"perf.no-regression"}), run.output
    assert run.results.comparison.changes[0].verdict == "regressed"


def test_a_method_that_fails_now_is_a_regression(tmp_path):
    perf(tmp_path, "methods")
    run = perf(
        tmp_path, "methods", "--mcp-sim-fault=lists-out-of-memory", f"--mcp-baseline={tmp_path / 'report'}"
    )
    assert "latency.tools/list.p50" in [c.figure for c in run.results.comparison.having("regressed")]
    assert (run.code, "and now its calls fail" in run.output) == (1, True)


def test_a_missing_baseline_stops_the_run_at_once(tmp_path):
    run = perf(tmp_path, "methods", f"--mcp-baseline={tmp_path / 'none.json'}")
    assert (run.code, "--mcp-baseline" in run.output) == (4, True)
