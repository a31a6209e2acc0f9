"""What is due for one message. It follows from the bytes alone, so it holds for shrunk cases too."""

import re
from collections.abc import Iterator
from typing import Any

from jsonschema import ValidationError

from hil.client.reply import Sent
from hil.fuzz.spans import nesting, spans
from hil.fuzz.steps import Step
from hil.fuzz.surface import Surface, Tool
from hil.fuzz.target import ACCEPTED, INTERNAL, Symptom
from hil.text import printable
from hil.wire import jsonrpc
from hil.wire.jsonrpc import INTERNAL_ERROR, Json, dig

# Rules that hold whatever was sent, and those that hold only where the request's meaning is plain.
ALWAYS = ("jsonrpc.utf8", "jsonrpc.valid-json", "jsonrpc.envelope", "jsonrpc.result-xor-error")
IF_PLAIN = (
    *ALWAYS,
    "jsonrpc.error-object",
    "jsonrpc.response-id",
    "jsonrpc.one-response",
    "schema.result",
    "tools.structured-conforms",
)

PLAIN_DEPTH = 9
_LARGE = 20
_PARSERS_DIFFER = re.compile(rb"\\u0000|\\u[dD][89a-fA-F]|[:,\[]-?(?:[\d.]{19}|[\d.]+[eE][-+]?\d{3})")
_BREACHES = {
    "type": "a wrong type",
    "required": "a missing argument",
    **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], "a number out of range"),
    **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], "a wrong length"),
    **dict.fromkeys(["enum", "const", "pattern", "multipleOf", "uniqueItems"], "a value that is not allowed"),
}


def is_plain(payload: bytes) -> bool:
    """Whether parsers agree on what this valid JSON means."""
    paths = [span.path for span in spans(payload)]
    shallow = max(map(len, paths), default=0) <= PLAIN_DEPTH
    return shallow and len(set(paths)) == len(paths) and not _PARSERS_DIFFER.search(payload)


def rules_for(payload: bytes, *, plain: bool) -> tuple[str, ...]:
    if plain:
        return IF_PLAIN
    # An echo of it would be too deep for the tester to read.
    too_deep = payload.count(b"[") + payload.count(b"{") > 80 and nesting(payload) > 80
    return ALWAYS[:1] if too_deep else ALWAYS


def is_owed_a_reply(sent: Sent) -> bool:
    if not (sent.regular and sent.requests):
        return False
    request = sent.requests[0]
    return type(request["id"]) in (int, str) and not request["method"].startswith("notifications/")


def cause_of_bad_utf8(step: Step, tool: Tool | None) -> str:
    """One habit shows in many methods, and should be one finding."""
    if jsonrpc.decode(step.payload).utf8_problem or not all((v or "").isascii() for _, v in step.headers):
        return "bytes that are not UTF-8 are echoed"
    return f"{tool.name if tool else 'a reply'} breaks a character"


class ToolOracle:
    """Judges the replies to tool calls against the tools' schemas."""

    def __init__(self, surface: Surface) -> None:
        self._surface = surface
        self.always_fail: set[str] = set()  # with an internal error, which is then their way to refuse

    def tool_of(self, sent: Sent) -> Tool | None:
        if not (sent.regular and sent.requests) or sent.requests[0]["method"] != "tools/call":
            return None
        return self._surface.tool_named(dig(sent.requests[0], "params", "name"))

    def may_be_slow(self, sent: Sent) -> bool:
        """A large number may be a count of steps, or a duration that we did not recognise."""
        arguments = dig(sent.requests[0], "params", "arguments") if self.tool_of(sent) else None
        return any(abs(number) >= _LARGE for number in _numbers(arguments))

    def judge(self, sent: Sent) -> Symptom | None:
        tool = self.tool_of(sent)
        if (
            tool is None
            or not sent.replies
            or (params := sent.requests[0]["params"]).keys() - {"name", "arguments", "_meta"}
        ):
            return None
        reply, arguments = sent.replies[0], params.get("arguments", {})
        failed = dig(reply.message, "error", "code") == INTERNAL_ERROR and tool.name not in self.always_fail
        if reply.needs_input or (reply.refused and not failed) or not isinstance(arguments, dict):
            return None
        errors = tool.schema.errors(arguments)
        if failed:
            text = f"{tool.name} answered valid arguments with error {INTERNAL_ERROR}."
            return Symptom(INTERNAL, text) if errors == [] else None
        if error := next(filter(_is_beyond_doubt, errors or ()), None):
            breach = _BREACHES[str(error.validator)]
            where = ".".join(step for step in error.absolute_path if isinstance(step, str))
            text = reply.acceptance_of(tool.name, f"{breach} in {printable(where, 80)}" if where else breach)
            # An SDK that fills in what is mistyped or missing does so for every tool.
            who = "a tool" if error.validator in ("type", "required") else tool.name
            return Symptom(ACCEPTED, text, cause=f"{who} accepts {breach}", certain=True)
        return None


def _is_beyond_doubt(error: ValidationError) -> bool:
    """Not so for what a server may convert without loss, or overlook without having to guess."""
    node: Any = error.schema
    value: Any = error.instance
    if error.validator == "required":
        absent = [name for name in node["required"] if name not in value]
        return any("default" not in (dig(node, "properties", name) or {}) for name in absent)
    if value is None:
        return False  # many take null for left out; tools.validate-input tries it where that is no excuse
    if error.validator == "type":
        return not _converts(value, node["type"] if isinstance(node["type"], list) else [node["type"]])
    if error.validator in ("enum", "const"):
        allowed = [str(option).lower() for option in node.get("enum", [node.get("const")])]
        return (
            isinstance(value, str | int | float)
            and not isinstance(value, bool)
            and str(value).lower() not in allowed
        )
    if error.validator in ("pattern", "minLength"):  # these depend on whether bytes or characters are counted
        return isinstance(value, str) and value.isascii() and value.isprintable()
    if error.validator == "multipleOf":
        return type(value) is int and abs(value) < 2**24
    return error.validator in _BREACHES and not _rounds_to(value, error.validator_value)


def _converts(value: object, kinds: list[str]) -> bool:
    if isinstance(value, str):
        readable = re.fullmatch(
            r"\s*([-+.\d][\w.+-]*|true|false|null|nan|inf|yes|no|on|off|[tfyn]|)\s*", value, re.I
        )
        return bool(readable) or jsonrpc.decode(value.encode(errors="replace")).json_problem is None
    if isinstance(value, bool):
        return not {"integer", "number", "string"}.isdisjoint(kinds)
    if isinstance(value, int | float):
        return not {"string", "boolean"}.isdisjoint(kinds) or (
            "integer" in kinds and _rounds_to(value, round(value))
        )
    return False


def _rounds_to(value: object, limit: Any) -> bool:
    """A float in C has seven digits."""
    return isinstance(value, float) and value != limit and abs(value - limit) <= 1e-6 * max(abs(limit), 1)


def _numbers(value: Json | list[Any] | object) -> Iterator[float]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _numbers(member)
    elif isinstance(value, int | float):
        yield value
