"""The rules that hold each tool result to the outputSchema that its tool was listed with."""

from collections.abc import Iterator

from hil.arguments.json_schema import schema_of
from hil.client.reply import objects
from hil.client.rules.stateless import Judge
from hil.wire.jsonrpc import Json, dig
from hil.wire.revisions import is_stateless

CONFORMS = "tools.structured-conforms"
ERROR_SHAPE = "tools.error-structured"
MAX_TOOLS = MAX_TASKS = 10_000
_SINCE = "2025-06-18"

OutputSchemas = dict[tuple[str, str], Json]  # by revision and tool


def misfits(name: str, schema: Json, result: Json, revision: str) -> Iterator[str]:
    """How a result breaks its tool's outputSchema. One that is no object is left to schema.result."""
    if "structuredContent" not in result:
        yield f"{name} has an outputSchema, but returned no structuredContent."
    elif isinstance(result["structuredContent"], dict) or is_stateless(revision):
        for error in schema_of(schema).errors(result["structuredContent"]) or ():
            yield f"The structuredContent of {name} breaks {error.validator} at {error.json_path}."


class ToolResultRules:
    """Learns schemas from each tools/list, and applies them to results, also to those of tasks."""

    def __init__(self, judge: Judge, schemas: OutputSchemas) -> None:
        self._judge, self._schemas = judge, schemas
        self._task_tools: dict[str, str] = {}

    def result(self, result: Json, request: Json, revision: str) -> None:
        method = request["method"]
        if revision < _SINCE:
            return
        if method == "tools/list":
            self._learn(objects(result.get("tools")), revision)
        elif method == "tools/call" and isinstance(name := dig(request, "params", "name"), str):
            task_id = dig(result, "task", "taskId") or result.get("taskId")
            if not isinstance(task_id, str):
                self._apply(name, result, revision)
            elif len(self._task_tools) < MAX_TASKS:
                self._task_tools[task_id] = name
        elif tool := self._task_tools.get(str(dig(request, "params", "taskId"))):
            outcome = {"tasks/result": result, "tasks/get": result.get("result")}.get(method)
            if isinstance(outcome, dict):
                self._apply(tool, outcome, revision)

    def _learn(self, tools: list[Json], revision: str) -> None:
        seen = set()
        for tool in tools:
            key, schema = (revision, str(tool.get("name"))), tool.get("outputSchema")
            self._schemas.pop(key, None)
            # Of two tools with one name, either might be the one that runs.
            if isinstance(schema, dict) and key not in seen and len(self._schemas) < MAX_TOOLS:
                self._schemas[key] = schema
            seen.add(key)

    def _apply(self, name: str, result: Json, revision: str) -> None:
        schema = self._schemas.get((revision, name))
        if schema is None or result.get("resultType") == "input_required":
            return
        problems = list(misfits(name, schema, result, revision))
        if result.get("isError") in (True, "true"):
            misfit = problems and "structuredContent" in result
            text = f'The tool "{name}" has structuredContent in an error, and it breaks its outputSchema.'
            self._judge(ERROR_SHAPE, name, text if misfit else None)
            return
        if not problems:
            self._judge(CONFORMS, name, None)
        for problem in problems:
            self._judge(CONFORMS, problem, problem)
