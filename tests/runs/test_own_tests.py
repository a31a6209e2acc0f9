"""What docs/own-tests.md offers beyond one plain session, in both eras."""

import pytest

from tests.support.runs import run_command, run_pytest

pytestmark = pytest.mark.slow

OWN_TESTS = """
import json

THEME = {"action": "accept", "content": {"theme": "dark"}}


def test_roots(mcp_connect):
    assert "file:///a" in mcp_connect(roots=["file:///a"]).call_tool("self.server.roots_list").text


def test_sampling(mcp_connect):
    assert "Hello" in mcp_connect(sampling="Hello").call_tool("self.server.sampling_create").text
    assert "Hi" in mcp_connect(sampling=lambda params: "Hi").call_tool("self.server.sampling_create").text


def test_refusal(mcp_connect):
    assert mcp_connect(sampling=lambda params: None).call_tool("self.server.sampling_create").refused


def test_no_capability(mcp_connect):
    assert mcp_connect().call_tool("self.server.roots_list").refused


def test_task_that_asks(mcp_connect):
    asked = []
    mcp = mcp_connect(elicitation=lambda params: asked.append(params) or THEME)
    assert "dark" in mcp.start_task("self.server.elicitation_request").result().text
    assert [list(each["requestedSchema"]["properties"]) for each in asked] == [["theme"]]


def test_task_is_cancelled(mcp):
    task = mcp.start_task("hil.sleep", {"ms": 9000})
    assert (task.wait(timeout=0.05), task.get()["taskId"]) == ("working", task.id)
    assert not task.cancel().is_error
    assert task.wait() == "cancelled"
    assert task.result().is_error


def test_subscription(mcp, mcp_connect):
    status, other = mcp.watch_resource("device://status"), mcp_connect()
    assert not status.wait(0.05)
    other.call_tool("self.audio_speaker.set_volume", {"volume": 7})
    assert status.wait()
    assert json.loads(status.read())["audio_speaker"]["volume"] == 7
    assert status.close()
    other.call_tool("self.audio_speaker.set_volume", {"volume": 8})
    assert (status.wait(0.05), status.updates) == (False, 1)
"""


def test_clients_tasks_and_subscriptions(tmp_path):
    (tmp_path / "test_own.py").write_text(OWN_TESTS)
    run = run_pytest(tmp_path, "--mcp-revision=2025-11-25,2026-07-28", cwd=tmp_path)
    assert run.code == 0, run.output
    assert sum(not outcome.rule for outcome in run.outcomes("passed")) == 14, run.output


def test_mcp_hil_run_names_own_tests_from_the_current_folder(tmp_path):
    (tmp_path / "sub").mkdir()
    files = ["test_a.py", "sub/test_b.py"]
    for name in files:
        (tmp_path / name).write_text("def test_it(mcp): pass")
    run = run_command("mcp-hil", "run", "--collect-only", "-q", *files, cwd=tmp_path)
    assert run.output.splitlines()[:2] == [f"{name}::test_it" for name in files], run.output
