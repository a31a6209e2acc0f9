"""Finds the board, and holds it in its ROM loader until there is firmware to run."""

import contextlib
import fnmatch
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import serial
from esptool.util import strip_chip_name

from hil.bench.backends.loader import ESPTOOL_ERRORS, connect, esptool_output, first_line
from hil.bench.backends.ports import ESPRESSIF_VID, Port, board_ports, locked, open_port
from hil.bench.errors import Unresponsive
from hil.bench.options import BenchOptions, normalise_mac
from hil.errors import BenchError


@dataclass
class FoundBoard:
    """A chip that waits in its loader, on a port that this run holds."""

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
    ports = _candidates(options)
    narrowed = options.port or options.port_serial_number or options.port_location
    ports, untouched = (ports, []) if narrowed else may_be_reset(ports)
    matches: dict[str, FoundBoard] = {}
    refusals: list[BenchError] = []
    last_tried = None
    for port in ports:
        if (port.serial_number or "").lower() in matches:
            continue  # the chip's own USB port has its MAC address for a serial number
        last_tried, held = port, resources.enter_context(ExitStack())
        try:
            board = _check(identify(port, held), options, mac)
        except BenchError as refusal:
            refusals.append(refusal)
            held.close()
            continue
        # Development boards often have two sockets to one chip.
        if matches.setdefault(board.mac or port.name, board) is not board:
            board.in_loader = False
            held.close()
    boards = list(matches.values())
    if len(boards) == 1:
        if boards[0].port != last_tried:  # that try may have reset this chip through its other socket
            boards[0].loader = _connect(boards[0].port, boards[0].handle)
        return boards[0]
    if boards:
        listing = "\n  ".join([f"Several {options.chip} boards are attached:", *map(str, boards)])
        raise BenchError(listing, f"Choose one, as in --port {boards[0].port.name}.")
    if untouched:
        lines = [*(refusal.problem for refusal in refusals), *(f"{port}: not tried" for port in untouched)]
        problem = f"No {options.chip} was found without resetting devices that may not be ESP boards:"
        raise BenchError("\n  ".join([problem, *lines]), "Name the board's port with --port.")
    if len(refusals) == 1:
        raise refusals[0]
    if refusals:
        listing = "\n  ".join([f"No free {options.chip} board was found:", *(r.problem for r in refusals)])
        raise BenchError(listing, "Plug one in, or name its port with --port for advice on that port.")
    raise BenchError(
        f"No board is attached: no USB serial port {f'matches {narrowed}' if narrowed else 'was found'}.",
        f"Plug in the {options.chip} with a cable that carries data, or name its port with --port. "
        "Without a board, add --mcp-qemu, or drop --target to use the simulator.",
    )


def may_be_reset(ports: list[Port]) -> tuple[list[Port], list[Port]]:
    """The ports that a search may open, and the others. Merely opening one resets a 3D printer."""
    safe = [port for port in ports if len(ports) == 1 or port.is_esp]
    return safe, [port for port in ports if port not in safe]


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
    # A reset through the board's other socket may have renamed this one.
    handle = resources.enter_context(open_port(port.current_name() or port.name))
    loader = _connect(port, handle)
    board = FoundBoard(port, handle, loader, strip_chip_name(loader.CHIP_NAME), None)
    resources.callback(board.run_firmware)
    try:
        board.mac = None if loader.secure_download_mode else bytes(loader.read_mac("BASE_MAC")).hex(":")
    except ESPTOOL_ERRORS as error:
        raise _no_answer(port, error) from None
    return board


def _connect(port: Port, handle: serial.Serial) -> Any:
    try:
        return connect(handle)
    except ESPTOOL_ERRORS as error:
        raise _no_answer(port, error) from None


def _no_answer(port: Port, error: BaseException) -> Unresponsive:
    if port.name.startswith("socket://"):
        advice = "socket:// has no reset line. Use rfc2217://, or hold BOOT and press RESET before the run."
    elif "Wrong boot mode" in str(error) and "://" in port.name:
        advice = (
            "The serial server changes DTR and RTS too far apart for the board's reset circuit. "
            "Serve the port with esptool's esp_rfc2217_server, or put 1 to 10 uF between EN and GND."
        )
    else:
        advice = (
            "Check that it is the board's port and that no terminal has it open. "
            "If the board has no auto-reset circuit, hold BOOT and press RESET."
        )
    return Unresponsive(f"No ESP chip answers on {port.name}: {first_line(error)}", advice)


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
