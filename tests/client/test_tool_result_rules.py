"""Each tool result is held to the outputSchema that any session was given."""

import pytest

from hil.client.rules.tool_results import CONFORMS, ERROR_SHAPE, ToolResultRules
from hil.client.transcript import Transcript
from hil.wire.jsonrpc import request

TOOL = {"name": "t", "outputSchema": {"type": "object", "required": ["n"]}}
CALL, FETCH = request(1, "tools/call", {"name": "t"}), request(2, "tasks/result", {"taskId": "7"})
POLL = request(2, "tasks/get", {"taskId": "7"})
FITS, MISFIT = {"structuredContent": {"n": 1}}, {"structuredContent": {}}
CASES = {
    "fits": ([(CALL, FITS)], set()),
    "misfit": ([(CALL, MISFIT)], {CONFORMS}),
    "missing": ([(CALL, {})], {CONFORMS}),
    "plain-error": ([(CALL, {"isError": True})], set()),
    "fitting-error": ([(CALL, FITS | {"isError": True})], set()),
    "misfit-error": ([(CALL, MISFIT | {"isError": True})], {ERROR_SHAPE}),
    "asks-for-input": ([(CALL, {"resultType": "input_required"})], set()),
    "task-runs": ([(CALL, {"task": {"taskId": "7"}}), (POLL, {"status": "working"})], set()),
    "task-misfit": ([(CALL, {"task": {"taskId": "7"}}), (FETCH, MISFIT)], {CONFORMS}),
    "extension-task-misfit": ([(CALL, {"taskId": "7"}), (POLL, {"result": MISFIT})], {CONFORMS}),
    "schema-withdrawn": ([(request(3, "tools/list"), {"tools": [{"name": "t"}]}), (CALL, {})], set()),
}


@pytest.mark.parametrize(("exchanges", "broken"), CASES.values(), ids=CASES)
def test_results_break_only_these_rules(exchanges, broken):
    transcript, schemas = Transcript(), {}
    ToolResultRules(transcript.judge, schemas).result(
        {"tools": [TOOL]}, request(0, "tools/list"), "2025-11-25"
    )
    rules = ToolResultRules(transcript.judge, schemas)
    for asked, result in exchanges:
        rules.result(result, asked, "2025-11-25")
    assert {requirement for requirement, _ in transcript.breaches} == broken
