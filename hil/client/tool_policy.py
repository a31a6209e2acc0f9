"""Which tools may be called. Tools move motors and erase flash, so every payload passes through here."""

import contextlib
import glob
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from hil.errors import SkipCheck
from hil.text import printable
from hil.wire.jsonrpc import Decoded, Json, dig

NO_SUCH_TOOL = "mcp_hil_no_such_tool"

_VERBS = "re-?boot|restart|erase|reset|upgrade|wipe|reflash|shut ?down|power ?(?:off|down|cycle)"
_WITH_OBJECT = (
    r"(?:update|install|flash)(?:e?s)? (?:\w+ ){0,2}(?:firmware|fw)\b"
    r"|(?:restore|load)s? (?:\w+ ){0,2}(?:defaults|factory|default (?:settings|config))"
    r"|(?:forget|clear)s? (?:\w+ ){0,2}(?:wi-? ?fi|credentials|networks|settings|config|nvs|eeprom|flash)"
    r"|(?:format|delete)s? (?:\w+ ){0,2}(?:files?|sd|card|flash|spiffs|littlefs|filesystem|partition)\b"
)
_DESTRUCTIVE_NAME = re.compile(
    rf"(?:{_VERBS})(?<!preset)(?! (?:reason|cause|count))|factory|deep ?sleep|{_WITH_OBJECT}"
    r"|\b(?:firmware|fw) (?:update|install|flash|upload)"
    r"|\b(?:ota|dfu|format|delete|destroy|bootloader|(?:write|clear) (?:flash|nvs)|(?:flash|nvs) clear)\b",
    re.IGNORECASE,
)
# As what the tool does, not as in "seconds since the last reset".
_DESTRUCTIVE_ACTION = re.compile(
    rf"(?:^|[.:;,!] |\b(?:and|then|will|to|an?|factory) )"
    rf"(?:(?:{_VERBS})s?\b(?! (?:reason|cause|count))|{_WITH_OBJECT})"
    "|重启|恢复出厂|升级|擦除",  # xiaozhi's boards describe their tools in Chinese
    re.IGNORECASE,
)
_ALLOW_ADVICE = re.compile(r": allow [^,]*(, or )?")


class UnlistedTool(SkipCheck):
    """A packaged check does not apply without its tool. A user's own test, written for this device, fails."""


def allow_options(names: Iterable[str]) -> str:
    """The command-line options that allow exactly these tools."""
    return " ".join(f"--mcp-allow-tool={shlex.quote(glob.escape(printable(name, 128)))}" for name in names)


def is_marked_read_only(tool: Json) -> bool:
    return dig(tool, "annotations", "readOnlyHint") is True


def looks_destructive(tool: Json) -> bool:
    """Whether it is marked so, or its name or description says so. No such tool is ever suggested."""
    if dig(tool, "annotations", "destructiveHint") is True:
        return True
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", f"{tool.get('name')} {tool.get('title', '')}"[:300])
    description = str(tool.get("description", ""))[:1000]
    return bool(_DESTRUCTIVE_NAME.search(words) or _DESTRUCTIVE_ACTION.search(description))


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


