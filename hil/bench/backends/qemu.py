"""Espressif's QEMU as the device."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from hil.bench.backends.base import BoardInfo
from hil.bench.backends.process import ProcessBackend
from hil.bench.boot import no_wifi_in_qemu
from hil.bench.image import headers
from hil.bench.image.image import Image
from hil.bench.image.selection import built_image, prebuilt_image
from hil.bench.network import LOOPBACK, Network
from hil.bench.options import BenchOptions, Progress
from hil.bench.toolchains import installed_program
from hil.errors import BenchError, ConfigError

_MEGABYTE = 1024 * 1024
_FLASH_SIZES = [size * _MEGABYTE for size in (2, 4, 8, 16)]


@dataclass(frozen=True)
class _Machine:
    architecture: str
    package: str
    memory: tuple[str, ...]
    efuse_bytes: int
    revision_bits: tuple[int, ...]  # the eFuses that make it revision 3 (esp32) or 0.3


_MACHINES = {
    "esp32": _Machine("xtensa", "qemu-xtensa", ("-m", "4M"), 124, (111, 180)),
    "esp32c3": _Machine("riscv32", "qemu-riscv32", (), 1024, (306, 307)),
    "esp32s3": _Machine("xtensa", "qemu-xtensa", ("-m", "32M"), 1024, (306, 307)),
}


class QemuBackend(ProcessBackend):
    """The image on an emulated chip, whose ports are forwarded to loopback."""

    name = "QEMU"

    def __init__(self, options: BenchOptions, progress: Progress, resources: ExitStack) -> None:
        if options.port:
            raise ConfigError("--mcp-qemu runs no board, so --port has no meaning. Drop one of them.")
        program = find_program(options)
        image = prebuilt_image(options) or built_image(options, progress)
        forwards = choose_forwards(options.guest_ports)
        self._command = prepare(program, image, forwards, resources, options.guest_calls)
        super().__init__(
            BoardInfo("emulator", options.chip), Network(LOOPBACK, forwards=forwards, local=True), image
        )
        self.announces = image.announces
        progress(f"Booting {options.chip} in QEMU")

    def command(self) -> Sequence[str]:
        return self._command


def find_program(options: BenchOptions) -> str:
    machine = _MACHINES.get(options.chip or "")
    if machine is None:
        raise ConfigError(f"--mcp-qemu: QEMU emulates {', '.join(_MACHINES)}, but not {options.chip}.")
    name = options.qemu_prog_path or f"qemu-system-{machine.architecture}"
    install = f"Run python $IDF_PATH/tools/idf_tools.py install {machine.package}."
    program = shutil.which(name) if options.qemu_prog_path else _find_installed(name)
    if program is None:
        raise BenchError(f"Espressif's QEMU is not installed: {name} was not found.", install)
    try:
        listing = subprocess.run([program, "-M", "help"], capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(f"{program} does not run: {error}", install) from None
    if listing.returncode:
        reason = listing.stderr.decode(errors="replace").strip()[-300:]
        raise BenchError(f"{program} does not run: {reason}", "Install the libraries that it names.")
    if options.chip not in listing.stdout.decode(errors="replace").split():
        raise BenchError(f"{program} is not Espressif's QEMU: it has no {options.chip} machine.", install)
    return program


def _find_installed(name: str) -> str | None:
    """Unless the shell is set up for ESP-IDF, PATH may lead to a system QEMU of that name."""
    found = [shutil.which(name), installed_program(name)]
    return next(filter(None, found if "IDF_PATH" in os.environ else reversed(found)), None)


def choose_forwards(guest_ports: tuple[int, ...]) -> dict[int, int]:
    with ExitStack() as held:
        return {
            port: held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1]
            for port in dict.fromkeys(guest_ports)
        }


def prepare(
    program: str,
    image: Image,
    forwards: dict[int, int],
    resources: ExitStack,
    calls: Mapping[tuple[str, int], int] | None = None,
) -> list[str]:
    """Write a fresh flash and eFuse file, and return the command that runs them."""
    if forwards and image.config and not image.config.get("ETH_USE_OPENETH"):
        raise no_wifi_in_qemu()
    chip, machine = image.chip, _MACHINES[image.chip]
    folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="mcp-hil-qemu-")))
    (folder / "flash.bin").write_bytes(_flash_contents(image))
    fuses = sum(1 << bit for bit in machine.revision_bits)
    (folder / "efuse.bin").write_bytes(fuses.to_bytes(machine.efuse_bytes, "little"))
    files = str(folder).replace(",", ",,")
    rules = "".join(f",hostfwd=tcp:{LOOPBACK}:{host}-:{guest}" for guest, host in forwards.items())
    for (address, port), host_port in (calls or {}).items():
        relay = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("relay.py")), str(host_port)])
        rules += f",guestfwd=tcp:{address}:{port}-cmd:{relay.replace(',', ',,')}"
    command = [program, "-M", chip, *machine.memory]
    command += ["-drive", f"file={files}/flash.bin,if=mtd,format=raw"]
    command += ["-drive", f"file={files}/efuse.bin,if=none,format=raw,id=efuse"]
    command += ["-global", f"driver=nvram.{chip}.efuse,property=drive,value=efuse"]
    # One switch serves both watchdogs, and a pause of the host would trip the interrupt watchdog's 300 ms.
    if image.config.get("ESP_INT_WDT") or not image.config:
        command += ["-global", f"driver=timer.{chip}.timg,property=wdt_disable,value=true"]
    if image.config.get("SPIRAM_MODE_OCT"):
        command += ["-global", "driver=ssi_psram,property=is_octal,value=true"]
    # restrict=on: the firmware reaches nothing outside QEMU but `calls`, and only the forwards reach it.
    command += ["-nic", f"user,model=open_eth,restrict=on{rules}"]
    command += ["-display", "none", "-monitor", "none", "-serial", "stdio"]
    return command


def _flash_contents(image: Image) -> bytes:
    needed = max(headers.flash_size(image.app), *(offset + len(part) for offset, part in image.parts.items()))
    size = next((size for size in _FLASH_SIZES if size >= needed), None)
    if size is None:
        raise ConfigError("--mcp-qemu: QEMU has at most 16 MB of flash. Set less in sdkconfig.qemu.")
    flash = bytearray(b"\xff" * size)
    for offset, part in image.parts.items():
        flash[offset : offset + len(part)] = part
    return bytes(flash)
