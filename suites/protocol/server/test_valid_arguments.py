"""Valid arguments that firmware which scans JSON by hand misreads. Each follows a plain call that worked."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pytest

from hil.arguments.generate import valid_arguments
from hil.arguments.json_schema import schema_of
from hil.client.connection import next_id
from hil.client.finding import Finding
from hil.client.reply import Sent
from hil.client.tool_policy import NO_SUCH_TOOL, is_marked_read_only
from hil.device.context import CheckContext
from hil.errors import NoReply, Violation
from hil.plugin import requirement
from hil.wire import jsonrpc
from hil.wire.jsonrpc import INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, Json, dig
from suites.protocol.server.support.offerings import success
from suites.support.checks import expect_none, requires, some
from suites.support.full_client import full_client
from suites.support.tool_effect import Effect
from suites.support.tool_survey import SLOW_S, effects

pytestmark = [pytest.mark.conformance, requires("tools")]

QUICK_TOOLS = 2
FREE_TEXT = "a"  # what is generated for a string that may be anything
HEAD, TAIL = "qzj", "jzq"  # around each text, to find it in a reply
SHORT_TEXT = 10  # texts up to this length share a control
TEXTS = {
    "a quote in a string": f'{HEAD}"{TAIL}',
    "a closing brace in a string": f"{HEAD}}}]{TAIL}",
    "an opening brace in a string": f"{HEAD}{{[{TAIL}",
    "a backslash at the end of a string": f"{HEAD}{TAIL}\\",
    "a comma and a colon in a string": f"{HEAD}{TAIL},a:a",
    "JSON in a string": f'{HEAD}{{"name":"{NO_SUCH_TOOL}","id":1}}{TAIL}',
    "a member's name as a string": "name",
}
DECOYS = {"id": 1, "method": "a", "name": NO_SUCH_TOOL, "arguments": {"a": {}}}
ENVELOPE_KEYS = {"id", "method", "name", "params", "arguments"}
_PLACEHOLDER = "mcp-hil-arguments"
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_MARKS = re.compile(r'\\["\\]|[{}\[\],:]')
# A tool may dislike a value. These words say that it never got the value.
_MISREAD = re.compile(
    r"pars(e|ing)|malformed|(invalid|bad) json|missing|is required|(unknown|no such) tool|tool not found",
    re.I,
)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


@dataclass
class _Variant:
    """One way to write a call's arguments, and the plain way that is its control."""

    label: str
    odd: str
    plain: str
    means_the_same: bool = False
    name_last: bool = False


@requirement("tools.any-arguments")
def test_text_that_looks_like_json_is_taken(mcp_context: CheckContext) -> None:
    _try(mcp_context, _contents, "no allowed tool takes free text or a free object: allow one that does")


@requirement("tools.any-arguments")
def test_arguments_are_taken_in_any_spelling(mcp_context: CheckContext) -> None:
    _try(mcp_context, _spellings, "no allowed tool succeeds with arguments: allow one that does")


def _contents(effect: Effect) -> Iterator[_Variant]:
    schema, arguments = schema_of(effect.tool["inputSchema"]), _with_optional_text(effect)
    for label, text in TEXTS.items():
        odd = _with_text(arguments, text)
        if odd != arguments and schema.accepts(odd):
            # No shorter, since a tool may cut what is too long.
            letters = HEAD.ljust(max(len(text), SHORT_TEXT) - len(TAIL), "a") + TAIL
            yield _Variant(label, _compact(odd), _compact(_with_text(arguments, letters)))
    for name in [name for name, value in arguments.items() if value == {}][:1]:
        free = not dig(schema.root, "properties", name, "properties")
        if free and schema.accepts(odd := arguments | {name: DECOYS}):
            plain = _compact(arguments | {name: {"a": 1}})
            yield _Variant("members called id, method and name in an argument", _compact(odd), plain)


def _spellings(effect: Effect) -> Iterator[_Variant]:
    if arguments := effect.arguments:
        plain = _compact(arguments)
        spaced = json.dumps(arguments, separators=(" , ", " : "))
        yield _Variant("spaces between its arguments", f"{{ {spaced[1:-1]} }}", plain, True)
        yield _Variant("its arguments before its name", plain, plain, True, name_last=True)
        if len(arguments) > 1:
            yield _Variant(
                "its arguments in another order", _compact(dict([*arguments.items()][::-1])), plain, True
            )


def _with_optional_text(effect: Effect) -> Json:
    schema = effect.tool["inputSchema"]
    names = list(schema["properties"]) if isinstance(schema.get("properties"), dict) else []
    full = valid_arguments(effect.tool | {"inputSchema": schema | {"required": names}}) or {}
    return {name: value for name, value in full.items() if value == FREE_TEXT} | effect.arguments


