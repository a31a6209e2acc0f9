"""The simulated board and its reset pin. Each boot gets a new `Device`."""

import asyncio
import functools
from collections.abc import Callable, Sequence

from hil.sim.config import Config
from hil.sim.device import Device
from hil.sim.hardware import Hardware

REBOOT_SECONDS = 0.1
MAX_COMMAND_BYTES = 8192


class Board(Hardware):
    """Boots, resets and stops the firmware."""

    def __init__(self, config: Config, faults: Sequence[Callable[[Device], None]] = ()) -> None:
        super().__init__(config)
        self._typed = b""
        self._faults = faults
        self._device: Device | None = None
        self._next_boot: asyncio.TimerHandle | None = None

    async def run(self, *, exit_on_eof: bool) -> None:
        self.console.open()
        for name, port in self.serial_ports.items():
            port.open(functools.partial(self._receive, name))
        try:
            self._boot(f"0x1 ({self.chip.power_on_reset})")
            async for data in self.console.input():
                self._type(data)
            if not exit_on_eof:
                await asyncio.Event().wait()
        finally:
            self.halt()
            self.console.close()

    def halt(self) -> None:
        if self._next_boot:
            self._next_boot.cancel()
        self._stop_device()
        self.port.drop_all()
        self.websocket_port.drop_all()

    def hang(self) -> None:
        if self._device:
            self.port.keep_open(self._device.web.sockets())
            self.websocket_port.keep_open(self._device.websocket.sockets())
        self._stop_device()

    def restart(self) -> None:
        self.halt()
        self._boot_after(REBOOT_SECONDS, f"0xc ({self.chip.software_reset})")

    def _receive(self, transport: str, data: bytes) -> None:
        if self._device:
            self._device.receive(transport, data)

    def _type(self, data: bytes) -> None:
        self._receive("stdio", data)
        *lines, rest = (self._typed + data).split(b"\n")
        self._typed = rest[:MAX_COMMAND_BYTES]
        for line in lines:
            self._obey(line.decode(errors="replace").strip())

    def _obey(self, line: str) -> None:
        if line == "@sim reset":
            self.halt()
            self._boot_after(0, f"0x1 ({self.chip.power_on_reset})")
        elif line == "@sim halt":
            self.halt()
        elif self._device:
            self._device.settings.offer(line)
            self._device.client.offer(line)

    def _stop_device(self) -> None:
        if self._device:
            self._device.stop()
        self._device = None

    def _boot_after(self, seconds: float, reset_reason: str) -> None:
        self._next_boot = asyncio.get_running_loop().call_later(seconds, self._boot, reset_reason)

    def _boot(self, reset_reason: str) -> None:
        self.console.print(self.chip.rom_banner, f"rst:{reset_reason},boot:0x8 (SPI_FAST_FLASH_BOOT)")
        self._device = Device(self)
        self._device.start(self._faults)
