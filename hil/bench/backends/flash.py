"""Flashing, through esptool."""

import contextlib
import io
import os
from typing import Any

from esptool import cmds
from esptool.util import FatalError, NotImplementedInROMError

from hil.bench.backends.discovery import FoundBoard
from hil.bench.backends.loader import ESPTOOL_ERRORS, esptool_output, first_line
from hil.bench.backends.ports import ROM_BAUD
from hil.bench.errors import Unresponsive
from hil.bench.image.image import Image
from hil.bench.options import BenchOptions, Progress
from hil.errors import BenchError, ConfigError

_USUAL_BAUD = "921600"
_FORCE_ADVICE = (
    "Use another board, or flash it yourself and add --skip-autoflash. "
    "--esp-flash-force overrides the check, and can make the board unusable for good."
)


def flash_image(board: FoundBoard, image: Image, options: BenchOptions, progress: Progress) -> bool:
    """Write the parts of the image that the board lacks. True if anything was written."""
    baud = str(options.esptool_baud or os.environ.get("ESPBAUD") or _USUAL_BAUD).strip()
    if not baud.isdecimal():
        raise ConfigError(f"ESPBAUD: {baud!r} is no baud rate. Give a whole number, such as 460800.")
    log = io.StringIO()
    try:
        if options.erase_all:
            progress("Erasing the whole flash")
        with esptool_output(log):
            _refuse_plain_text(board, image, options)
            if not image.config.get("ESPTOOLPY_NO_STUB") and not board.loader.IS_STUB:
                board.loader = cmds.run_stub(board.loader)
            cmds.attach_flash(board.loader)
            stale = _erase_and_compare(board.loader, image, options)
            kept = {offset for offset in stale & image.initial_data if not _is_blank(board, image, offset)}
        if kept:
            progress("The board keeps its NVS data; --erase-nvs would replace it with the image's")
        if stale := stale - kept:
            progress(f"Flashing {sum(len(image.parts[offset]) for offset in stale) // 1024} KB")
            with esptool_output(log):
                _write(board.loader, image, stale, int(baud), force=options.esp_flash_force)
        else:
            progress("The board already holds this image")
    except ESPTOOL_ERRORS as error:
        if isinstance(error, FatalError) and any(word in str(error).lower() for word in ("force", "encrypt")):
            # A refusal, which no power cycle or other cable would cure.
            raise BenchError(
                f"esptool refuses to flash the {board}: {first_line(error)}", _FORCE_ADVICE
            ) from None
        raise Unresponsive(
            f"Flashing the {board} failed: {first_line(error)}",
            "Check the cable and the build's flash size, or try --esptool-baud 115200.",
        ) from None
    finally:
        if options.log_dir:
            options.log_dir.mkdir(parents=True, exist_ok=True)
            with (options.log_dir / "flash.log").open("a", encoding="utf-8") as file:
                file.write(log.getvalue())
    return bool(stale)


def _refuse_plain_text(board: FoundBoard, image: Image, options: BenchOptions) -> None:
    """esptool refuses this only for chips in release mode, but no encrypted chip boots from plain text."""
    if options.esp_flash_force or image.encrypted or board.loader.secure_download_mode:
        return
    if board.loader.get_flash_encryption_enabled():
        problem = f"The {board} has flash encryption on, and would not boot from this plain-text image."
        raise BenchError(problem, _FORCE_ADVICE)


def _erase_and_compare(loader: Any, image: Image, options: BenchOptions) -> set[int]:
    """The offsets at which the chip's own MD5 of its flash differs from the image."""
    if options.erase_all:
        cmds.erase_flash(loader, force=options.esp_flash_force)
        return set(image.parts)
    if options.erase_nvs:
        if (nvs := image.partition("nvs")) is None:
            raise ConfigError(f"--erase-nvs: the build in {image.source} has no partition named nvs.")
        cmds.erase_region(loader, nvs.offset, nvs.size, force=options.esp_flash_force)
    return {at for at, part in image.parts.items() if not _holds(loader, at, part, image.flash_settings)}


def _holds(loader: Any, offset: int, contents: bytes, settings: dict[str, str]) -> bool:
    if loader.secure_download_mode:  # such a chip tells nothing about its flash
        return False
    try:
        cmds.verify_flash(loader, [(offset, contents)], **settings)
    except FatalError:
        return False
    return True


def _is_blank(board: FoundBoard, image: Image, offset: int) -> bool:
    return _holds(board.loader, offset, b"\xff" * len(image.parts[offset]), image.flash_settings)


def _write(loader: Any, image: Image, offsets: set[int], baud: int, *, force: bool) -> None:
    if baud > ROM_BAUD:
        with contextlib.suppress(NotImplementedInROMError):
            loader.change_baud(baud)
    plain, encrypted = (
        [(offset, image.parts[offset]) for offset in sorted(chosen)]
        for chosen in (offsets - image.encrypted, offsets & image.encrypted)
    )
    cmds.write_flash(loader, plain, encrypt_files=encrypted or None, force=force, **image.flash_settings)
