"""Green means tested: a run in which checks were prevented never exits 0."""

import textwrap

import pytest

from hil.cli.main import main
from tests.support.runs import run_pytest
from tests.support.scripted_http import http, minimal_mcp, scripted

pytestmark = pytest.mark.slow

IMPORTS = (
    "import pytest\nfrom hil.errors import CheckPrevented, SkipCheck\nfrom hil.plugin import requirement\n"
)


@pytest.fixture
def run(tmp_path):
    def run(source, answer, *arguments, accepting=False):
        """With `accepting`, it is the second run, after the failures of the first were accepted."""
        (tmp_path / "test_mine.py").write_text(IMPORTS + textwrap.dedent(source))
        with scripted(answer) as url:
            done = run_pytest(tmp_path, f"--mcp-url={url}", *arguments, cwd=tmp_path)
            if not accepting:
                return done
            profile = tmp_path / "device.toml"
            assert (done.code, main(["accept", str(done.folder), str(profile)])) == (1, 0), done.output
            return run_pytest(
                tmp_path, f"--mcp-url={url}", f"--mcp-profile={profile}", *arguments, cwd=tmp_path
            )

    return run


def refusing(method):
    def answer(message, _):
        if message and message.get("method") == method:
            return http({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32603, "message": "no"}})
        return minimal_mcp(message)

    return answer


def test_a_prevented_check_makes_the_run_incomplete(run):
    source = """
        def test_held(mcp): pass
        def test_does_not_apply(mcp): raise SkipCheck("it has no prompts")
        def test_prevented(mcp): raise CheckPrevented("the moon is down")
    """
    done = run(source, refusing(None))
    counts = done.results.counts
    first_line = f"Incomplete: 1 of {counts['passed'] + 1} checks did not run, as the moon is down."
    assert (done.code, f"=\n{first_line}\n" in done.output) == (11, True), done.output
    for name in ("report.html", "summary.md"):
        text = (done.folder / name).read_text()
        assert (first_line in text, "Passed" in text) == (True, False)


def test_checks_that_wait_on_a_known_failure_count_as_known(run):
    done = run("def test_it(mcp): mcp.tools()", refusing("tools/list"), accepting=True)
    assert (done.code, [o.blocked_by for o in done.outcomes("known") if not o.rule]) == (0, ["tools.list"])


def test_checks_lost_to_a_device_that_refuses_clients_are_never_known(run):
    done = run("def test_it(mcp): pass", refusing("initialize"), accepting=True)
    assert (done.code, [outcome.case for outcome in done.outcomes("not-run")]) == (11, ["it"]), done.output