def _with_text(value: object, text: str) -> object:
    if isinstance(value, dict):
        return {name: _with_text(member, text) for name, member in value.items()}
    if isinstance(value, list):
        return [_with_text(item, text) for item in value]
    return text if value == FREE_TEXT else value


def _try(context: CheckContext, variants_of: Callable[[Effect], Iterator[_Variant]], why_none: str) -> None:
    usable = [
        effect
        for effect in effects(context)
        if effect.succeeded and not effect.failure and effect.seconds < SLOW_S
        if isinstance(effect.tool.get("inputSchema"), dict)
    ]
    usable.sort(key=_priority)
    caller, findings, tried = _Caller(context), list[str](), list[Effect]()
    for effect in usable:
        if len(tried) == QUICK_TOOLS and not context.settings.nightly:
            break
        variants = [each for each in variants_of(effect) if caller.control(effect.name, each.plain)]
        tried += [effect] if variants else []
        for variant in variants:
            if finding := caller.compare(effect.name, variant):
                findings.append(finding)
            if caller.met_silence:  # each further one would cost a deadline
                expect_none(findings)
    some(tried, why_none)
    expect_none(findings)


def _priority(effect: Effect) -> tuple[bool, bool, int]:
    """First the tools with an argument that is named like a member of the request."""
    read_only = is_marked_read_only(effect.tool)
    return ENVELOPE_KEYS.isdisjoint(effect.arguments), not read_only, -len(effect.arguments)


class _Caller:
    """Calls tools with arguments that are given as JSON text."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._mcp = full_client(context)
        self._controls: dict[tuple[str, str], Sent] = {}
        self.met_silence = False

    def control(self, name: str, plain: str) -> bool:
        if (name, plain) not in self._controls:
            self._controls[name, plain] = self._call(name, plain)
        return success(self._controls[name, plain]) is not None

    def compare(self, name: str, variant: _Variant) -> Finding | None:
        control = self._controls[name, variant.plain]
        sent = self._call(name, variant.odd, name_last=variant.name_last)
        if sent.unreadable:  # jsonrpc.valid-json reports an echo that is not escaped
            return None
        if success(sent):
            if TAIL in _said(control) and HEAD in _said(sent) and TAIL not in _said(sent):
                return Finding(
                    f"With {variant.label}, {name} got only the start of the string.", control, sent
                )
            return None
        if not (variant.means_the_same or _was_misread(sent) or self._takes_escaped(name, variant.odd)):
            return None
        if not success(self._call(name, variant.plain)):  # the tool has stopped taking any call
            return None
        return Finding(f"With {variant.label}, a valid call of {name} got {sent.summary}.", control, sent)

    def _takes_escaped(self, name: str, arguments: str) -> bool:
        """To a parser these are the same values. So if they are taken, it was not the tool that minded."""
        escaped = _STRING.sub(lambda found: _MARKS.sub(_as_escape, found[0][1:-1]).join('""'), arguments)
        if escaped == arguments or success(self._call(name, arguments)):  # it may only have been busy
            return False
        return success(self._call(name, escaped)) is not None

    def _call(self, name: str, arguments: str, *, name_last: bool = False) -> Sent:
        members = [("name", name), ("arguments", _PLACEHOLDER)]
        params = dict(members[::-1] if name_last else members)
        payload = self._mcp.encode(jsonrpc.request(next_id(), "tools/call", params))
        sent = self._mcp.send(payload.replace(f'"{_PLACEHOLDER}"'.encode(), arguments.encode()))
        try:
            self._mcp.reply_to(sent, grace=False)
        except NoReply:
            self.met_silence |= not sent.delivery.finished
            self._context.release(self._mcp)
            if not self._context.device.health.answers(self._context.transport):
                raise
            self._mcp = full_client(self._context)
        except Violation:
            pass  # a rule has reported it
        return sent


def _as_escape(mark: re.Match[str]) -> str:
    return f"\\u{ord(mark[0][-1]):04x}"


def _said(sent: Sent) -> str:
    reply = sent.replies[0]
    return str(dig(reply.message, "error", "message")) if reply.is_error else reply.text


def _was_misread(sent: Sent) -> bool:
    if not sent.replies:
        return True
    code = dig(sent.replies[0].message, "error", "code")
    said = _said(sent).replace(NO_SUCH_TOOL, "")[:1000]
    return code in (PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND) or bool(_MISREAD.search(said))
