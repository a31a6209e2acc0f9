"""`mcp-hil doctor`: what stands between this computer and a nightly run, and how to mend it."""

import contextlib
import os
import socket
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import tomlkit

from hil.bench import BenchOptions, Network, open_board
from hil.bench.backends.discovery import FoundBoard, identify, may_be_reset
from hil.bench.backends.ports import Port, board_ports, locked, open_port, usb_ports
from hil.bench.commands import find_command
from hil.bench.errors import Unreachable
from hil.bench.image.builder import Builder
from hil.bench.image.cache import cache_folder
from hil.bench.image.esp_idf import EspIdf
from hil.bench.image.reference import firmware_names, needed_idf
from hil.bench.image.selection import BUILDERS
from hil.bench.options import PASSWORD_VARIABLE, SSID_VARIABLE
from hil.config.addresses import CONSOLE, NetworkAddress, parse_serial_address
from hil.config.endpoints import announced_addresses
from hil.errors import BenchError, ConfigError, DeviceError
from hil.rack.inventory import FORMAT, Slot, load_inventory
from hil.rack.labgrid import matching_places
from hil.text import printable

_BOOT_SECONDS = 20.0
_CONNECT_SECONDS = 3.0


class _Findings:
    def __init__(self, show: Callable[[str], None]) -> None:
        self.healthy = True
        self._show = show

    def say(self, level: str, subject: str, text: str) -> None:
        first, *rest = (printable(line, 2000) for line in text.splitlines())
        self._show("\n         ".join([f"{level:<8} {subject}: {first}", *rest]))

    @contextlib.contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (BenchError, ConfigError) as error:
            self.healthy = False
            self.say("PROBLEM", subject, str(error))


def examine(bench: Path | None, ports: list[str], write: Path | None, show: Callable[[str], None]) -> bool:
    """True if nothing is wrong. What only some runs need is a note, not a problem."""
    inventory = load_inventory(bench.expanduser()) if bench else None
    if write and write.exists():
        raise ConfigError(f"--write: {write} exists, and is left as it is. Name a new file.")
    findings = _Findings(show)
    _check_computer(findings)
    if bench and inventory:
        for slot in inventory.boards:
            with findings.checking(slot.name):
                _check_slot(findings, slot, bench.expanduser().resolve().parent)
        return findings.healthy
    chosen, untouched = ([Port.named(name) for name in ports], []) if ports else may_be_reset(board_ports())
    for port in untouched:
        advice = f"If it is one, add --port {port.name}."
        findings.say("note", str(port), f"Not tried, as a try resets it and it may be no ESP board. {advice}")
    boards = _find_boards(findings, chosen, others=bool(untouched))
    if write and boards:
        _write_inventory(write, boards)
        findings.say("ok", str(write), "written. Add each board's power command, uart and sdio.")
    return findings.healthy


def _check_build_tool(findings: _Findings, builder: Builder) -> None:
    if (tool := builder.find_tool()) is None:
        problem = "Not found, so its projects can be tested only as finished builds, with --build-dir."
        findings.say("note", builder.system, f"{problem}\n{builder.how_to_install}.")
        return
    refusals = {}
    if isinstance(builder, EspIdf):
        refusals = {name: versions for name in firmware_names() if (versions := needed_idf(name, tool))}
    needs = [
        f"The reference firmware {name} needs ESP-IDF {versions}." for name, versions in refusals.items()
    ]
    found = f"{tool.version} {tool.command[-1]}".strip()
    findings.say("note" if needs else "ok", builder.system, "\n".join([found, *needs]))


def _check_computer(findings: _Findings) -> None:
    for builder in BUILDERS:
        with findings.checking(builder.system):
            _check_build_tool(findings, builder)
    with findings.checking("Build cache"):
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=cache_folder()).close()
        except OSError as error:
            problem = f"Cannot write to {cache_folder()}: {error.strerror}."
            raise BenchError(problem, "Set MCP_HIL_CACHE to another folder.") from None
        findings.say("ok", "Build cache", str(cache_folder()))
    if not os.environ.get(SSID_VARIABLE):
        findings.say(
            "note", "Wi-Fi", f"The reference firmware needs {SSID_VARIABLE} and {PASSWORD_VARIABLE}."
        )


