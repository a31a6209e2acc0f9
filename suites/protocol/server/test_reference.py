"""The reference device's own behaviour. Espressif's example has the same `self.*` tools."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pytest

from hil.client.finding import Finding
from hil.client.reply import objects
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import SkipCheck, Violation
from hil.plugin import requirement
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig
from suites.protocol.server.support.offerings import call, require_reached, success
from suites.protocol.server.support.prompting import injections
from suites.support.checks import expect_none, some

pytestmark = pytest.mark.conformance


@dataclass(frozen=True)
class Setting:
    """A tool that sets one value, and values to try."""

    tool: str
    argument: str
    valid: list[Any]  # both ends of the range, then a value between them
    out_of_range: list[Any]
    malformed: list[Any]


def rgb(*channels: object) -> Json:
    return dict(zip(("red", "green", "blue"), channels, strict=True))


STATUS_TOOL = "self.get_device_status"
PERCENT: tuple[list[Any], list[Any], list[Any]] = ([0, 100, 37], [-1, 101, 300], ["loud", None])
SETTINGS = {
    "volume": Setting("self.audio_speaker.set_volume", "volume", *PERCENT),
    "brightness": Setting("self.screen.set_brightness", "brightness", *PERCENT),
    "theme": Setting("self.screen.set_theme", "theme", ["light", "dark"], ["purple", "darker", ""], [7]),
    "hsv": Setting(
        "self.screen.set_hsv",
        "HSV",
        [[0, 0, 0], [360, 100, 100], [120, 40, 70]],
        [[361, 1, 2], [1, 101, 2], [1, 2, 101], [1, 2, -1]],
        [[1, 2, "x"], [1, 2, 3, 4], "red"],
    ),
    "rgb": Setting(
        "self.screen.set_rgb",
        "RGB",
        [rgb(0, 0, 0), rgb(255, 255, 255), rgb(10, 20, 30)],
        [rgb(256, 1, 2), rgb(1, 256, 2), rgb(1, 2, 256), rgb(1, 2, -1)],
        [rgb(1, 2, "x"), "red"],
    ),
}
# Each fits the SDK's 32-bit integers and floats.
ECHOES: dict[str, list[Any]] = {
    "string": ["", 'a"b\\c\n\t%s%n', "é漢\U0001f50c"],
    "integer": [0, -(2**31), 2**31 - 1],
    "number": [-0.5, 1024.25],
    "boolean": [True, False],
    "array": [[], [1, "two", [None, {}]]],
    "object": [{}, {"a": {"b": [True]}, "é": ""}],
}


@requirement("reference.read-back")
@pytest.mark.parametrize("name", SETTINGS)
def test_what_is_set_is_read_back(mcp: ClientSession, mcp_context: CheckContext, name: str) -> None:
    before = _first_state(mcp, mcp_context)
    findings = []
    for value in _declared(mcp, name).valid:
        if not _set(mcp, name, value):
            findings.append(Finding(f"Setting {name} to {_shown(value)} was refused."))
            continue
        now = _state(mcp)
        if now.get(name, value) != value:
            findings.append(Finding(f"{name} was set to {_shown(value)}, but reads otherwise."))
        findings += [
            Finding(f"Setting {name} changed {other}.") for other in _changed(before, now) if other != name
        ]
    _restore(mcp, before)
    if findings:
        require_reached(mcp_context, SETTINGS[name].tool)
    expect_none(findings)


@requirement("reference.ranges")
@pytest.mark.parametrize("name", SETTINGS)
def test_setting_stays_in_its_range(mcp: ClientSession, mcp_context: CheckContext, name: str) -> None:
    before = _first_state(mcp, mcp_context)
    findings = [
        Finding(f"{name} accepted {_shown(value)}.")
        for value in _declared(mcp, name).out_of_range
        if _set(mcp, name, value)
    ]
    _restore(mcp, before)
    expect_none(findings)


@requirement("reference.refusal-changes-nothing")
@pytest.mark.parametrize("name", SETTINGS)
def test_refused_call_changes_nothing(mcp: ClientSession, mcp_context: CheckContext, name: str) -> None:
    expect_none(
        f"Setting {name} to {_shown(value)} was refused, but changed {' and '.join(changed)}."
        for value, accepted, changed in _tries(
            mcp, mcp_context, name, SETTINGS[name].out_of_range + SETTINGS[name].malformed
        )
        if changed and not accepted
    )


@requirement("reference.echo")
def test_arguments_reach_the_tool_unchanged(mcp: ClientSession, mcp_context: CheckContext) -> None:
    listed = [tool["name"] for tool in mcp.tools()]
    kinds = some([kind for kind in ECHOES if f"hil.echo_{kind}" in listed], "it needs the reference firmware")
    findings = []
    for kind, value in ((each, sample) for each in kinds for sample in ECHOES[each]):
        reply = success(call(mcp, f"hil.echo_{kind}", {"value": value}, _shown(value)))
        if reply is None or _shown(dig(_json(reply.text), "value")) != _shown(value):
            findings.append(Finding(f"hil.echo_{kind} did not return {_shown(value)}."))
            require_reached(mcp_context, f"hil.echo_{kind}")
    expect_none(findings)


@requirement("reference.failure-flagged")
def test_failing_tool_says_so(mcp: ClientSession) -> None:
    some([tool for tool in mcp.tools() if tool["name"] == "hil.fail"], "it needs the reference firmware")
    assert not success(call(mcp, "hil.fail", {}, "no arguments")), "hil.fail got a successful result."


@requirement("prompts.injection")
def test_undeclared_prompt_argument_stays_text(mcp: ClientSession) -> None:
    _require_reference(mcp)
    summary = some(
        [each for each in mcp.prompts() if each["name"] == "status.summary"], "it lacks the prompt"
    )
    if summary[0].get("arguments"):
        raise SkipCheck("status.summary declares its argument, so the check of every prompt tries it")
    expect_none(injections(mcp, "status.summary", {}, "device"))


def _require_reference(mcp: ClientSession) -> None:
    if not {tool["name"] for tool in mcp.tools()} >= {STATUS_TOOL, *(s.tool for s in SETTINGS.values())}:
        raise SkipCheck("it needs the reference firmware, or Espressif's example")


def _first_state(mcp: ClientSession, context: CheckContext) -> Json:
    try:
        return _state(mcp)
    except Violation as error:
        if error.requirement == "reference.read-back":
            require_reached(context, STATUS_TOOL)
        raise


def _state(mcp: ClientSession) -> Json:
    """The settings that can be read. The example shows rgb only in its resource, and hsv nowhere."""
    _require_reference(mcp)
    sent = call(mcp, STATUS_TOOL, {}, "no arguments")
    status = _json(reply.text if (reply := success(sent)) else "")
    parts = objects([*status.values()] if isinstance(status, dict) else None)
    if not any("volume" in part for part in parts):
        finding = Finding(f"{STATUS_TOOL} did not return the status as JSON.", sent)
        raise Violation(finding, requirement="reference.read-back")
    if "audio" in status and mcp.declares("resources"):
        contents = dig(
            mcp.request("resources/read", {"uri": "device://status"}).message, "result", "contents"
        )
        parts = [*objects([_json(str(each.get("text"))) for each in objects(contents)]), *parts]
    return {name: part[name] for part in parts for name in SETTINGS if name in part}


def _declared(mcp: ClientSession, name: str) -> Setting:
    """Firmware that began as the example may declare another range."""
    setting = SETTINGS[name]
    tool = next(each for each in mcp.tools() if each["name"] == setting.tool)
    low, high = (
        dig(tool, "inputSchema", "properties", setting.argument, end) for end in ("minimum", "maximum")
    )
    if setting.valid != PERCENT[0] or not (isinstance(low, int) and isinstance(high, int)):
        return setting
    if (low, high) == (0, 100):
        return setting
    beyond = [value for value in setting.out_of_range if not low <= value <= high] or [high + 1]
    return replace(setting, valid=[low, high, (low + high) // 2], out_of_range=beyond)


def _set(mcp: ClientSession, name: str, value: object) -> bool:
    """Whether it was accepted. The example refuses with a result of `false`."""
    setting = SETTINGS[name]
    reply = success(call(mcp, setting.tool, {setting.argument: value}, _shown(value)))
    return reply is not None and reply.text != "false"


def _tries(
    mcp: ClientSession, context: CheckContext, name: str, values: list[Any]
) -> Iterator[tuple[Any, bool, list[str]]]:
    """For each value: whether it was accepted, and the settings that it changed."""
    original = _first_state(mcp, context)
    _set(mcp, name, _declared(mcp, name).valid[-1])  # not zero, so that a reset to zero shows
    before = _state(mcp)
    for value in values:
        accepted = _set(mcp, name, value)
        after = _state(mcp)
        yield value, accepted, _changed(before, after)
        if after != before:
            _restore(mcp, before)
    _restore(mcp, original)


def _restore(mcp: ClientSession, state: Json) -> None:
    for name in _changed(state, _state(mcp)):
        _set(mcp, name, state[name])


def _changed(before: Json, after: Json) -> list[str]:
    return [name for name in before if after.get(name) != before[name]]


def _json(text: str) -> Any:
    return jsonrpc.decode(text.encode(errors="replace")).value


def _shown(value: object) -> str:
    return jsonrpc.encode(value).decode()
