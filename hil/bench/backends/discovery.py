"""Finds the board, and holds it in its ROM loader until there is firmware to run."""

import contextlib
import fnmatch
import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import serial
from esptool.cmds import detect_chip
from esptool.util import FatalError, strip_chip_name

from hil.bench.backends.ports import ESPRESSIF_VID, Port, board_ports, locked, open_port
from hil.bench.console.console import printable
from hil.bench.errors import Unresponsive
from hil.bench.options import BenchOptions, normalise_mac
from hil.errors import BenchError

# esptool raises StopIteration when a chip stops in the middle of a reply, and exits on bad arguments.
ESPTOOL_ERRORS = (FatalError, OSError, StopIteration, SystemExit)


@contextlib.contextmanager
def esptool_output(sink: io.StringIO | None = None) -> Iterator[None]:
    """Keep what esptool prints off the terminal."""
    sink = sink or io.StringIO()
    with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
        yield


def first_line(error: BaseException) -> str:
    return printable(str(error).strip().partition("\n")[0].encode()) or "the chip stopped responding"


@dataclass
class FoundBoard:
    port: Port
    handle: serial.Serial
    loader: Any  # esptool's ESPLoader
    chip: str
    mac: str | None
    in_loader: bool = True

    def __str__(self) -> str:
        return f"{self.chip} on {self.port.name}" + (f" ({self.mac})" if self.mac else "")

    def run_firmware(self) -> None:
        if self.in_loader:
            self.in_loader = False
            # Native USB may vanish during the reset; a real failure shows as a board that does not boot.
            with esptool_output(), contextlib.suppress(*ESPTOOL_ERRORS):
                self.loader.hard_reset()


def find_board(options: BenchOptions, resources: ExitStack) -> FoundBoard:
    """The one board that the options describe, locked and open until `resources` is closed."""
    mac = normalise_mac(options.port_mac) if options.port_mac else None
    if options.port and not options.port.endswith("*"):
        return _check(identify(Port.named(options.port), resources), options, mac)
    matches: dict[str, tuple[FoundBoard, ExitStack]] = {}
    refusals: list[BenchError] = []
    ports = _candidates(options)
    for port in ports:
        held = resources.enter_context(ExitStack())
        try:
            board = _check(identify(port, held), options, mac)
        except BenchError as refusal:
            refusals.append(refusal)
            held.close()
            continue
        # Development boards often have two sockets to one chip.
        if matches.setdefault(board.mac or port.name, (board, held))[0] is not board:
            board.in_loader = False
            held.close()
    boards = [board for board, _ in matches.values()]
    if len(boards) == 1:
        return boards[0]
    if boards:
        listing = "\n  ".join([f"Several {options.chip} boards are attached:", *map(str, boards)])
        raise BenchError(listing, f"Choose one, as in --port {boards[0].port.name}.")
    if len(refusals) == 1:
        raise refusals[0]
    if refusals:
        listing = "\n  ".join([f"No free {options.chip} board was found:", *(r.problem for r in refusals)])
        raise BenchError(listing, "Plug one in, or name its port with --port for advice on that port.")
    narrowed = options.port or options.port_serial_number or options.port_location
    raise BenchError(
        f"No board is attached: no USB serial port {f'matches {narrowed}' if narrowed else 'was found'}.",
        f"Plug in the {options.chip} with a cable that carries data, or name its port with --port. "
        "Without a board, add --mcp-qemu, or drop --target to use the simulator.",
    )


def _candidates(options: BenchOptions) -> list[Port]:
    serials = {text.strip().lower() for text in (options.port_serial_number or "").split(",")} - {""}
    ports = [
        port
        for port in board_ports()
        if fnmatch.fnmatch(port.name, f"*{options.port or '*'}")
        and (not serials or (port.serial_number or "").lower() in serials)
        and options.port_location in (None, port.location)
    ]
    # A bridge comes first: it stays up through a reset, and console input is on the UART by default.
    return sorted(ports, key=lambda port: port.vid == ESPRESSIF_VID)


def identify(port: Port, resources: ExitStack) -> FoundBoard:
    resources.enter_context(locked(port))
    handle = resources.enter_context(open_port(port.name))
    handle.timeout = 1
    try:
        with esptool_output():
            loader = detect_chip(handle, connect_attempts=3)
            mac = None if loader.secure_download_mode else bytes(loader.read_mac("BASE_MAC")).hex(":")
    except ESPTOOL_ERRORS as error:
        raise Unresponsive(
            f"No ESP chip answers on {port.name}: {first_line(error)}",
            "Check that it is the board's port and that no terminal has it open. "
            "If the board has no auto-reset circuit, hold BOOT and press RESET.",
        ) from None
    board = FoundBoard(port, handle, loader, strip_chip_name(loader.CHIP_NAME), mac)
    resources.callback(board.run_firmware)
    return board


def _check(board: FoundBoard, options: BenchOptions, mac: str | None) -> FoundBoard:
    chip, advice = options.chip, "Correct the inventory, or attach that board." if options.listed else None
    if board.chip != chip:
        raise BenchError(
            f"The board on {board.port.name} is an {board.chip}, not an {chip}.",
            advice or f"Use --target {board.chip}, or attach an {chip} and name it with --port.",
        )
    if mac not in (None, board.mac):
        raise BenchError(
            f"The board on {board.port.name} has the MAC address {board.mac}, not {mac}.",
            advice or "Correct --port-mac, or attach that board.",
        )
    return board
