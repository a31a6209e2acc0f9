"""Racks of mock boards, flashed by real esptool over RFC 2217."""

import json
import os
import shlex
from collections import Counter
from xml.etree import ElementTree

import pytest

from hil.data import ROOT
from hil.report.matrix import matrix
from tests.racks.mock_rack import PING, mock_rack
from tests.support.mock_build import install_idf
from tests.support.runs import run_command, run_pytest

pytestmark = pytest.mark.slow

IDS = "suites/protocol/server/test_ids.py"
FOUR = {"s3-a": "esp32s3", "s3-b": "esp32s3", "c3-a": "esp32c3", "c3-b": "esp32c3"}
TWO = {"one": "esp32s3", "two": "esp32s3"}

# However slow the machine, no board gets past its first test before all have reached theirs.
PRELUDE = """
import os, pathlib, time, urllib.request
import pytest
BOARD, HERE = os.environ.get("PYTEST_XDIST_WORKER"), pathlib.Path(__file__).parent

def meet(boards, place="start"):
    (HERE / f"{BOARD}.{place}").touch()
    deadline = time.monotonic() + 200
    while len(list(HERE.glob(f"*.{place}"))) < boards:
        assert time.monotonic() < deadline
        time.sleep(0.05)
"""
ACCIDENTS = """
ran = []

@pytest.mark.parametrize("number", range(12))
def test_work(mcp, number):
    ran.append(number)
    meet(4)
    if len(ran) == 2:
        meet(4, "second")
        if accident := {"s3-b": "unplug", "c3-b": "latch-up"}.get(BOARD):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(f"{os.environ['RACK']}/{BOARD}/{accident}", b"")
    if len(ran) == 3 and BOARD.startswith("c3"):
        meet(2, "third")
    mcp.request("ping")

def test_without_a_device():
    pass
"""


def own_tests(folder, text):
    (folder / "test_mine.py").write_text(PRELUDE + text)
    return folder / "test_mine.py"


def test_four_boards_of_which_one_is_unplugged_and_one_latches_up(tmp_path):
    junit = tmp_path / "junit.xml"
    with mock_rack(tmp_path, FOUR) as rack:
        arguments = [*rack.options, own_tests(tmp_path, ACCIDENTS), IDS, f"--rootdir={ROOT}"]
        run = run_pytest(tmp_path, *arguments, f"--junitxml={junit}", env={"RACK": rack.url})
        collected = run_pytest(tmp_path / "collected", *arguments, "--collect-only").output.count("::test_")
    tests = [outcome for outcome in run.results.outcomes if not outcome.rule]
    by_chip = [Counter(o.case for o in tests if o.chip == chip) for chip in ("esp32s3", "esp32c3")]
    assert (by_chip[0], set(by_chip[0].values()), len(tests) + 1) == (by_chip[1], {1}, collected), run.output
    assert [(o.board, o.broke) for o in run.outcomes("failed")] == [("c3-b", "robustness.no-hang")]
    assert [(o.board, o.reason) for o in run.outcomes("not-run")] == [("s3-b", "the bench disturbed it")]
    assert {trouble.partition(":")[0] for trouble in run.results.bench_errors} == {"s3-b"}
    assert Counter(o.board for o in run.outcomes("passed"))["c3-b"] >= 2  # the second came after the cycle
    assert [(board.flashes, board.power_cycles) for board in rack.boards.values()][2:] == [(1, 0), (1, 1)]
    assert [column[0] for column in matrix(run.results).columns] == ["esp32c3", "esp32s3"]
    names = [case.get("name") for case in ElementTree.parse(junit).iter("testcase")]
    assert (run.code, len(set(names)), sum(n.startswith("test_") for n in names)) == (
        1,
        len(names),
        collected,
    )


def test_a_board_that_is_dead_from_the_start_loses_no_test(tmp_path):
    waits = "def test_waits(mcp):\n    time.sleep(5)\n"
    with mock_rack(tmp_path, {**TWO, "lone": "esp32c3"}) as rack:
        rack.boards["two"].unplug()
        rack.boards["lone"].unplug()
        run = run_pytest(tmp_path, *rack.options, own_tests(tmp_path, waits), IDS)
    tests = [outcome for outcome in run.results.outcomes if not outcome.rule]
    assert {(o.board, o.status) for o in tests} == {("one", "passed"), ("lone", "not-run")}, run.output
    assert (run.code, sorted(text.partition(":")[0] for text in run.results.bench_errors)) == (
        10,
        ["lone", "two"],
    )
    grid = matrix(run.results)
    assert {row.cells.get(("esp32c3", "", "")) for row in grid.rows} == {"not-run", None}


def test_each_board_starts_on_a_revision_of_its_own_and_no_test_is_lost(tmp_path):
    revisions = ["2025-03-26", "2025-06-18", "2025-11-25"]
    together = own_tests(tmp_path, "def test_first(mcp):\n    meet(2)\n")
    arguments = [together, IDS, PING, f"--rootdir={ROOT}", f"--mcp-revision={','.join(revisions)}"]
    with mock_rack(tmp_path, TWO) as rack:
        run = run_pytest(tmp_path, *rack.options, *arguments)
    checks = [o for o in run.results.outcomes if o.requirement and not o.rule]
    times = Counter((o.requirement, o.case, o.revision) for o in checks)
    assert (run.code, set(times.values())) == (0, {1}), run.output
    assert set(Counter(key[:2] for key in times).values()) == {len(revisions)}
    first, second, shared = revisions
    for board, turns in {"one": [first, shared, second], "two": [second, shared, first]}.items():
        ran = [o.revision for o in checks if o.board == board]
        assert ran == sorted(ran, key=turns.index)


