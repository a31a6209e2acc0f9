"""Turns a panic dump into frames."""

import re
import shutil
from pathlib import Path

from hil.bench.console.patterns import REPLAYED_CRASH, TRACEBACK
from hil.bench.source_paths import source_path
from hil.bench.toolchains import installed_program

MAX_FRAMES = 32
_ADDRESS = r"0x[0-9a-fA-F]{8}"
_PYTHON_FRAME = re.compile(r'File "(.+)", line (\d+), in (.+)')
_CODE = range(0x4000_0000, 0x5000_0000)  # where every ESP32 chip maps instructions


def backtrace(dump: list[str], elf: Path | None, chip: str | None) -> list[str]:
    """One line for each frame: the address, then its function and source line if they can be found."""
    if dump[:1] == [TRACEBACK]:
        calls = filter(None, map(_PYTHON_FRAME.match, reversed(dump)))
        return [f"{call[3]} at {call[1]}:{call[2]}" for call in calls][:MAX_FRAMES]
    certain, guessed = _addresses(dump)
    places = _locate([*certain, *guessed], elf, chip) if elf and (certain or guessed) else {}
    if places:
        guessed = [address for address in guessed if address in places]
    frames = [f"{address} {places.get(address, '')}".rstrip() for address in certain]
    frames += [f"{address} {places.get(address, '')}".rstrip() + " (on the stack)" for address in guessed]
    return frames[:MAX_FRAMES]


def _addresses(dump: list[str]) -> tuple[list[str], list[str]]:
    """The frames that the dump names, and the stack words that may be return addresses."""
    text = "\n".join(dump).lower()
    if line := re.search(r"^backtrace: ?0x.*", text, re.MULTILINE):
        return re.findall(rf"({_ADDRESS}):{_ADDRESS}", line[0])[:MAX_FRAMES], []
    if replayed := [match[2].lower() for match in map(REPLAYED_CRASH.match, dump) if match and match[2]]:
        return list(dict.fromkeys(replayed))[:MAX_FRAMES], []
    # RISC-V prints no backtrace, only registers and the top of the stack.
    registers, _, stack = text.partition("stack memory:")
    named = (re.search(rf"\b{name} *:? (?:0x)?([0-9a-f]{{8}})\b", registers) for name in ("m?e?pc", "ra"))
    words = re.findall(_ADDRESS, stack.partition("register dump:")[0])
    return [f"0x{match[1]}" for match in named if match], [word for word in words if int(word, 16) in _CODE][
        :256
    ]


def _locate(addresses: list[str], elf: Path, chip: str | None) -> dict[str, str]:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from esp_idf_panic_decoder import PcAddressDecoder

    try:
        with elf.open("rb") as file:
            xtensa = ELFFile(file)["e_machine"] == "EM_XTENSA"
        own = [f"xtensa-{chip}-elf-", "xtensa-esp-elf-"] if xtensa else ["riscv32-esp-elf-"]
        # Debug information is the same on every architecture, so the host's addr2line will do.
        names = [f"{prefix}addr2line" for prefix in [*own, "", "llvm-"]]
        program = next(filter(None, (shutil.which(name) or installed_program(name) for name in names)), None)
        if program is None:
            return {}
        prefix = program.rpartition("addr2line")[0]
        decoded = PcAddressDecoder(prefix, str(elf)).translate_addresses(" ".join(addresses))
    except (OSError, ELFError):
        return {}
    return {
        address: ", inlined in ".join(
            place.func if place.path == "??" else f"{place.func} at {source_path(place.path)}:{place.line}"
            for place in places
        )
        for address, places in decoded
    }
