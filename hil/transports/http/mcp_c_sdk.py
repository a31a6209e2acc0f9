"""On DELETE, mcp-c-sdk closes a stream's socket but goes on writing to whoever gets that socket next."""

import secrets

from hil.transports.http.exchange import HttpExchange
from hil.transports.http.transport import HttpTransport
from hil.wire import jsonrpc

_GREETING = b"mcp-sse-open"
_POLL_S = 0.06  # how often its streams look for something to write


def end_streams(http: HttpTransport, streams: list[tuple[str, HttpExchange]], session_header: str) -> None:
    """Only a failed write ends such a stream, and a POST to the SDK's second endpoint causes one."""
    slots = http.endpoint.slots
    slots.need_nudging |= any(stream.event_parser.first_comment == _GREETING for _, stream in streams)
    if not slots.need_nudging:
        return
    for _, stream in streams:
        stream.close(reset=True)
    target = http.client.target.partition("?")[0] + "_sse"
    for session, _ in streams * 2:  # the first write may come before the reset
        ping = jsonrpc.encode(jsonrpc.request(f"goodbye-{secrets.token_hex(4)}", "ping"))
        headers = {session_header: session, "Content-Length": str(len(ping))}
        nudge = HttpExchange("POST", lambda _: None)
        http.client.start(nudge, http.head("POST", headers, target) + ping)
        if http.finish(nudge, min(http.endpoint.timeout, 3)).failure:
            return
        http.wait(lambda: False, _POLL_S)
