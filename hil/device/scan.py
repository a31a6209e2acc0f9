"""Finds the transport and the path on which one TCP port serves MCP."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from hil.bench.mentions import Mention, Rank
from hil.device.probe import POSTING, ProbeResult, probe, probe_plainly, recognise
from hil.transports import TRANSPORTS
from hil.transports.base import Endpoint
from hil.transports.tcp import Tcp
from hil.transports.websocket import WebSocket

# Of public firmware, mcp-c-sdk's example and ESP Service. Those of event streams come after the others.
USUAL_PATHS = (
    *("/mcp", "/mcp_server", "/", "/rpc", "/jsonrpc", "/api/mcp", "/ws"),
    *("/sse", "/mcp/sse", "/mcp_server_sse"),
)
WITH_PATHS = (*POSTING, "sse", WebSocket.name)

_MAX_PRINTED_PATHS = 6
_MAX_TIMEOUTS = 2  # for one transport
_PATH = re.compile(r"/[\w./~%-]{0,200}", re.ASCII)
_MCP_PATH = re.compile(r"mcp|rpc", re.I)
# Firmware often acts on any request for such a path.
_RISKY_PATH = re.compile(r"ota|up(?:date|grade|load)|re(?:set|boot|start)|erase|format|factory|delete", re.I)


@dataclass(frozen=True)
class Attempt:
    """One handshake, and what came of it."""

    path: str
    result: ProbeResult
    needs_plainer_headers: bool = False

    @property
    def is_ordinary(self) -> bool:
        return self.result.has_result and not self.needs_plainer_headers

    @property
    def merit(self) -> tuple[bool, ...]:
        """A status page may answer any POST with JSON, so a reply to the handshake beats that."""
        result = self.result
        return result.has_result, result.served, result.speaks_mcp, result.locked, result.alive


def paths_to_try(mentions: Iterable[Mention]) -> list[str]:
    """Those that the firmware printed or announced for MCP, the usual ones, then its other ones."""
    usable = [m for m in mentions if m.path and _PATH.fullmatch(m.path) and m.rank < Rank.FOREIGN]
    paths = dict.fromkeys(m.path for m in usable if m.path and not _RISKY_PATH.search(m.path))
    printed = sorted(paths, key=lambda path: not _MCP_PATH.search(path))[:_MAX_PRINTED_PATHS]
    return list(dict.fromkeys([*filter(_MCP_PATH.search, printed), *USUAL_PATHS, *printed]))


def scan(
    endpoint: Callable[[str, str], Endpoint], named: str | None, paths: Sequence[str], timeout: float
) -> Attempt:
    """The best attempt. `endpoint` takes a transport and a path; `named` is the user's transport, if any."""
    best = _scan(endpoint, named, paths, timeout)
    if best.result.has_result and named is None and best.result.transport == "sse":
        # Firmware that registered its paths during the scan would be tested on whichever came next.
        return max(_scan(endpoint, named, paths, timeout), best, key=lambda attempt: attempt.merit)
    return best


def _scan(
    endpoint: Callable[[str, str], Endpoint], named: str | None, paths: Sequence[str], timeout: float
) -> Attempt:
    attempts: list[Attempt] = []
    for transport in [named] if named else [POSTING[0], WebSocket.name]:
        timeouts = 0
        queue = [*paths] if transport in WITH_PATHS or len(paths) == 1 else [""]
        while queue:
            path = queue.pop(0)
            started = time.monotonic()
            result = (probe if named else recognise)(transport, endpoint(transport, path), timeout)
            timeouts += time.monotonic() - started >= timeout
            attempts.append(Attempt(path, result))
            if len(paths) > 1 and not path.endswith("/") and (result.location or "").endswith(f"{path}/"):
                queue.insert(0, f"{path}/")  # web frameworks redirect to the path under which it is mounted
            if (
                not (named or result.alive or result.unreachable or attempts[1:])
                and TRANSPORTS[Tcp.name] is Tcp
            ):
                attempts.append(Attempt("", probe(Tcp.name, endpoint(Tcp.name, ""), timeout)))
            if attempts[-1].result.has_result or result.unreachable or timeouts >= _MAX_TIMEOUTS:
                break
        if any(attempt.result.served or attempt.result.unreachable for attempt in attempts):
            break
    best = max(attempts, key=lambda attempt: attempt.merit)
    for attempt in () if best.result.served else attempts if best.result.alive else attempts[:1]:
        plain = endpoint(attempt.result.transport, attempt.path)
        if headers := probe_plainly(attempt.result, plain, timeout):
            plain.post_headers = headers
            return Attempt(
                attempt.path, recognise(attempt.result.transport, plain, timeout), needs_plainer_headers=True
            )
    return best
