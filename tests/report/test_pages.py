import pytest
from markdown_it import MarkdownIt

from hil.cli.main import main
from hil.report.compare import compare
from hil.report.metrics import Metric
from hil.report.page import write_reports
from hil.report.results import Outcome, save_results
from hil.verdict.causes import with_causes
from tests.perf.made_up import latency, run_of, typical
from tests.support.runs import run_pytest

MARKUP = '</pre></svg><script>alert(1)</script><img src="x"> [a](http://a.invalid) `b` | *c* @d'


def outcome(requirement, status, **more):
    route = {"transport": "streamable-http", "revision": "2025-11-25", **more}
    return Outcome(requirement=requirement, case="a", status=status, **route)


@pytest.fixture
def hostile(tmp_path):
    """A run in which all that a device can name is markup."""
    results = run_of([latency(f"latency.{MARKUP}", 4, 1), latency("latency.ping", 4, 1)], server=MARKUP)
    texts = {
        "findings": [MARKUP],
        "traffic": [("received", MARKUP)],
        "console": [MARKUP],
        "url": "javascript:a",
    }
    results.outcomes += [
        outcome(name, "failed", broke=name, **texts) for name in ("tools.list", "fuzz.no-crash")
    ]
    results.outcomes.append(outcome("ping.a", "skipped", reason=MARKUP))
    results.bench_errors, results.exit_code = [MARKUP], 1
    results.comparison = compare(results, results)
    write_reports(with_causes(results), tmp_path)
    return tmp_path


def test_the_devices_text_stays_text_in_the_page(show, hostile):
    page = show(hostile / "report.html")
    assert page.locator("script, img, a").count() == 0
    assert MARKUP in page.inner_text(".legend")
    assert page.locator("dd", has_text=MARKUP).count() == 5


def test_the_devices_text_stays_text_in_the_summary(hostile):
    tokens = MarkdownIt("commonmark").enable("table").parse((hostile / "summary.md").read_text("utf-8"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for parts in inline for part in parts} == {"text", "strong_open", "strong_close"}
    assert ["".join(part.content for part in parts) for parts in inline].count(MARKUP) == 2


def test_the_matrix_has_a_column_for_each_route(show, tmp_path):
    results = run_of([])
    results.outcomes = [
        outcome("tools.a", "passed"),
        outcome("tools.a", "failed", transport="uart"),
        outcome("tools.a", "passed", transport="uart"),
        outcome("tools.b", "passed", transport="", revision="", rule=True),
    ]
    write_reports(results, tmp_path)
    page = show(tmp_path / "report.html")
    page.click("summary:has-text('by area')")
    row = page.locator("tr", has_text="tools").first
    assert [cell.strip() for cell in row.locator("td").all_inner_texts()] == [
        "tools",
        "2 passed",
        "1 failed 1 passed",
    ]


@pytest.mark.slow
def test_the_page_of_a_real_run(show, tmp_path):
    run = run_pytest(tmp_path, "suites/perf", "--mcp-sim-fault=leak-in-resources-read")
    page = show(run.folder / "report.html")
    assert (page.inner_text("h1"), page.locator("figure svg").count()) == ("Failed", 5)
    assert "leak.resources/read" in page.locator("figure", has_text="Free heap").inner_text()
    assert "16 bytes a call" in page.inner_text(".cause")
    assert page.inner_text("h2:has-text('Performance')").endswith("on the simulator")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_trends_mark_where_a_figure_or_a_verdict_changed(show, tmp_path):
    for day, scale in enumerate([1, 1, 1.6, 1.6, 1.6], 1):
        results = typical(day, scale)
        results.started = f"2026-01-0{day}T00:00:00+00:00"
        size = Metric(name="image.size", unit="B", values=[100_000 + 2000 * day])  # creeps
        results.outcomes[0].perf.metrics.append(size)
        results.outcomes.append(outcome("ping.a", "failed" if day == 2 else "passed"))
        (tmp_path / f"runs/{9 - day}").mkdir(parents=True)
        save_results(results, tmp_path / f"runs/{9 - day}/results.json")
    assert main(["report", str(tmp_path / "runs"), "-o", str(tmp_path)]) == 0
    page = show(tmp_path / "trends.html")
    changes = page.locator("td:last-child").all_inner_texts()[::-1]
    assert (changes[0], changes[1], changes[4]) == ("", "ping.a began to fail", "")
    assert "ping.a passes again\nlatency.0.p50 over streamable-http regressed" in changes[2]
    assert changes[3] == "image.size over streamable-http regressed: +6%"
    assert page.locator("figure", has_text="latency.0.p50").locator("circle.regressed").count() == 1


def test_a_folder_without_results_is_a_clear_error(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 4
    assert "no results.json" in capsys.readouterr().err
