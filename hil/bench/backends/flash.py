"""Flashing, through pytest-embedded-idf and esptool."""

import io
import os
from typing import Any

from esptool import cmds
from esptool.util import FatalError

from hil.bench.backends.discovery import ESPTOOL_ERRORS, FoundBoard, esptool_output, first_line
from hil.bench.errors import Unresponsive
from hil.bench.image.image import Image
from hil.bench.options import BenchOptions, Progress


def flash_and_run(board: FoundBoard, image: Image, options: BenchOptions, progress: Progress) -> bool:
    """Write the parts of the image that the board lacks, and start it. True if anything was written."""
    log = io.StringIO()
    try:
        if options.erase_all:
            progress("Erasing the whole flash")
        with esptool_output(log):
            stale = _erase_and_compare(board.loader, image, options)
        if not stale:
            progress("The board already holds this image")
            board.run_firmware()
            return False
        size = sum(image.files[offset].stat().st_size for offset in stale)
        progress(f"Flashing {size // 1024} KB")
        with esptool_output(log):
            _write(board, image, stale, options, log)
        board.in_loader = False  # esptool ends with a reset
    except ESPTOOL_ERRORS as error:
        reason = "esptool refused its arguments" if isinstance(error, SystemExit) else first_line(error)
        raise Unresponsive(
            f"Flashing the {board} failed: {reason}",
            "Check the cable and the build's flash size, or try --esptool-baud 115200.",
        ) from None
    finally:
        if options.log_dir:
            options.log_dir.mkdir(parents=True, exist_ok=True)
            with (options.log_dir / "flash.log").open("a", encoding="utf-8") as file:
                file.write(log.getvalue())
    return True


def _erase_and_compare(rom: Any, image: Image, options: BenchOptions) -> set[int]:
    """The offsets at which the chip's own MD5 of its flash differs from the image."""
    if rom.secure_download_mode and not (options.erase_all or options.erase_nvs):
        return set(image.files)  # such a chip tells nothing about its flash
    loader = rom if image.config.get("ESPTOOLPY_NO_STUB") else cmds.run_stub(rom)
    cmds.attach_flash(loader)
    if options.erase_all:
        cmds.erase_flash(loader, force=options.esp_flash_force)
        return set(image.files)
    if options.erase_nvs:
        cmds.erase_region(loader, *image.nvs_region(), force=options.esp_flash_force)
    settings = {
        key: image.flash_settings.get(key, "keep") for key in ("flash_freq", "flash_mode", "flash_size")
    }
    stale = set()
    for offset, path in image.files.items():
        try:
            cmds.verify_flash(loader, [(offset, path.read_bytes())], **settings)
        except FatalError:
            stale.add(offset)
    return stale


def _write(
    board: FoundBoard, image: Image, offsets: set[int], options: BenchOptions, log: io.StringIO
) -> None:
    from pytest_embedded_idf.app import IdfApp
    from pytest_embedded_idf.serial import IdfSerial

    class Flasher(IdfSerial):  # type: ignore[misc]
        """IdfSerial on the port that the bench holds: its own constructor would open and read another."""

        def __init__(self, app: IdfApp) -> None:
            self.app, self.esp, self.proc = app, board.loader, board.handle
            self.erase_nvs, self.esp_flash_force = False, options.esp_flash_force
            self._q, self._meta, self._redirect_thread = log, None, None

    app = IdfApp(app_path=str(image.folder), build_dir=str(image.folder))
    app.flash_files = [file for file in app.flash_files if file.offset in offsets]
    baud = options.esptool_baud or os.environ.get("ESPBAUD") or IdfSerial.SUGGEST_FLASH_BAUDRATE
    app.flash_args.setdefault("extra_esptool_args", {})["baud"] = baud
    Flasher(app).flash()
