"""Names a crash or hang by the kind of its input, for when no backtrace tells which are one.

Firmware that fails on a plain kind, such as text that is not JSON, fails on many odder inputs too. These
then show no cause of their own.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from hil.report.results import Traffic
from hil.wire.jsonrpc import dig, is_request_id

_NOT_JSON = "on text that is not JSON"
_NO_OBJECT = "on a message that is no JSON object"
_BATCH = "on a batch"
_NO_METHOD = "on a message with no method name"
_NO_VERSION = "on a message with no version string"
_ODD_ID = "on an id that is no string or integer"
_STRING_ID = "on an id that is a string"
_UNKNOWN_METHOD = "on a method that it does not have"
_LONG = "on a long message"
_LONG_HEADER = "on a long header"
_WITH_ADVICE = {
    f"robustness.no-crash/{_LONG}": "robustness.no-crash/long-message",
    f"robustness.no-crash/{_NOT_JSON}": "robustness.no-crash/not-json",
    f"robustness.no-crash/{_NO_VERSION}": "robustness.no-crash/version-not-a-string",
    f"robustness.no-hang/{_NO_VERSION}": "robustness.no-crash/version-not-a-string",
}
_UNREADABLE = (_NOT_JSON, _NO_OBJECT, _NO_METHOD, _NO_VERSION)  # a failed parse leaves no members

# The methods that a device has, by the capability that promises them. Any other may be missing.
_METHODS = {
    "": ("initialize", "notifications/initialized", "ping", "tools/list", "tools/call"),
    "resources": ("resources/list", "resources/read"),
    "prompts": ("prompts/list", "prompts/get"),
    "completions": ("completion/complete",),
    "logging": ("logging/setLevel",),
    "tasks": ("tasks/get", "tasks/result"),
}
# Firmware takes these for granted before it comes to any one tool, prompt or resource.
_NEEDED_STRING = {
    "initialize": "protocolVersion",
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "resources/subscribe": "uri",
    "resources/unsubscribe": "uri",
    "tasks/get": "taskId",
    "tasks/result": "taskId",
    "tasks/cancel": "taskId",
    "logging/setLevel": "level",
}
_TAKE_NO_TEXT = ("ping", "tools/list")  # so no buffer of theirs can be what is too small
_MADE_UP_METHOD = re.compile(r"(notifications/)?mcp-hil/[\w-]+")
_PLAIN_ID = re.compile(r"[a-z0-9]{1,8}")
_REMARK = re.compile(r"^\([^)]*\) ?")
_NOTE = re.compile(r"HTTP [A-Z]|\((?!an empty message)")
_LONG_RUN = re.compile(r"<\d{4,} times \w>")  # as the fuzzer shows one
_LONG_VALUE = re.compile(r"([A-Z][\w-]*): (?:\w{200}|<\d{3,} times \w>)")
_UNREAD_HEADER = "User-Agent"  # MCP has no use for it, so a buffer that it overruns serves every header
_CUT_OFF = re.compile(r"\.\.\. \(\d+ in all\)$")
# Parsers differ on these. A transcript shows a raw tab or newline as its escape.
_DOUBTFUL = re.compile(r"\\[tnr]|\\u0000|\\ud[89a-f]|\de\d{3}", re.I)


@dataclass(frozen=True)
class InputKind:
    """What the input of a crash says of its cause."""

    cause: str = ""  # empty if the input is of no plain kind
    wider: tuple[str, ...] = ()  # the causes that would explain it too


def input_kind(requirement: str, exchange: Traffic, capabilities: Iterable[str] | None) -> InputKind:
    methods = [method for name in ("", *(capabilities or ())) for method in _METHODS.get(name, ())]
    sent = [text for label, text in exchange if label == "sent" and not _NOTE.match(text)]
    inputs = [text for label, text in exchange if label == "input"]
    if bodies := [text.removeprefix("body: ") for text in sent if text.startswith("body: ")]:
        own, kinds = "", _kinds(bodies[0], methods)[1]  # the HTTP around it may be what matters
    elif len(inputs) == 1 and inputs[0].startswith(("(raw", "(cut")):
        own, kinds = "", _UNREADABLE
    elif texts := sent or (inputs if len(inputs) == 1 else []):
        own, kinds = _kinds(_REMARK.sub("", texts[0]), methods)  # what follows only looks for signs of life
    else:
        own, kinds = "", ()
    said = "\n".join(text for label, text in exchange if label in ("sent", "input"))
    headers = [f"on the header {name}" for name in _changed_headers(said)]
    own, kinds = own or (headers[0] if len(headers) == 1 else ""), (*kinds, *headers)
    if len(headers) == 1 and (long := _LONG_VALUE.search(said)):
        own, kinds = _LONG_HEADER if long[1] == _UNREAD_HEADER else own, (*kinds, _LONG_HEADER)
    names = {kind: _WITH_ADVICE.get(f"{requirement}/{kind}", f"{requirement}/{kind}") for kind in kinds}
    return InputKind(names.get(own, ""), tuple(names.values()))


def _changed_headers(said: str) -> list[str]:
    """As a check's notes and the fuzzer's remarks name them."""
    notes = re.findall(r"(?m)^(?:HTTP [A-Z]+, |with )(.*)|^\(([^)]*)\)", said)
    return list(dict.fromkeys(re.findall(r"(?:^|, )([A-Z][\w-]*): ", ", ".join(map("".join, notes)))))


def _kinds(text: str, methods: list[str]) -> tuple[str, tuple[str, ...]]:
    """The one that names it, if any does, and all that it belongs to."""
    if _CUT_OFF.search(text):
        start = re.search(r'"method":"([^"]*)', text)
        if start and start[1] not in methods:
            return "", (_UNKNOWN_METHOD, _LONG)
        return (_LONG, (_LONG,)) if start and start[1] in _TAKE_NO_TEXT else ("", ())
    try:
        message = json.loads(text)
    except RecursionError:
        return "", _UNREADABLE
    except ValueError:
        is_plain = re.match(r"[{a-z]", text) and not re.search(r"\\|<\d+ times ", text)
        return _NOT_JSON if is_plain else "", _UNREADABLE
    if isinstance(message, list):
        return _BATCH, (_BATCH, *_UNREADABLE[1:])
    if not isinstance(message, dict):
        return _NO_OBJECT, _UNREADABLE[1:]
    method, tool, id_ = message.get("method"), dig(message, "params", "name"), message.get("id", 0)
    needed = _NEEDED_STRING.get(str(method), "")
    lacks_needed = bool(needed) and not isinstance(dig(message, "params", needed), str)
    is_of_a_feature = any(each.partition("/")[0] == str(method).partition("/")[0] for each in methods)
    flaws = {
        _NO_METHOD: not isinstance(method, str),
        _NO_VERSION: not isinstance(message.get("jsonrpc"), str),
        _ODD_ID: not is_request_id(id_),
        _STRING_ID: isinstance(id_, str) and bool(_PLAIN_ID.fullmatch(id_)),
        _UNKNOWN_METHOD: bool(_MADE_UP_METHOD.fullmatch(str(method))),
        f"on {method} with no string for {needed}": lacks_needed and is_of_a_feature,
        _LONG: method in _TAKE_NO_TEXT and bool(_LONG_RUN.search(text)),
    }
    own = [kind for kind, applies in flaws.items() if applies]
    subjects = [f"on {name}" for name in (tool, method) if isinstance(name, str)]
    subjects += [_UNKNOWN_METHOD] * (isinstance(method, str) and method not in methods)
    subjects += [_STRING_ID] * isinstance(id_, str)
    return next(iter(own), ""), (*own, *subjects, *(_UNREADABLE if _DOUBTFUL.search(text) else ()))
