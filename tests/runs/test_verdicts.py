"""The table of verdicts, seen from a user's project."""

import subprocess
import sys
import textwrap
import xml.etree.ElementTree as ET

import pytest

from hil.cli.main import main
from tests.support.runs import clean_environment, run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

pytestmark = pytest.mark.slow

PANIC = "--mcp-sim-fault=panic-on-first-ping-with-empty-id"
MANY_PINGS = """
    @pytest.mark.parametrize("n", range(5))
    def test_ping(mcp, n):
        assert mcp.request("no/such").is_error
"""


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, **options):
        imports = "import pytest\nfrom hil.plugin import requirement\n"
        (tmp_path / "test_mine.py").write_text(imports + textwrap.dedent(source))
        if not any(each.startswith(("--mcp-url", "--mcp-revision")) for each in arguments):
            arguments = (*arguments, "--mcp-revision=2025-11-25")  # the simulator's newest has no ping
        return run_pytest(tmp_path, *arguments, cwd=tmp_path, **options)

    return run


def error_without_message(message, _):
    if message and message.get("method") == "no/such":
        return http({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601}})
    return minimal_mcp(message)


def test_a_project_that_does_not_use_the_plugin_is_left_alone(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys, pytest\n"
        "@pytest.fixture\n"
        "def mcp(): return 1\n"
        "def test_it(mcp): assert not {'hil.device', 'hil.bench', 'pydantic', 'h11'} & set(sys.modules)\n"
    )
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "MCP" not in done.stdout
    assert not (tmp_path / "mcp-report").exists()


def test_a_broken_should_warns_and_fails_only_when_strict(run):
    source = """
        @requirement("tools.name-length")
        def test_it(mcp):
            assert not mcp, "Too long."
    """
    lenient = run(source)
    assert (lenient.code, "Too long (tools.name-length)" in lenient.output) == (0, True)
    assert run(source, "--mcp-strict").code == 1


def test_one_defect_in_every_reply_fails_one_test_whatever_is_selected(run):
    with scripted(error_without_message) as url:
        done = run(MANY_PINGS, f"--mcp-url={url}", "-k", "test_ping")
    assert done.code == 1
    assert "Failed: 1 cause." in done.output
    assert [(o.requirement, o.count, o.seen_in) for o in done.outcomes("failed")] == [
        ("jsonrpc.error-object", 5, "ping[0]")
    ]
    assert "1 failed" in done.output


def test_a_broken_handshake_fails_one_test(run):
    def answer(message, _):
        return http({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32603, "message": "no"}})

    with scripted(answer) as url:
        done = run(MANY_PINGS, f"--mcp-url={url}")
    assert (done.code, done.broken(), "1 failed" in done.output) == (1, {"lifecycle.initialize"}, True)


@pytest.mark.parametrize("body", ["crash(mcp); yield", "yield; crash(mcp)"], ids=["setup", "teardown"])
def test_a_crash_in_a_fixture_is_a_failure_not_an_error(run, body):
    source = f"""
        def crash(mcp): mcp.request("ping", id="")
        @pytest.fixture
        def mine(mcp): {body}
        def test_first(mine): pass
        def test_second(mcp): mcp.request("ping")
    """
    done = run(source, PANIC, "--junitxml=junit.xml")
    assert [(o.case, o.broke) for o in done.outcomes("failed")] == [("first", "robustness.no-crash")]
    suite = ET.parse(done.folder.parent / "junit.xml").find("testsuite")
    assert (done.code, suite.get("failures"), suite.get("errors")) == (1, "1", "0")


def test_a_hang_fails_its_test_and_the_run_goes_on(run):
    source = """
        def test_first(mcp): mcp.request("ping", id="")
        def test_second(mcp): mcp.request("ping")
    """
    done = run(source, "--mcp-sim-fault=hang-on-ping-with-empty-id", "--mcp-timeout=2")
    assert [(o.case, o.broke) for o in done.outcomes("failed")] == [("first", "robustness.no-hang")]
    assert "second" in [outcome.case for outcome in done.outcomes("passed")]


def test_the_fixtures_for_users_own_tests(run):
    source = """
        def test_reset(mcp, mcp_board):
            mcp.call_tool("self.audio_speaker.set_volume", {"volume": 7})
            assert '"volume":7' in mcp.call_tool("self.get_device_status").text.replace(" ", "")
            mark = mcp_board.console.mark()
            mcp_board.reset()
            mcp_board.console.expect("rst:", since=mark, timeout=5)
            assert '"volume":7' not in mcp.call_tool("self.get_device_status").text.replace(" ", "")
        def test_raw(mcp_transport):
            assert mcp_transport.request("POST", b"{}", headers={"Origin": "http://a.invalid"}).status == 403
        def test_wrong(mcp):
            assert mcp.request("ping").result == {"mine": 1}
        @pytest.mark.xfail
        def test_expected(mcp):
            assert not mcp
    """
    done = run(source)
    assert [outcome.case for outcome in done.outcomes("failed")] == ["wrong"], done.output
    assert all(text in done.output for text in ("assert {} == {'mine': 1}", "MCP traffic", "1 xfailed"))


