"""Which tools may be called. Tools move motors and erase flash, so every payload passes through here."""

import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase

from hil.errors import SkipCheck
from hil.text import printable
from hil.wire.jsonrpc import Decoded, Json, dig

NO_SUCH_TOOL = "mcp_hil_no_such_tool"
_ALLOW_ADVICE = re.compile(r": allow [^,]*(, or )?")


class UnlistedTool(SkipCheck):
    """A packaged check does not apply without its tool. A user's own test, written for this device, fails."""


def allow_options(names: Iterable[str]) -> str:
    """The command-line options that allow exactly these tools."""
    return " ".join(f"--mcp-allow-tool={shlex.quote(printable(name, 128))}" for name in names)


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


class ToolPolicy:
    """The tools that the user allows, and those that the device lists as read-only."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = tuple(patterns)
        self._read_only: dict[str, bool] = {}

    @property
    def forbidden(self) -> list[str]:
        """The tools that the device has listed and that may not be called."""
        return [name for name in self._read_only if not self.allows(name)]

    def unmatched(self, patterns: Iterable[str]) -> list[str] | None:
        """Those that fit no tool that the device has listed. None until it has listed one."""
        if not self._read_only:
            return None
        return [each for each in patterns if not any(_fits(name, each) for name in self._read_only)]

    def advise(self, reason: str) -> str:
        """The reason for a skip, without the advice to allow another tool if there is none left."""
        if self.forbidden or not self._read_only:
            return reason
        return _ALLOW_ADVICE.sub(lambda advice: ": " if advice[1] else "", reason)

    def learn(self, tools: Iterable[Json]) -> None:
        for tool in tools:
            if isinstance(name := tool.get("name"), str):
                read_only = dig(tool, "annotations", "readOnlyHint") is True
                # Of two tools with one name, either might be the one that runs.
                self._read_only[name] = read_only and self._read_only.get(name, True)

    def allows(self, name: str) -> bool:
        if any(_fits(name, pattern) for pattern in self._patterns):
            return True
        return self._read_only.get(name, name.startswith(NO_SUCH_TOOL))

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
                    raise UnlistedTool(f"the device lists no tool {printable(name, 128)}")
                raise SkipCheck(f"the tool {printable(name, 128)} is not allowed: {allow_options([name])}")
