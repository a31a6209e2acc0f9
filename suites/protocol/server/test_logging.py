"""Log messages sent to the client."""

import json
import re
from dataclasses import dataclass, field

import pytest

from hil.client.finding import Finding
from hil.client.reply import Reply
from hil.client.session import ClientSession
from hil.device.context import CheckContext
from hil.errors import Blocked, CheckPrevented, SkipCheck
from hil.plugin import requirement
from hil.wire.jsonrpc import INVALID_PARAMS, Json, dig
from hil.wire.stateless import LOG_LEVEL
from suites.protocol.server.support.leaks import holds_secret
from suites.protocol.server.support.offerings import require_declarations
from suites.support.checks import expect, expect_none, requires
from suites.support.full_client import full_client
from suites.support.tool_survey import SLOW_S, await_late_messages, effects, messages_seen
from suites.support.variations import with_value

pytestmark = pytest.mark.conformance

MESSAGE = "notifications/message"
LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
BAD_LEVELS: dict[str, Json] = {
    "unknown": {"level": "verbose"},
    "cut-short": {"level": "warn"},
    "empty": {"level": ""},
    "number": {"level": 3},
    "missing": {},
}
NAMES_A_LEVEL = re.compile(r"level|severity", re.IGNORECASE)
MAX_LOGGERS = 4
CONFIRMATIONS = 5

Call = tuple[str, Json]


@dataclass
class Filtering:
    """What was logged under each level."""

    messages: list[Json] = field(default_factory=list)
    too_low: list[str] = field(default_factory=list)  # the levels under which something lower came
    withheld: str | None = None  # the lowest level that held back what it should pass
    tried: bool = False


@requirement("logging.capability")
def test_logging_is_declared(mcp: ClientSession, mcp_context: CheckContext) -> None:
    require_declarations(mcp_context)
    if not mcp.declares("logging") and _messages(mcp_context):
        raise Blocked(
            "Log messages come, but logging is not declared.", requirement="lifecycle.negotiated-only"
        )


@requirement("logging.set-level")
@requires("logging")
def test_every_level_is_accepted(mcp: ClientSession) -> None:
    refused = {level: mcp.history[-1] for level in (*LEVELS, "info") if not mcp.set_log_level(level)}
    expect(not refused, f"The device refuses the level {', '.join(refused)}.", *refused.values())


@requirement("logging.invalid-level")
@requires("logging")
@pytest.mark.mcp_may_kill
def test_bad_levels_are_refused(mcp: ClientSession) -> None:
    if not mcp.set_log_level("info"):
        raise CheckPrevented(blocked_by="logging.set-level")
    cases: dict[str, dict[str, Reply]] = {}
    for case, params in BAD_LEVELS.items():
        if not mcp.stateless:
            reply = mcp.request("logging/setLevel", params)
        elif params:
            method = "tools/list" if mcp.declares("tools") else mcp.idle_method
            reply = mcp.request(method, {"_meta": {LOG_LEVEL: params["level"]}})
        else:
            continue
        if reply.error_code != INVALID_PARAMS:
            cases.setdefault(reply.summary, {})[case] = reply
    expect_none(
        Finding(f"A bad level ({', '.join(replies)}) got {summary}.", *replies.values())
        for summary, replies in cases.items()
    )


@requirement("logging.level-respected")
def test_nothing_below_the_level_is_sent(mcp_context: CheckContext) -> None:
    levels = _filtering(mcp_context).too_low
    assert not levels, f"Messages of a lower level still come with the level set to {', '.join(levels)}."


@requirement("logging.level-passes")
def test_the_level_and_those_above_are_sent(mcp_context: CheckContext) -> None:
    level = _filtering(mcp_context).withheld
    assert level is None, f"With the level set to {level}, messages at or above it are held back."


@requirement("logging.requested-only")
def test_level_of_one_request_does_not_outlast_it(mcp_context: CheckContext) -> None:
    if not _messages(mcp_context):
        raise SkipCheck(f"no allowed tool makes the device send {MESSAGE}: allow one that does")
    mcp = full_client(mcp_context)
    for name, arguments in _calls_that_may_log(mcp_context):
        mcp.call_tool(name, arguments, _meta={LOG_LEVEL: LEVELS[0]})
        mcp.take_calls()
        mcp.call_tool(name, arguments)
        assert not mcp.received(MESSAGE), f"{name} logs for a request without a logLevel."


