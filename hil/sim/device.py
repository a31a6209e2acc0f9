"""The running firmware: everything that a reset wipes."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

from hil.sim.client.firmware import McpClient
from hil.sim.config import Wifi
from hil.sim.engine.core import Engine
from hil.sim.firmware.mcp_server import McpServer
from hil.sim.firmware.service_hub import ServiceHub
from hil.sim.hardware import Hardware
from hil.sim.heap import Heap
from hil.sim.http.auth import Auth
from hil.sim.http.messages import Refusal, Request, Response
from hil.sim.http.sessions import Sessions
from hil.sim.http.streamable import ENDPOINT, StreamableHttp
from hil.sim.http.web import WebServer
from hil.sim.network import ADDRESS
from hil.sim.settings import Settings
from hil.sim.transports.dialler import Dialler
from hil.sim.transports.plain import PLAIN_PATH, PlainHttp
from hil.sim.transports.serial import SerialServer
from hil.sim.transports.sse import SSE_PATH, LegacySse
from hil.sim.transports.websocket import WEBSOCKET_PATH, WebSocketServer

T = TypeVar("T")

WRONG_PASSWORD, NO_ACCESS_POINT = 15, 201

running: ContextVar["Device"] = ContextVar("running")


class Device:
    """One boot of the simulated firmware."""

    def __init__(self, board: Hardware) -> None:
        self.board = board
        self.variant = board.config.variant
        self.settings = Settings(board.console)
        self.heap = Heap()
        self.engine = Engine(self.spawn, self.note)
        self._is_hub = board.config.firmware == "service_hub"
        if self._is_hub:
            self.hub = ServiceHub(self.engine, self.heap)
        else:
            self.firmware = McpServer(self.engine, self.heap)
        self.engine.revisions = sorted(set(board.config.revisions)) or self.engine.revisions
        self.sessions = Sessions(self.engine, self.variant.session_ttl)
        self.auth = Auth(self.variant.auth, f"http://{ADDRESS}:{board.port.number}", ENDPOINT)
        self.http = StreamableHttp(self.engine, self.sessions, self.auth, self.variant)
        self.plain = PlainHttp(self.engine, self._admit)
        self.sse = LegacySse(self.engine, self._admit, self.variant.heartbeat)
        self.web = WebServer(self._route)
        self.websocket = WebSocketServer(self.engine, self._admit)
        self.uart = SerialServer(self.engine, board.serial_ports["uart"].write)
        self.stdio = SerialServer(self.engine, board.console.write)
        self.sdio = SerialServer(self.engine, board.serial_ports["sdio"].write, terminator=b"\0")
        self.dialler = Dialler(self.engine, board.config.mac, board.restart)
        self.client = McpClient(self.heap, board.console.print)
        self.heap.holders += [self.engine.bytes_held, self.sessions.bytes_held]
        self._booted_at = time.monotonic()
        self._jobs: set[asyncio.Task[Any]] = set()
        self._stopped = False
        self._serving: Context | None = None

    def start(self, faults: Sequence[Callable[["Device"], None]]) -> None:
        running.set(self)
        for install in faults:
            install(self)
        self.spawn(self._run())

    def stop(self) -> None:
        self._stopped = True
        self.web.stop()
        self.websocket.stop()
        self.dialler.stop()
        for job in self._jobs:
            job.cancel()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` until it ends or the device stops."""
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        job.add_done_callback(lambda _: self.heap.free())
        if self._stopped:
            job.cancel()
        return job

    def receive(self, transport: str, data: bytes) -> None:
        """Input on a serial line. Before the firmware serves, it is lost."""
        if self._serving:
            self._serving.run(getattr(self, transport).receive, data)

    def endpoints(self) -> dict[str, str]:
        """Where each transport is served, as the ready line says it."""
        board, port = self.board, self.board.port.number
        return {
            "http": f":{port}{PLAIN_PATH}",
            **({"sse": f":{port}{SSE_PATH}"} if self.variant.offers_get_stream else {}),
            "websocket": f":{board.websocket_port.number}{WEBSOCKET_PATH}",
            "stdio": "console",
            **{name: serial_port.path for name, serial_port in board.serial_ports.items()},
            **({} if self._is_hub else {"streamable-http": f":{port}{ENDPOINT}"}),
        }

    def log(self, tag: str, text: str, level: str = "I") -> None:
        if not self._stopped:
            uptime_ms = int((time.monotonic() - self._booted_at) * 1000)
            self.board.console.print(f"{level} ({uptime_ms}) {tag}: {text}")

    def note(self, text: str) -> None:
        if not self.variant.quiet:
            self.log(self.board.config.firmware, text)

    async def app_main(self) -> None:
        if wifi := self.board.config.wifi:
            await self._join(wifi)
        self.log("esp_netif_handlers", f"sta ip: {ADDRESS}, mask: 255.0.0.0, gw: {ADDRESS}")
        if self.board.config.firmware == "mcp_client":
            await self.client.run(ADDRESS)  # It never returns.
        await self.auth.configure(self.settings)
        self.spawn(self.sessions.expire_forever())
        await self.web.listen(self.board.port.socket)
        await self.websocket.listen(self.board.websocket_port.socket)
        self._serving = copy_context()  # In it, `running` is this device.
        endpoints = " ".join(f"{name}={place}" for name, place in self.endpoints().items())
        self.board.console.print(f"@hil ready ip={ADDRESS} power_save=none {endpoints}")
        if dial := self.board.config.dial:
            await self.dialler.run(*dial)

    async def _route(self, request: Request) -> Response:
        if request.path == PLAIN_PATH:
            return await self.plain.respond(request)
        if request.path == SSE_PATH and self.variant.offers_get_stream:
            return await self.sse.respond(request)
        if self._is_hub:
            raise Refusal(404, "Nothing is served here")
        return await self.http.respond(request)

    def _admit(self, request: Request) -> None:
        """The other network transports let in whom Streamable HTTP lets in."""
        origins_allowed = all(map(self.http.origin_allowed, request.headers.getall("Origin", [])))
        if not (origins_allowed and self.http.host_allowed(request.headers.get("Host", ""))):
            raise Refusal(403, "This Origin or Host is not allowed")
        self.auth.authenticate(request)

    async def _run(self) -> None:
        config = self.board.config
        self.log("boot", "ESP-IDF v5.5 2nd stage bootloader")
        self.log("app_init", f"Project name:     {config.firmware}")
        self.log("app_init", "App version:      simulator")
        self.log("app_init", f"ELF file SHA256:  {config.elf_sha[:9]}...")
        self.log("app_init", "ESP-IDF:          v5.5")
        self.log("main_task", "Calling app_main()")
        await self.app_main()

    async def _join(self, wifi: Wifi) -> None:
        ssid = await self.settings.ask("wifi_ssid")
        password = await self.settings.ask("wifi_password")
        while (ssid, password) != (wifi.ssid.encode(), wifi.password.encode()):
            reason = WRONG_PASSWORD if ssid == wifi.ssid.encode() else NO_ACCESS_POINT
            self.board.console.print(f"@hil wifi-failed reason={reason}")
            await asyncio.sleep(1)
