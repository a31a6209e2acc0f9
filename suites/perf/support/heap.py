"""Heap figures, from a tool or from the console."""

import contextlib

from hil.client.session import ClientSession
from hil.config.perf_profile import HEAP_FIGURES
from hil.device.context import CheckContext
from hil.errors import DeviceError, SkipCheck, Violation
from hil.wire import jsonrpc
from hil.wire.jsonrpc import dig

_HOW = "name a tool or a console pattern under [perf.heap] in a profile"
_LARGEST = 2**48


class HeapGauge:
    """Reads the device's free heap."""

    def __init__(self, context: CheckContext, mcp: ClientSession) -> None:
        """Skips the test if the device does not tell its heap."""
        self._source = source = context.profile.perf.heap
        self._mcp, self._timeout = mcp, context.settings.timeout + (source.every_s or 0)
        self._console = context.board.console if source.console else None
        if source.tool and not (mcp.declares("tools") and source.tool in [t["name"] for t in mcp.tools()]):
            raise SkipCheck(f"the device has no tool {source.tool} that tells its heap: {_HOW}")
        if "free" not in self.figures():
            raise SkipCheck(f"{source.tool or 'the console'} gave no figure for the free heap: {_HOW}")

    def figures(self) -> dict[str, int]:
        mark = self._console.mark() if self._console else 0
        found = self._from_tool() if self._source.tool else {}
        if self._console is not None and self._source.console is not None:
            with contextlib.suppress(DeviceError):
                groups = self._console.expect(
                    self._source.console, since=mark, timeout=self._timeout
                ).groupdict()
                found |= {name: int(text[:15]) for name, text in groups.items() if text and text.isdecimal()}
        return {name: found[name] for name in HEAP_FIGURES if name in found}

    def free(self) -> int:
        """Buffers in flight only ever lower the figure, so the highest of a few readings is the truest."""
        readings = [self.figures().get("free") for _ in range(3 if self._source.tool else 1)]
        if None in readings:
            raise Violation("The device stopped telling its heap.", requirement="perf.served-under-load")
        return max(reading for reading in readings if reading is not None)

    def _from_tool(self) -> dict[str, int]:
        assert self._source.tool is not None
        reply = self._mcp.call_tool(self._source.tool, self._source.arguments)
        if reply.refused:
            return {}
        body = (
            reply.result.get("structuredContent") or jsonrpc.decode(reply.text.encode(errors="replace")).value
        )
        if jsonrpc.is_integer(body):
            body = {self._source.free: body}
        values = {name: dig(body, *getattr(self._source, name).split(".")) for name in HEAP_FIGURES}
        return {name: int(v) for name, v in values.items() if jsonrpc.is_integer(v) and 0 <= v < _LARGEST}