class ToolPolicy:
    """The tools that the user allows, and those that the device lists as read-only."""

    def __init__(self, patterns: Iterable[str] = (), few_calls: Iterable[str] = ()) -> None:
        """Tools that fit `few_calls` are allowed only within `deliberately`, whatever else they fit."""
        self._patterns, self._few_calls = tuple(patterns), tuple(few_calls)
        self._is_deliberate = False
        self._destructive: set[str] = set()
        self._fatal: set[str] = set()
        self._may_write: set[str] = set()
        self._read_only: dict[str, bool] = {}
        self.listed: dict[str, Json] = {}
        self.output_schemas: dict[tuple[str, str], Json] = {}  # as listed to any session, for the rules

    @property
    def relies_on_hints(self) -> bool:
        """Whether some tool is allowed only because the device lists it as read-only."""
        return any(self.allows(name) and not self._is_named(name) for name in self._read_only)

    @property
    def forbidden(self) -> list[str]:
        """The tools that the device has listed and that may not be called."""
        return [name for name in self._read_only if not self.allows(name)]

    @property
    def untested(self) -> list[str]:
        """Those of the forbidden tools that do not get a few calls either."""
        return [name for name in self.forbidden if not (self.is_limited(name) or name in self._fatal)]

    @property
    def suggested(self) -> list[str]:
        """Those of the untested tools that we may propose to allow."""
        return [name for name in self.untested if name not in self._destructive]

    def only_reads(self, name: str) -> bool:
        """Whether it is marked so, and has not been seen to change anything."""
        return self._read_only.get(name, False)

    def is_limited(self, name: str) -> bool:
        """A slip in letter case must not leave the tool to a wider allowance, such as `*`."""
        return any(
            _fits(name, each) or (self._is_named(name) and _fits(name.casefold(), each.casefold()))
            for each in self._few_calls
        )

    @contextlib.contextmanager
    def deliberately(self) -> Iterator[None]:
        """For calls that are each meant: a user's own, and the one valid call of a limited tool."""
        before, self._is_deliberate = self._is_deliberate, True
        try:
            yield
        finally:
            self._is_deliberate = before

    def unmatched(self, patterns: Iterable[str]) -> list[str] | None:
        """Those that fit no tool that the device has listed. None until it has listed one."""
        if not self._read_only:
            return None
        return [each for each in patterns if not any(_fits(name, each) for name in self._read_only)]

    def advise(self, reason: str) -> str:
        """The reason for a skip, without the advice to allow another tool if there is none left."""
        if self.suggested or not self._read_only:
            return reason
        return _ALLOW_ADVICE.sub(lambda advice: ": " if advice[1] else "", reason)

    def learn(self, tools: Sequence[Json], *, in_oldest_revision: bool = False) -> None:
        """That revision has no annotations, so a list that lacks them all takes back no hint."""
        has_hints = not in_oldest_revision or any("annotations" in tool for tool in tools)
        for tool in tools:
            if isinstance(name := tool.get("name"), str):
                self.listed[name] = tool
                # Of two tools with one name, either might be the one that runs.
                if has_hints and not is_marked_read_only(tool):
                    self._may_write.add(name)
                self._read_only[name] = name not in self._may_write and (has_hints or self.only_reads(name))
                if looks_destructive(tool):
                    self._destructive.add(name)

    def distrust(self, name: str) -> None:
        """The tool has been seen to change something, so its readOnlyHint no longer allows it."""
        self._read_only[name] = False
        self._may_write.add(name)
        self._destructive.add(name)

    def withdraw(self, name: str) -> None:
        """A valid call of the tool takes the device down. Only a call that is meant may do that again."""
        self._fatal.add(name)

    def allows(self, name: str) -> bool:
        if name in self._fatal and not self._is_deliberate:
            return False
        if self.is_limited(name):
            return self._is_deliberate
        return self._is_named(name) or self._read_only.get(name, name.startswith(NO_SUCH_TOOL))

    def guard(self, payload: bytes, decoded: Decoded) -> None:
        """Raises if the payload could call a tool that is not allowed."""
        names = [
            dig(member, "params", "name")
            for member in decoded.members
            if dig(member, "method") == "tools/call"
        ]
        if decoded.json_problem or decoded.utf8_problem:
            # Firmware may read more into broken JSON than we do.
            names += [name for name in self.forbidden if f'"{name}"'.encode(errors="replace") in payload]
        for name in names:
            if isinstance(name, str) and not self.allows(name):
                if name not in self._read_only:
                    raise UnlistedTool(
                        f"the device lists no tool {printable(name, 128)} "
                        f"(to call it all the same, add {allow_options([name])})"
                    )
                raise SkipCheck(f"the tool {printable(name, 128)} {self._why_not(name)}")

    def _is_named(self, name: str) -> bool:
        return any(_fits(name, pattern) for pattern in self._patterns)

    def _why_not(self, name: str) -> str:
        if name in self._fatal:
            return "takes the device down"
        if self.is_limited(name):
            return "is allowed only a few valid calls"
        if name in self._destructive:
            return "is not allowed, and looks destructive: if it is safe, name it in --mcp-allow-tool"
        return f"is not allowed: {allow_options([name])}"
