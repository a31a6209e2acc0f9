"""Pointing a xiaozhi board at the tester for one run, through its NVS, and putting that back."""

import contextlib
import os
import re
import shlex
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import platformdirs
from esptool import cmds

from hil.bench.backends.discovery import FoundBoard
from hil.bench.backends.loader import ESPTOOL_ERRORS, connect, esptool_output, first_line
from hil.bench.backends.ports import open_port
from hil.bench.boot import missing_credentials
from hil.bench.errors import Unresponsive
from hil.bench.image import nvs
from hil.bench.image.image import Image
from hil.bench.image.partitions import SECTOR, USUAL_OFFSET, Partition, parse_table
from hil.bench.options import OTA_PATH, BenchOptions, Progress
from hil.errors import BenchError, ConfigError
from hil.text import SECRETS

_NAMESPACE = "wifi"
_PIECE_BYTES, _READ_TRIES = 512, 5  # a slow serial link may lose part of a long read
_BY_HAND = "Drop --target, and enter the tester's URL as the OTA URL on the device's Wi-Fi setup page."


@contextlib.contextmanager
def redirecting(
    board: FoundBoard, image: Image | None, options: BenchOptions, progress: Progress, resources: ExitStack
) -> Iterator[None]:
    """Flash inside it. The NVS is saved before, changed after, and put back when `resources` is closed."""
    with _talking_to(board):
        if board.loader.secure_download_mode or board.loader.get_flash_encryption_enabled():
            raise BenchError(f"The flash of the {board} is protected, so its NVS is left alone.", _BY_HAND)
        board.loader = loader = _attached(board.loader)
        table = image.partitions if image else parse_table(_read(loader, USUAL_OFFSET, SECTOR))
        if (partition := next((each for each in table if each.name == "nvs"), None)) is None:
            raise BenchError(f"The firmware on the {board} has no partition named nvs.", _BY_HAND)
        present = _read(loader, partition.offset, partition.size)
    is_replaced = image and (options.erase_all or options.erase_nvs or partition.offset in image.parts)
    changed = None if is_replaced else _redirected(present, options)
    resources.callback(NvsBackup(board, partition, present, progress).restore)
    yield
    with _talking_to(board):
        changed = changed or _redirected(_read(loader, partition.offset, partition.size), options)
        cmds.write_flash(loader, [(partition.offset, changed)])


@contextlib.contextmanager
def _talking_to(board: FoundBoard) -> Iterator[None]:
    try:
        with esptool_output():
            yield
    except ESPTOOL_ERRORS as error:
        problem = f"Changing the NVS of the {board} failed: {first_line(error)}"
        raise Unresponsive(problem, "Check the cable, or try --esptool-baud 115200.") from None


class NvsBackup:
    """A board's NVS as it was, in a file that only its user can read, until it is back on the board."""

    def __init__(self, board: FoundBoard, partition: Partition, present: bytes, progress: Progress) -> None:
        self._board, self._offset, self._progress = board, partition.offset, progress
        folder = platformdirs.user_state_path("mcp-hil") / "nvs"
        prefix = (
            re.sub(r"\W", "", board.mac or board.port.name) + f"-{partition.offset:#x}-{len(present):#x}-"
        )
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            earlier = sorted(folder.glob(f"{prefix}*.bin"))
            if earlier and nvs.read_strings(present, _NAMESPACE).get("ota_url", "").endswith(OTA_PATH):
                self._file = earlier[-1]  # a run that was killed has left the board pointing at a tester
            else:
                self._file = _save(folder, f"{prefix}{time.strftime('%Y%m%dT%H%M%S')}-", present)
            self._contents = self._file.read_bytes()
        except OSError as error:
            problem = f"Cannot save the board's NVS in {folder}, so it is left alone: {error.strerror}."
            raise BenchError(problem, "Make that folder writable.") from None
        progress(f"The board's NVS is changed for this run. Until it is put back, its copy is {self._file}")

    def restore(self) -> None:
        cause = "the run was interrupted again"
        try:
            self._write()
            cause = ""
        except (*ESPTOOL_ERRORS, BenchError, ConfigError) as error:
            cause = first_line(error)
        finally:
            if cause:
                command = ["esptool", "--port", self._board.port.name, "write-flash", hex(self._offset)]
                self._progress(f"The board's NVS could NOT be put back: {cause}")
                self._progress(f"Restore it with: {shlex.join([*command, str(self._file)])}")
                self._progress("That file holds the board's secrets: delete it afterwards.")
        if not cause:
            with contextlib.suppress(OSError):
                self._file.unlink()
            self._progress("The board's NVS is put back")

    def _write(self) -> None:
        board = self._board
        board.in_loader = False
        board.handle.close()
        with open_port(board.port.current_name() or board.port.name) as handle:
            loader = connect(handle)
            try:
                with esptool_output():
                    if bytes(loader.read_mac("BASE_MAC")).hex(":") != board.mac:
                        raise OSError("another board is on its port")
                    cmds.write_flash(_attached(loader), [(self._offset, self._contents)])
            finally:
                with esptool_output(), contextlib.suppress(*ESPTOOL_ERRORS):
                    loader.hard_reset()


def _redirected(present: bytes, options: BenchOptions) -> bytes:
    stored, answers = nvs.read_strings(present, _NAMESPACE), options.answers()
    SECRETS.add(*(text for name, text in stored.items() if name.startswith("password")))
    strings: dict[str, str | None] = {"ota_url": options.ota_url}
    if "wifi_ssid" in answers:  # the stored channel is that of the network which this one replaces
        strings |= {"ssid": answers["wifi_ssid"], "password": answers["wifi_password"], "channel": None}
    elif not any(name.startswith("ssid") for name in stored):
        raise missing_credentials()
    try:
        return nvs.with_strings(present, _NAMESPACE, strings)
    except nvs.NvsFull:
        problem = "The board's NVS has no room for the tester's URL."
        raise BenchError(problem, "Add --erase-nvs, to test with an empty one.") from None


def _save(folder: Path, prefix: str, contents: bytes) -> Path:
    descriptor, name = tempfile.mkstemp(".part", prefix, folder)
    with open(descriptor, "wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(descriptor)
    return Path(name).rename(Path(name).with_suffix(".bin"))


def _attached(loader: Any) -> Any:
    loader = loader if loader.IS_STUB else cmds.run_stub(loader)
    cmds.attach_flash(loader)
    return loader


def _read(loader: Any, offset: int, size: int) -> bytes:
    return b"".join(_read_piece(loader, at) for at in range(offset, offset + size, _PIECE_BYTES))


def _read_piece(loader: Any, offset: int) -> bytes:
    for _ in range(_READ_TRIES - 1):
        with contextlib.suppress(*ESPTOOL_ERRORS):
            return bytes(loader.read_flash(offset, _PIECE_BYTES))
        loader.flush_input()
    return bytes(loader.read_flash(offset, _PIECE_BYTES))