def test_a_board_that_hung_last_night_is_switched_off_and_on(tmp_path):
    with mock_rack(tmp_path, {"one": "esp32s3"}) as rack:
        rack.boards["one"].latch_up()
        run = run_pytest(tmp_path, *rack.options, PING)
    assert (run.code, rack.boards["one"].power_cycles) == (0, 1), run.output


def test_each_image_is_built_once_and_each_variant_flashed_on_one_board(tmp_path):
    calls = install_idf(tmp_path / "idf")
    variants = """
@pytest.mark.parametrize("number", range(2))
@pytest.mark.parametrize("name", [
    pytest.param(name, marks=pytest.mark.mcp_firmware(f"mcp_server:{name}"))
    for name in ("perf", "no_sse", "default")
])
def test_variant(mcp, name, number):
    meet(2)
"""
    env = {
        "PATH": f"{calls.parent}{os.pathsep}{os.environ['PATH']}",
        "MCP_HIL_CACHE": str(tmp_path / "cache"),
        "MCP_HIL_WIFI_SSID": "lab",
    }
    with mock_rack(tmp_path, TWO) as rack:
        nightly = ["--mcp-effort=nightly", "--mcp-revision=newest"]
        run = run_pytest(tmp_path, rack.options[0], *nightly, own_tests(tmp_path, variants), env=env)
    assert run.code == 0, run.output
    builds = [json.loads(line)["arguments"][-2].rpartition(".")[2] for line in calls.read_text().splitlines()]
    assert sorted(builds) == ["default", "no_sse", "perf"]
    flashed = Counter(device.firmware for device in run.results.devices)
    assert flashed == {"mcp_server": 2, "mcp_server:no_sse": 1, "mcp_server:perf": 1}
    assert run.output.count("Found esp32s3") == 4


def test_a_timing_has_the_air_to_itself(tmp_path):
    timed = """
def spend(kind):
    started = time.time()
    time.sleep(0.2)
    with open(HERE / "spans", "a") as file:
        print(kind, started, time.time(), file=file)

def test_first(mcp):
    meet(2)

@pytest.mark.perf
@pytest.mark.parametrize("number", range(3))
def test_timing(mcp, number):
    spend("perf")

@pytest.mark.parametrize("number", range(6))
def test_traffic(mcp, number):
    spend("traffic")
"""
    with mock_rack(tmp_path, {"one": "esp32s3", "two": "esp32c3"}) as rack:
        run = run_pytest(tmp_path, *rack.options, own_tests(tmp_path, timed))
    spans = [
        (k, float(a), float(b)) for k, a, b in map(str.split, (tmp_path / "spans").read_text().splitlines())
    ]
    overlapping = {(a[0], b[0]) for a in spans for b in spans if a is not b and a[1] < b[2] and b[1] < a[2]}
    assert (run.code, len(spans), overlapping - {("traffic", "traffic")}) == (0, 18, set()), run.output


def test_a_serial_transport_goes_to_the_board_that_is_wired_for_it(tmp_path):
    with mock_rack(tmp_path, TWO) as rack:
        rack.write_inventory([rack.entry("one"), rack.entry("two") | {"uart": "console"}])
        run = run_pytest(tmp_path, *rack.options, "--mcp-transport=streamable-http,uart", IDS)
    over_uart = {(o.board, o.status) for o in run.results.outcomes if o.transport == "uart" and not o.rule}
    assert (run.code, over_uart - {("two", "skipped")}) == (0, {("two", "passed")}), run.output


def test_the_packaged_suites_run_on_a_rack_and_a_rerun_line_works(tmp_path):
    with mock_rack(tmp_path, TWO, ["--fault", "abort-on-ping-with-empty-id"]) as rack:
        first = run_command("mcp-hil", "run", *rack.options, IDS, cwd=tmp_path)
        reruns = [line for line in first.output.splitlines() if line.lstrip().startswith("rerun ")]
        assert len(reruns) == 1, first.output
        again = run_command(*shlex.split(reruns[0])[1:], "-n0", cwd=tmp_path)
    assert (first.code, again.code, "collected 1 item" in again.output) == (1, 1, True), again.output


def test_a_worker_that_dies_costs_only_its_test(tmp_path):
    dies = """
@pytest.mark.parametrize("number", range(8))
def test_work(mcp, number):
    meet(2)
    if number == 3:
        os._exit(1)
"""
    with mock_rack(tmp_path, TWO) as rack:
        run = run_pytest(tmp_path, *rack.options, own_tests(tmp_path, dies))
    passed = sorted(o.case for o in run.outcomes("passed") if not o.rule)
    assert (run.code, passed) == (1, [f"work[{n}]" for n in range(8) if n != 3]), run.output
    assert "worker process died" in run.results.bench_errors[0]
    assert run.results.bench_errors[1].startswith("Tests with no result: 1,")
