"""What may be sent. Generated, shrunk and saved cases all pass through here.

Firmware reads broken JSON, repeated keys, letter case and NUL in ways of its own, so whatever could be
read as a call of a tool that is not allowed, or as a real host, is held back.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from hil.arguments.generate import falls_back_to_real_host
from hil.arguments.reserved_hosts import places, stand_ins
from hil.client.tool_policy import NO_SUCH_TOOL, ToolPolicy
from hil.fuzz.edges import inside
from hil.fuzz.spans import spans
from hil.fuzz.steps import UNFRAMED, Step
from hil.fuzz.surface import Surface, Tool
from hil.wire import jsonrpc
from hil.wire.jsonrpc import dig

LONGEST_WAIT_S = 0.02

_ESCAPE = re.compile(rb"\\u00([0-7][0-9a-fA-F])|\\(/)")
_NAME = re.compile(rb'"name(?:\0[^"]*)?"\s*:\s*"([^"]*"?)', re.IGNORECASE)
_FETCHED = re.compile(rb"(?:https?|wss?|mqtts?|coaps?|s?ftp|rtsp|tcp|udp)://([^/\"]*)", re.IGNORECASE)
_RESERVED = re.compile(r"(\w+://|\w+@)?[\w.-]*\.invalid(/.*)?", re.DOTALL | re.ASCII)
_OTHER_PATH = re.compile(rb"^\w+ +(?!<target>[ ?])[/*<]", re.MULTILINE)


class Screen:
    """Holds back the cases that must not reach the device."""

    def __init__(
        self, surface: Surface, policy: ToolPolicy, is_fatal: Callable[[bytes], bool] = lambda _: False
    ) -> None:
        """`is_fatal` tells a message that an earlier check, or the profile, knows to take the device down."""
        self._surface, self._policy, self._is_fatal = surface, policy, is_fatal
        self._own_hosts = {host for t in surface.templates for host in _FETCHED.findall(t.payload)}
        self._delicate = [
            tool for tool in surface.tools if tool.time_units or any(places([tool.arguments, tool.optional]))
        ]

    def allows(self, step: Step) -> bool:
        is_message = step.action in ("send", "post", *UNFRAMED)
        return self.is_safe(step) and not (is_message and self._is_fatal(step.payload))

    def is_safe(self, step: Step) -> bool:
        text = _ESCAPE.sub(lambda match: match[2] or bytes.fromhex(match[1].decode()), step.payload)
        if step.action in UNFRAMED and _OTHER_PATH.search(text):
            return False
        hosts = _FETCHED.findall(text) if b"://" in text else ()
        if any(not (host.endswith(b".invalid") or host in self._own_hosts) for host in hosts):
            return False
        if b"tools/" not in text.lower():
            return True
        decoded = jsonrpc.decode(step.payload)
        if decoded.json_problem or decoded.utf8_problem or not _has_plain_keys(step.payload):
            return self._allows_unclear(text)
        return all(self._allows_message(member) for member in decoded.members)

    def _allows_message(self, message: Any) -> bool:
        name = dig(message, "params", "name")
        if not isinstance(name, str):
            return self._allows_unclear(jsonrpc.encode(message))
        if (tool := self._surface.tool_named(name)) is None:
            return name.startswith(NO_SUCH_TOOL) or "tools/" not in str(dig(message, "method")).lower()
        arguments = dig(message, "params", "arguments")
        return not _waits_long(tool, arguments) and not _names_real_host(tool, arguments)

    def _allows_unclear(self, text: bytes) -> bool:
        named = [name.decode(errors="replace") for name in _NAME.findall(text)]
        tools = [self._surface.tool_named(name[:-1]) if name.endswith('"') else None for name in named]
        if not all(tool or name.startswith(NO_SUCH_TOOL) for tool, name in zip(tools, named, strict=True)):
            return False
        for name in filter(None, named):
            text = text.replace(b'"' + name.encode(), b"")
        unwanted = [*self._policy.forbidden, *(tool.name for tool in self._delicate)]
        delicate = any(tool in self._delicate for tool in tools)
        return not delicate and not any(b'"' + inside(name).lower() in text.lower() for name in unwanted)


def _has_plain_keys(payload: bytes) -> bool:
    """Whether every parser finds the same method, name and arguments."""
    paths = [span.path for span in spans(payload)]
    keys = {path[-1] for path in paths if path and isinstance(path[-1], str)}
    if not (odd := {key for key in keys if key != key.lower() or "\\" in key}):
        return len(set(paths)) == len(paths)
    folded = {tuple(str(step).lower() if step in odd else step for step in path) for path in paths}
    outer = (step for path in paths for step in [s for s in path if isinstance(s, str)][:2])
    return len(folded) == len(paths) and odd.isdisjoint(outer)


def _waits_long(tool: Tool, arguments: object) -> bool:
    """A duration above its maximum may be sent, as the tool has to refuse it."""
    for name, unit in tool.time_units.items():
        value, most = dig(arguments, name), dig(tool.schema.root, "properties", name, "maximum")
        if isinstance(value, str) and re.match(r"\s*[-+.\d]", value):
            return True
        if isinstance(value, int | float) and value != tool.arguments.get(name):
            too_large = isinstance(most, int | float) and value > most
            if value > LONGEST_WAIT_S / unit and not too_large:
                return True
    return False


def _names_real_host(tool: Tool, arguments: object) -> bool:
    plain, named = tool.optional | tool.arguments, list(places(arguments))
    if any(not _RESERVED.fullmatch(place) and place not in places(plain) for place in named):
        return True
    for name, value, usual in _leaves("", arguments, plain):
        is_place = any(places(usual)) if isinstance(usual, str) else usual is None and stand_ins(name, {})
        if is_place and value not in (usual, None) and not _RESERVED.fullmatch(str(value)):
            return True
    return len(named) < len(list(places(tool.arguments))) and falls_back_to_real_host(tool.listing)


def _leaves(name: str, value: object, usual: object) -> Iterator[tuple[str, object, object]]:
    """Each with its name, and with what the plain arguments have there."""
    if isinstance(value, dict) and not isinstance(usual, str):
        for key, member in value.items():
            yield from _leaves(key, member, dig(usual, key))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item, usual[0] if isinstance(usual, list) and usual else usual)
    else:
        yield name, value, usual
