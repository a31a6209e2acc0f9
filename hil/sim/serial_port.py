"""A serial port of the board, which outlives each boot."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable
from typing import Protocol

from hil.sim.network import ADDRESS

MAX_UNSENT_BYTES = 4 * 2**20


class SerialPort(Protocol):
    """Like a UART, it drops output that nobody reads and never holds up the firmware."""

    path: str

    def open(self, receive: Callable[[bytes], None]) -> None: ...

    def write(self, data: bytes) -> None: ...


def make_serial_port() -> SerialPort:
    try:
        return _TerminalPort()
    except ImportError:  # Windows has no pseudo-terminals
        return _SocketPort()


class _TerminalPort:
    def __init__(self) -> None:
        import tty

        # The far end stays open here too, or reading would fail whenever no client has it open.
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        os.set_blocking(self._near, False)
        self.path = os.ttyname(self._far)
        self._unsent = bytearray()

    def open(self, receive: Callable[[bytes], None]) -> None:
        def read() -> None:
            with contextlib.suppress(BlockingIOError):
                receive(os.read(self._near, 65536))

        asyncio.get_running_loop().add_reader(self._near, read)

    def write(self, data: bytes) -> None:
        if len(self._unsent) < MAX_UNSENT_BYTES:
            self._unsent += data
            self._drain()

    def _drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            del self._unsent[: os.write(self._near, self._unsent)]
        loop = asyncio.get_running_loop()
        if self._unsent:
            loop.add_writer(self._near, self._drain)
        else:
            loop.remove_writer(self._near)


class _SocketPort(asyncio.Protocol):
    """pyserial's socket://. Output goes to whoever connected last."""

    def __init__(self) -> None:
        self._listener = socket.create_server((ADDRESS, 0))
        self.path = f"socket://{ADDRESS}:{self._listener.getsockname()[1]}"
        self._client: asyncio.WriteTransport | None = None

    def open(self, receive: Callable[[bytes], None]) -> None:
        self._receive = receive
        loop = asyncio.get_running_loop()
        self._serving = loop.create_task(loop.create_server(lambda: self, sock=self._listener))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._client = transport

    def data_received(self, data: bytes) -> None:
        self._receive(data)

    def write(self, data: bytes) -> None:
        client = self._client
        if client and not client.is_closing() and client.get_write_buffer_size() < MAX_UNSENT_BYTES:
            client.write(data)
