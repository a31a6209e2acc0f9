"""A timed caller for a URL, without pytest."""

import contextlib
from collections.abc import Iterator

from hil.client.session import ClientSession
from hil.client.tool_policy import ToolPolicy
from hil.client.transcript import Transcript
from hil.perf.callers import Caller, open_caller
from hil.perf.operations import Operation
from hil.transports.base import Endpoint
from hil.transports.streamable_http import StreamableHttp

PING = Operation("ping", "ping")


@contextlib.contextmanager
def caller_for(url: str, *, handshake: bool = True) -> Iterator[Caller]:
    with contextlib.closing(ClientSession(StreamableHttp, Endpoint(url), Transcript(), ToolPolicy())) as mcp:
        if handshake:
            mcp.initialize("2025-11-25")
        with contextlib.closing(open_caller(mcp)) as caller:
            yield caller
