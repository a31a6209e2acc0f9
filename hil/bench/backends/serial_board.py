"""A board on a serial port as the device."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext

import serial

from hil.bench.backends.base import Backend, BoardInfo, Listener
from hil.bench.backends.ports import ESPRESSIF_VID, ROM_BAUD, Port, locked, open_port
from hil.bench.backends.serial_link import SerialLink
from hil.bench.image.image import Image
from hil.bench.image.selection import built_image, existing_image, prebuilt_image
from hil.bench.network import Network, is_local_port
from hil.bench.options import BenchOptions, Progress
from hil.errors import BenchError, ConfigError


class SerialBackend(Backend):
    """A board whose console and reset pin are on one serial port."""

    def __init__(
        self, info: BoardInfo, image: Image | None, port: Port, handle: serial.Serial, options: BenchOptions
    ) -> None:
        super().__init__(info, Network(mac=info.mac, port_is_local=is_local_port(port.name)), image)
        self.can_reset = not port.name.startswith("socket://")
        self._link = SerialLink(port, handle, _console_baud(options, image))

    def start(self, listener: Listener) -> None:
        self._link.start(listener.feed.feed, listener.report_loss)

    def write(self, data: bytes) -> None:
        self._link.write(data)

    def reset(self, while_down: Callable[[], None]) -> None:
        self._link.reset()
        while_down()

    def reopen(self, while_down: Callable[[], None]) -> None:
        self._link.reopen()
        while_down()

    def settle(self) -> None:
        self._link.settle()

    def close(self) -> None:
        self._link.close()


class AttachedBackend(SerialBackend):
    """A board that runs already, and is left as it is."""

    def __init__(self, options: BenchOptions, resources: ExitStack) -> None:
        if not options.port:
            raise ConfigError("Watching a running device needs its serial port: add --port.")
        image, port = existing_image(options), Port.named(options.port)
        resources.enter_context(locked(port))
        handle = resources.enter_context(open_port(port.name, _console_baud(options, image)))
        super().__init__(BoardInfo("board", options.chip, port.name), image, port, handle, options)


class FlashedBackend(SerialBackend):
    """A board that the bench finds, flashes and boots."""

    def __init__(self, options: BenchOptions, progress: Progress, resources: ExitStack) -> None:
        from hil.bench.backends.discovery import find_board
        from hil.bench.backends.flash import flash_image
        from hil.bench.backends.redirect import redirecting

        self._progress = progress
        self._keeps_firmware = options.skip_autoflash and not options.erase_all
        image = existing_image(options) if self._keeps_firmware else prebuilt_image(options)
        found = find_board(options, resources)
        progress(f"Found {found}")
        if not self._keeps_firmware:
            image = image or built_image(options, progress, usb_console=found.port.vid == ESPRESSIF_VID)
        new = None if self._keeps_firmware else image
        with redirecting(found, new, options, progress, resources) if options.ota_url else nullcontext():
            flashed = new is not None and flash_image(found, new, options, progress)
        found.run_firmware()
        info = BoardInfo("board", found.chip, found.port.name, found.mac, flashed=flashed)
        super().__init__(info, image, found.port, found.handle, options)
        self.announces = bool(image and image.announces)
        progress("Waiting for the firmware to serve")

    def check_start(self, info: BoardInfo) -> None:
        image = self.image
        if image and image.elf_sha256 and info.elf_sha256 != image.elf_sha256:
            problem = f"The board runs another image (ELF {info.elf_sha256}) than the one in {image.source}."
            if not self._keeps_firmware:
                raise BenchError(problem, "It may boot from an OTA slot: run again with --erase-all.")
            self._progress(f"{problem} Backtraces will not be decoded.")


def _console_baud(options: BenchOptions, image: Image | None) -> int:
    return options.baud or (image.console_baud if image else None) or ROM_BAUD
