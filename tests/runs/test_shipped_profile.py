"""What the profile of mcp-c-sdk has to cover on boards that its own runs did not have."""

from tests.support.runs import run_pytest


def test_a_stack_that_120_levels_overflow_is_the_sdks_known_defect(tmp_path):
    """On Xtensa, they overflow the 8 KB of Espressif's example."""
    done = run_pytest(
        tmp_path,
        *("suites/protocol/server/test_worst_case.py", "-k", "120-open-brackets"),
        *("--mcp-sim-fault=stack-overflow-on-deep-nesting", "--mcp-profile=mcp-c-sdk-2.0.1"),
        "--mcp-transport=streamable-http",
    )
    assert (done.code, [outcome.broke for outcome in done.outcomes("known")]) == (0, ["robustness.no-crash"])