def _check_slot(findings: _Findings, slot: Slot, folder: Path) -> None:
    if slot.labgrid:
        findings.say("ok", slot.name, f"labgrid offers {', '.join(matching_places(slot.labgrid))}")
        return
    with findings.checking(slot.name):
        if slot.power and not find_command(slot.power[0], folder):
            raise BenchError(
                f"Its power command {slot.power[0]} was not found.", "Install it, or correct it."
            )

    def busy() -> None:
        raise BenchError("A test run is using it.", "Try again when that run has ended.")

    with contextlib.closing(slot.lease(folder)) as lease:
        lease.take(busy)
        for transport, text in slot.wiring.items():
            with findings.checking(f"{slot.name} {transport}"):
                if (address := parse_serial_address(text)) != CONSOLE:
                    with locked(port := Port.named(address.port)):
                        open_port(port.name).close()
        _check_board(findings, slot.name, BenchOptions(slot.chip, lease.port(), slot.mac, listed=True))


def _check_board(findings: _Findings, subject: str, options: BenchOptions) -> None:
    """Boots whatever firmware it holds."""

    def progress(text: str) -> None:
        if text.startswith("Found "):
            findings.say("ok", subject, text.removeprefix("Found "))
            found.append(text)

    found: list[str] = []
    options = replace(options, skip_autoflash=True, boot_timeout=_BOOT_SECONDS)
    try:
        with contextlib.closing(open_board(options, _is_routed, progress)) as board:
            findings.say("ok", subject, f"this computer reaches it at {board.network.host}")
    except (BenchError, DeviceError) as error:
        if not found or isinstance(error, Unreachable):
            raise
        cause = str(error).splitlines()[0]
        findings.say("note", subject, f"The route is unchecked, as its firmware gave no address. {cause}")


def _is_routed(network: Network) -> bool:
    """A refusal also shows that the board can be reached."""
    addresses = announced_addresses(network.announced, simulated=False).values()
    port = next((address.port for address in addresses if isinstance(address, NetworkAddress)), 80)
    try:
        socket.create_connection(network.reach(port), _CONNECT_SECONDS).close()
    except OSError as error:
        return isinstance(error, ConnectionRefusedError)
    return True


def _find_boards(findings: _Findings, ports: list[Port], *, others: bool) -> list[FoundBoard]:
    boards: dict[str, FoundBoard] = {}
    with findings.checking("Boards"):
        if others and not ports:
            raise BenchError("No board was tried.", "Name each board's port with --port.")
        if not ports:
            raise BenchError("No board is attached.", "Plug one in with a cable that carries data.")
    for port in ports:
        with findings.checking(port.name):
            with contextlib.ExitStack() as held:
                board = identify(port, held)
            first = boards.setdefault(f"{board.chip} {board.mac or port.name}", board)
            if first is board:
                _check_board(findings, port.name, BenchOptions(board.chip, port.name))
            else:
                findings.say("ok", port.name, f"a second socket of the board on {first.port.name}")
    return list(boards.values())


def _write_inventory(path: Path, boards: list[FoundBoard]) -> None:
    seen: Counter[str] = Counter()
    entries = []
    for board in boards:
        seen[board.chip] += 1
        entry = {"name": f"{board.chip}-{seen[board.chip]}", "chip": board.chip, **_lasting_name(board.port)}
        entries.append(entry | ({"mac": board.mac} if board.mac else {}))
    try:
        with path.open("x", encoding="utf-8") as file:
            tomlkit.dump({"format": FORMAT, "boards": entries}, file)
    except OSError as error:
        raise ConfigError(f"--write: cannot write {path} ({error.strerror}). Name another.") from None


def _lasting_name(port: Port) -> dict[str, str]:
    """A device name changes with the order of plugging in, and cheap bridges share one serial number."""
    if port.serial_number and [each.serial_number for each in usb_ports()].count(port.serial_number) == 1:
        return {"usb_serial": port.serial_number}
    links = sorted(Path("/dev/serial/by-path").glob("*"))
    return {"port": next((str(link) for link in links if link.resolve() == Path(port.name)), port.name)}
