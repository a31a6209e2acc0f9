"""Whatever a device sends, every suite ends, within a memory bound, and leaves valid reports."""

from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from tests.racks import hostile
from tests.support.runs import start_pytest
from tests.support.scripted_http import scripted

pytestmark = pytest.mark.slow

MAX_MEMORY_KB = 400 * 1024


def run_all(tmp_path, *arguments):
    junit = tmp_path / "junit.xml"
    options = ["--mcp-timeout=1", "--mcp-fuzz-budget=60", f"--junitxml={junit}"]
    with start_pytest(tmp_path, *options, *arguments) as background:
        run = background.finish()
    assert (run.code, "Traceback" in run.output, "\x1b" in run.output) == (1, False, False), run.output
    assert background.peak_memory_kb < MAX_MEMORY_KB
    assert ElementTree.parse(junit).find(".//failure") is not None
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((run.folder / "report.html").read_text("utf-8"))
    assert {"table", "script", "img"} & set(tags) == {"table"}
    return run


@pytest.mark.parametrize(
    ("attack", "finding"),
    [
        (hostile.endless_stream, ("limit of", "never answered")),
        (hostile.gigabyte, ("limit of 4 MiB",)),
        (hostile.byte_a_second, ("never answered",)),
    ],
    ids=["endless-stream", "gigabyte", "byte-a-second"],
)
def test_a_device_that_completes_no_reply_ends_the_run(tmp_path, attack, finding):
    with scripted(hostile.hostile(attack, "after-the-handshake")) as url:
        run = run_all(tmp_path, f"--mcp-url={url}")
    [hang] = [outcome for outcome in run.outcomes("failed") if outcome.broke == "robustness.no-hang"]
    assert any(words in hang.findings[0] for words in finding), run.output
    assert (len(run.outcomes("failed")) < 10, len(run.outcomes("not-run")) > 100) == (True, True), run.output


@pytest.mark.parametrize("suite", ["perf", "fuzz"])
def test_so_it_does_in_a_suite_of_its_own(tmp_path, suite):
    with scripted(hostile.hostile(hostile.gigabyte, "after-the-handshake")) as url:
        run_all(tmp_path, f"--mcp-url={url}", "-m", suite)


def test_markup_stays_text(tmp_path):
    with scripted(hostile.markup) as url:
        run = run_all(tmp_path, f"--mcp-url={url}")
    assert "&lt;script&gt;" in (run.folder / "report.html").read_text("utf-8")


def test_a_console_flood_is_one_failure(tmp_path):
    run = run_all(
        tmp_path, "--mcp-sim-fault=console-flood", "--mcp-timeout=10", "suites/protocol/server/test_ids.py"
    )
    assert [outcome.broke for outcome in run.outcomes("failed")] == ["robustness.no-console-flood"]