def test_accepted_failures_are_expected_until_they_are_fixed(run, tmp_path):
    profile = tmp_path / "device.toml"
    profile.write_text("# Mine.\nallow_tools = ['a']\n")
    source = (
        MANY_PINGS
        + """
    @requirement("ping.empty-result")
    def test_check(mcp):
        assert "message" in mcp.request("no/such").message["error"], "No message."
    """
    )
    with scripted(error_without_message) as url:
        failing = run(source, f"--mcp-url={url}")
        assert (failing.code, main(["accept", str(failing.folder), str(profile)])) == (1, 0)
        accepted = run(source, f"--mcp-url={url}", f"--mcp-profile={profile}")
    assert (accepted.code, "2 xfailed" in accepted.output) == (0, True), accepted.output

    fixed = run(source, f"--mcp-profile={profile}")
    assert (fixed.code, [outcome.stale for outcome in fixed.outcomes("failed")]) == (1, [True, True])
    main(["accept", str(fixed.folder), str(profile)])
    assert profile.read_text().strip() == "format = 2\n# Mine.\nallow_tools = ['a']"


def test_tools_that_were_not_allowed_are_named(run):
    tools = [{"name": "motor; rm", "inputSchema": {"type": "object"}}]
    with scripted(lambda message, _: minimal_mcp(message, tools)) as url:
        done = run("def test_it(mcp): mcp.allowed_tools()", f"--mcp-url={url}")
    assert (done.code, "  --mcp-allow-tool='motor; rm'" in done.output) == (0, True), done.output


def test_an_allowed_name_that_fits_no_tool_is_pointed_out(run, tmp_path):
    allowed = ["--mcp-allow-tool=self.screen.*", "--mcp-allow-tool=self.sceen.set_rgb"]
    (profile := tmp_path / "device.toml").write_text(
        'allow_tools = ["fna", "x.*"]\nallow_few_calls = "rely*"'
    )
    done = run("def test_it(mcp): mcp.allowed_tools()", *allowed, f"--mcp-profile={profile}")
    told = [line.split()[0] for line in done.output.splitlines() if "matches no tool" in line]
    assert (done.code, told) == (0, ["fna", "rely*", "self.sceen.set_rgb"]), done.output


def test_an_unknown_fault_is_a_bad_option(run):
    done = run(MANY_PINGS, "--mcp-sim-fault=boot-lop")
    assert (done.code, done.output.count("Did you mean boot-loop?")) == (4, 1), done.output


def test_a_token_reaches_no_output_even_when_the_device_echoes_it(run, tmp_path):
    def echoing(message, headers):
        if message and message.get("method") == "ping":
            return http(
                {"jsonrpc": "2.0", "id": message["id"], "result": {"\x1b[2J": headers["Authorization"]}}
            )
        return minimal_mcp(message)

    source = "def test_it(mcp): assert mcp.request('ping').result == {}"
    with scripted(echoing) as url:
        header = "--mcp-header=Authorization: Bearer tok3n-value"
        done = run(source, f"--mcp-url={url}", header, "--junitxml=report/junit.xml")
    everything = done.output + "".join(file.read_text() for file in done.folder.iterdir())
    assert done.code == 1
    assert "tok3n" not in everything
    assert "\x1b" not in everything


def test_a_revision_that_the_device_lacks_is_not_a_green_run(run):
    with scripted(lambda message, _: minimal_mcp(message)) as url:
        done = run(MANY_PINGS, f"--mcp-url={url}", "--mcp-revision=2025-03-26")
    assert (done.code, "Its newest revision is 2025-11-25" in done.output) == (4, True)


def test_a_bad_ini_value_gives_one_message(run, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nmcp_effort = hard\n")
    done = run(MANY_PINGS)
    assert (done.code, done.output.count("quick, nightly"), "Traceback" in done.output) == (4, 1, False)


def test_workers_share_one_report(run):
    source = """
        @pytest.mark.parametrize("n", range(5))
        def test_it(mcp, n):
            mcp.request("ping")
    """
    done = run(source, "--mcp-sim-fault=undeclared-list-change", "-n2", "--junitxml=junit.xml")
    [failure] = done.outcomes("failed")
    assert (done.code, failure.requirement, failure.count >= 5) == (1, "lifecycle.negotiated-only", True)
    assert {f"it[{n}]" for n in range(5)} <= {outcome.case for outcome in done.outcomes("passed")}


def test_workers_do_not_share_one_device(run):
    with scripted(error_without_message) as url:
        done = run(MANY_PINGS, f"--mcp-url={url}", "-n2")
    assert (done.code, "--mcp-bench" in done.output) == (4, True)
