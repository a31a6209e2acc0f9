"""Requests to repeat, each tried once through the session first."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from hil.client.connection import next_id
from hil.client.session import ClientSession
from hil.errors import CheckPrevented, SkipCheck, Violation
from hil.perf.callers import Caller, HttpCaller, Timing
from hil.wire import jsonrpc
from hil.wire.jsonrpc import Json, dig
from hil.wire.stateless import asks_for_input


@dataclass(frozen=True)
class Operation:
    """A request that is timed."""

    name: str
    method: str
    params: Json | None = None
    refused: bool = False  # an error path: the refusal is the expected reply
    unreadable: bool = False  # cut short, so that it is not JSON
    new_connection: bool = False
    seconds: float = 0.0  # that its rehearsal took

    def payload(self, request_id: int, encode: Callable[[object], bytes] = jsonrpc.encode) -> bytes:
        whole = encode(jsonrpc.request(request_id, self.method, self.params))
        return whole[:-1] if self.unreadable else whole

    def run(self, caller: Caller) -> Timing:
        """One timed call. Its reply is checked after the clock has stopped."""
        request_id = next_id()
        if self.new_connection and isinstance(caller, HttpCaller):
            timing = caller.call(self.payload(request_id, caller.mcp.encode), new_connection=True)
        else:
            timing = caller.call(self.payload(request_id, caller.mcp.encode))
        if timing.failure is None and not self.refused and not _succeeded(timing.reply, request_id):
            timing.failure = "error"
        if timing.failure == "timeout" or (timing.reply is None and not self.refused):
            caller.mcp.transcript.needs_health_check = True
            caller.mcp.transcript.last_sent_at = time.monotonic()  # timed calls bypass the record
        return timing


def rehearse(mcp: ClientSession, operation: Operation) -> Operation | None:
    """None if the device does not answer it as expected. This is where the tool policy is applied."""
    started = time.monotonic()
    try:
        if operation.unreadable:
            refused = mcp.probe(operation.payload(next_id(), mcp.encode)).refused
        else:
            refused = mcp.request(operation.method, operation.params).refused
    except CheckPrevented:
        raise
    except (Violation, SkipCheck):
        return None  # the conformance checks say what is wrong with it
    return replace(operation, seconds=time.monotonic() - started) if refused == operation.refused else None


def _succeeded(reply: Json | None, request_id: int) -> bool:
    result = dig(reply, "result")
    done = isinstance(result, dict) and result.get("isError") is not True and not asks_for_input(result)
    return done and dig(reply, "id") == request_id