@requirement("logging.no-secrets")
def test_log_messages_hold_no_secrets(mcp_context: CheckContext) -> None:
    if not (messages := _messages(mcp_context)):
        raise SkipCheck(f"no allowed tool makes the device send {MESSAGE}: allow one that does")
    logged = json.dumps([message.get("params") for message in messages], ensure_ascii=False)
    # No bare assert, whose report would quote the secret.
    expect_none(["A log message holds a password, key or token."] if holds_secret(logged) else [])


def _messages(context: CheckContext) -> list[Json]:
    return [*messages_seen(context, MESSAGE), *context.once(_try_levels).messages]


def _filtering(context: CheckContext) -> Filtering:
    if not (found := context.once(_try_levels)).tried:
        raise SkipCheck(
            "no allowed tool makes the device log at a level that can be set: allow one that does"
        )
    return found


def _calls_that_may_log(context: CheckContext) -> list[Call]:
    """Those seen to log, and for a tool that is told a level, one for each level."""
    groups: list[list[Call]] = []
    for effect in sorted(effects(context), key=lambda effect: effect.name):
        names = [name for name, value in effect.arguments.items() if isinstance(value, str)]
        name = next((n for n in names if NAMES_A_LEVEL.search(n) or effect.arguments[n] in LEVELS), None)
        varied = [with_value(effect.tool, effect.arguments, name, level) for level in LEVELS] if name else []
        if effect.failure or (effect.seconds > SLOW_S and not context.settings.nightly):
            continue
        if any(varied):
            groups.insert(0, [(effect.name, arguments) for arguments in varied if arguments])
        elif MESSAGE in effect.causes:
            groups.append([(effect.name, effect.arguments)])
    return [call for group in groups[:MAX_LOGGERS] for call in group]


def _try_levels(context: CheckContext) -> Filtering:
    calls = _calls_that_may_log(context)
    if not calls and not messages_seen(context, MESSAGE):
        return Filtering()
    listener = _Listener(context, calls)
    found = listener.found
    if not listener.mcp.declares("logging"):
        if context.stateless:
            listener.mcp.set_log_level(LEVELS[0])
        listener.provoke(calls)
    else:
        # Downwards, so that a message which comes late is never too low.
        heard = {level: listener.hear(level, calls) for level in (LEVELS[::-1] if calls else LEVELS[-1:])}
        logged = set().union(*filter(None, heard.values()))
        for rank, level in enumerate(LEVELS):
            if (passed := heard.get(level)) is not None:
                found.too_low += [level] if passed & set(LEVELS[:rank]) else []
                found.withheld = found.withheld or listener.withheld(
                    level, logged - passed - set(LEVELS[:rank])
                )
        found.tried = bool(logged)
    context.release(listener.mcp)
    return found


class _Listener:
    def __init__(self, context: CheckContext, calls: list[Call]) -> None:
        self.found = Filtering()
        self.mcp = full_client(context)
        self.mcp.listen()
        self._context = context
        self._calls = calls

    def hear(self, level: str, calls: list[Call]) -> set[str] | None:
        """The levels that the calls log with this one set. None if it cannot be set."""
        if not self.mcp.set_log_level(level):
            return None
        if level == LEVELS[-1]:  # lower ones may still be on their way
            await_late_messages(self._context, self.mcp)
        return self.provoke(calls)

    def provoke(self, calls: list[Call]) -> set[str]:
        mcp = self.mcp
        mcp.take_calls()
        for name, arguments in calls:
            mcp.call_tool(name, arguments)
        if not calls:  # the device logs by itself
            mcp.wait(lambda: mcp.received(MESSAGE), 2 * mcp.quiet_period)
        await_late_messages(self._context, mcp)
        self.found.messages += (messages := mcp.received(MESSAGE))
        return {str(dig(message, "params", "level")) for message in messages}

    def withheld(self, level: str, missing: set[str]) -> str | None:
        """A tool may log at random or on every other call, so the gap has to follow the level many times."""
        twice = [call for call in self._calls for _ in range(2)]
        for _ in range(CONFIRMATIONS):
            missing = missing and missing & (self.hear(LEVELS[0], twice) or set())
            missing = missing and missing - (self.hear(level, twice) or set())
        return level if missing else None
