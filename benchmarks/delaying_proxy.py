"""A TCP proxy on loopback that costs what Wi-Fi does: a round trip for each exchange and each handshake."""

import asyncio
import contextlib
import socket
import struct
import threading
from collections.abc import Iterator

ROUND_TRIP_S = 0.03
SOCKETS = 7
_BUFFER_BYTES = 2048  # so that a client which stops reading soon holds the device up, as over a real link


class DelayingProxy:
    """Connections past `sockets` wait for a free one, as in the backlog of ESP-IDF's server."""

    def __init__(self, upstream: int, round_trip: float = ROUND_TRIP_S, sockets: int = SOCKETS) -> None:
        self.round_trip = round_trip  # may be changed while it serves
        self.connections = 0
        self.exchanges = 0  # writes of clients
        self._upstream, self._sockets = upstream, asyncio.Semaphore(sockets)

    @contextlib.contextmanager
    def serving(self, port: int = 0) -> Iterator[int]:
        """Serves from a thread, and gives the port."""
        started, stopping = threading.Event(), asyncio.Event()
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._relay, "127.0.0.1", port))

        async def serve() -> None:
            started.set()
            await stopping.wait()
            server.close()

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(serve())

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        started.wait()
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            loop.call_soon_threadsafe(stopping.set)
            thread.join()

    async def _relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        self.connections += 1
        with contextlib.closing(to_client), contextlib.suppress(OSError, asyncio.CancelledError):
            await asyncio.sleep(self.round_trip)
            async with self._sockets:
                from_device, to_device = await self._connect()
                to_client.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES
                )
                to_client.transport.set_write_buffer_limits(0)
                with contextlib.closing(to_device):
                    async with asyncio.TaskGroup() as group:
                        both = [
                            group.create_task(self._copy(from_client, to_device, counts=True)),
                            group.create_task(self._copy(from_device, to_client)),
                        ]
                        await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
                        # A client that has only stopped sending may still read.
                        await asyncio.wait(both[1:], timeout=2 * self.round_trip + 0.05)
                        for task in both:
                            task.cancel()

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        with contextlib.ExitStack() as stack:
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, ("127.0.0.1", self._upstream))
            stack.pop_all()
        return await asyncio.open_connection(sock=connection, limit=_BUFFER_BYTES)

    async def _copy(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, counts: bool = False
    ) -> None:
        clock, pieces = asyncio.get_running_loop().time, asyncio.Queue[tuple[float, bytes | None]](64)

        async def read() -> None:
            end = None  # a RST
            with contextlib.suppress(OSError):
                while data := await reader.read(65536):
                    self.exchanges += counts
                    await pieces.put((clock() + self.round_trip / 2, data))
                end = b""
            await pieces.put((clock() + self.round_trip / 2, end))

        reading = asyncio.create_task(read())
        try:
            with contextlib.suppress(OSError):
                while True:
                    due, data = await pieces.get()
                    await asyncio.sleep(due - clock())
                    if data is None:
                        linger = struct.pack("ii", 1, 0)
                        writer.get_extra_info("socket").setsockopt(
                            socket.SOL_SOCKET, socket.SO_LINGER, linger
                        )
                        writer.transport.abort()
                        return
                    if not data:
                        writer.write_eof()
                        return
                    writer.write(data)
                    await writer.drain()
        finally:
            reading.cancel()
