"""MCP over a serial line: a UART, the console, or SDIO as its bridge passes it on."""

from collections.abc import Callable

from hil.sim.engine.core import Engine
from hil.sim.transports.peer import MAX_MESSAGE_BYTES, Peer


class SerialServer:
    """Serves MCP on one serial line."""

    def __init__(self, engine: Engine, write: Callable[[bytes], None], terminator: bytes = b"\n") -> None:
        self.max_bytes = MAX_MESSAGE_BYTES
        """With the terminator."""
        self.terminator = terminator
        self.pending = bytearray()
        self.write = write
        self.peer = Peer(engine, lambda message: self.send(message))

    def receive(self, data: bytes) -> None:
        *ended, rest = data.split(self.terminator)
        for end in ended:
            self.collect(end)
            line, self.pending = bytes(self.pending), bytearray()
            self.take(line)
        self.collect(rest)

    def collect(self, data: bytes) -> None:
        self.pending += data[: self.max_bytes - len(self.pending)]

    def take(self, line: bytes) -> None:
        if len(line) >= self.max_bytes:
            self.peer.refuse_as_too_long()
        elif line.strip() and not line.startswith((b"@sim ", b"@hil ")):
            self.peer.take(line)

    def send(self, message: bytes) -> None:
        self.write(message + self.terminator)
