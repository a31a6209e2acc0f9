"""Finding out what tools do, on a server whose messages do not come neatly with a reply."""

import sys

import pytest

from hil.data import SUITES
from tests.support import peers
from tests.support.runs import run_pytest

pytestmark = pytest.mark.slow

REPORT_EFFECTS = """
from suites.support.tool_survey import effects
from suites.support.tool_survey import messages_seen

def test_report(mcp_context):
    mcp_context.data["causes"] = {effect.name: sorted(effect.causes) for effect in effects(mcp_context)}
    mcp_context.data["failed"] = [effect.name for effect in effects(mcp_context) if effect.failure]
    mcp_context.data["updates"] = len(messages_seen(mcp_context, "notifications/resources/updated"))
"""


@pytest.fixture
def options():
    port = peers.free_port()
    with peers.serving([sys.executable, peers.HERE / "restless_server.py", str(port)], port, "/mcp") as url:
        yield [f"--mcp-url={url}", "--mcp-timeout=2", "--mcp-revision=2025-11-25"]


def test_each_message_is_traced_to_its_cause(tmp_path, options):
    (check := tmp_path / "test_report.py").write_text(REPORT_EFFECTS)
    run = run_pytest(tmp_path, check, *options, "--mcp-allow-tool=*")
    (found,) = [outcome.data for outcome in run.outcomes("passed") if outcome.data]
    assert found["causes"] == {
        "idle": [],
        "late": ["notifications/resources/list_changed"],
        "bystander": [],
        "stuck": [],
        "toggle": ["notifications/message"],
        "last": [],
    }
    assert found["failed"] == ["stuck"]
    assert found["updates"] > 0


def test_only_real_defects_are_found_among_timers(tmp_path, options):
    checks = [SUITES / "protocol/server" / name for name in ("test_subscriptions.py", "test_logging.py")]
    run = run_pytest(tmp_path, *checks, *options, "--mcp-allow-tool=toggle", "--mcp-allow-tool=late")
    defects = {"resources.updated-only-subscribed", "logging.level-respected", "logging.invalid-level"}
    assert run.broken() <= defects, run.output
    assert run.broken() >= defects - {"logging.invalid-level"}, run.output
