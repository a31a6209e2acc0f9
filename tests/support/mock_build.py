"""A generated ESP-IDF build folder, and an idf.py that makes one."""

import hashlib
import json
import struct
import sys
from pathlib import Path

from esptool.targets import CHIP_DEFS

APP_OFFSET = 0x10000
ELF_HASH_OFFSET = APP_OFFSET + 0xB0
NVS_OFFSET, NVS_SIZE = 0x9000, 0x6000


def executable(chip, payload):
    """An image as the ROM reads it: headers, one segment, a checksum and a SHA-256."""
    payload += b"\0" * (-len(payload) % 4)
    image = struct.pack("<BBBBI", 0xE9, 1, 2, 0x20, 0x40080000)
    image += struct.pack("<B3xHBHH4xB", 0xEE, CHIP_DEFS[chip].IMAGE_CHIP_ID, 0, 0, 0xFFFF, 1)
    image += struct.pack("<II", 0x3C000020, len(payload)) + payload
    checksum = 0xEF
    for byte in payload:
        checksum ^= byte
    image += b"\0" * (15 - len(image) % 16) + bytes([checksum])
    return image + hashlib.sha256(image).digest()


def application(chip, elf_digest, marker=b"@hil ready"):
    description = struct.pack("<I12x32s32s32x32s32s80x", 0xABCD5432, b"1", b"app", b"v5.5", elf_digest)
    return executable(chip, description + marker + elf_digest * 64)


def partition_table(partitions):
    table = b"".join(struct.pack("<2sBBII16s4x", b"\xaa\x50", *entry) for entry in partitions)
    return table.ljust(0xC00, b"\xff")


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def elf_hash(seed):
    return hashlib.sha256(seed.encode()).hexdigest()


def make_build(folder, chip="esp32s3", *, seed="one", announces=True, config=None):
    """Write a build folder and return its path. Another `seed` gives another image and ELF hash."""
    folder = Path(folder)
    digest = bytes.fromhex(elf_hash(seed))
    partitions = [(1, 2, NVS_OFFSET, NVS_SIZE, b"nvs"), (0, 0, APP_OFFSET, 0x100000, b"factory")]
    parts = {
        "bootloader": (CHIP_DEFS[chip].BOOTLOADER_FLASH_OFFSET, executable(chip, b"bootloader")),
        "partition-table": (0x8000, partition_table(partitions)),
        "app": (APP_OFFSET, application(chip, digest, b"@hil ready" if announces else b"")),
    }
    settings = {"flash_mode": "dio", "flash_size": "4MB", "flash_freq": "keep"}
    arguments = {
        "write_flash_args": [word for key, value in settings.items() for word in (f"--{key}", value)],
        "flash_settings": settings,
        "flash_files": {hex(offset): f"{name}.bin" for name, (offset, _) in parts.items()},
        "extra_esptool_args": {"after": "hard_reset", "before": "default_reset", "stub": True, "chip": chip},
    }
    (folder / "config").mkdir(parents=True, exist_ok=True)
    for name, (offset, contents) in parts.items():
        (folder / f"{name}.bin").write_bytes(contents)
        arguments[name] = {"offset": hex(offset), "file": f"{name}.bin", "encrypted": "false"}
    (folder / "flasher_args.json").write_text(json.dumps(arguments))
    (folder / "config" / "sdkconfig.json").write_text(json.dumps({"IDF_TARGET": chip, **(config or {})}))
    return folder


def install_idf(folder):
    """Put an idf.py in `folder`, for PATH. Each call's arguments go to the file that is returned.

    It "compiles" the project's .c files: `#error` fails, `#pragma hang` never ends, and the rest
    decides the image. A file `extra_components` names components outside the project. As the component
    manager does, it reads and rewrites dependencies.lock, and fills managed_components.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    calls, script = folder / "calls.jsonl", folder / "idf.py"
    calls.touch()
    script.write_text(
        f"#!{sys.executable}\nimport sys\nsys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
        f"from tests.support.mock_build import _idf\nsys.exit(_idf(sys.argv[1:], {str(calls)!r}))\n"
    )
    script.chmod(0o755)
    return calls


def _idf(arguments, calls):
    import os
    import time

    with open(calls, "a") as file:
        print(json.dumps({"pid": os.getpid(), "arguments": arguments}), file=file)
    project, folder = (Path(arguments[arguments.index(flag) + 1]) for flag in ("-C", "-B"))
    chip = next(word for word in arguments if word.startswith("-DIDF_TARGET=")).partition("=")[2]
    extra = project / "extra_components"
    components = [
        str(project),
        *(project / line for line in (extra.read_text().splitlines() if extra.exists() else [])),
    ]
    sources = sorted(source for component in components for source in Path(component).rglob("*.c"))
    for number, source in enumerate(sources, 1):
        print(f"[{number}/{len(sources)}] Building C object {source.name}.obj", flush=True)
        if source.read_text().startswith("#pragma hang"):
            time.sleep(300)
        if source.read_text().startswith("#error"):
            print(f"FAILED: {source.name}.obj\n{source}:1:2: \x1b[31merror: \x1b[0m{source.read_text()}")
            print("ninja: build stopped: subcommand failed.")
            return 2
    lock = project / "dependencies.lock"
    pinned = lock.read_text().removeprefix("solved") if lock.exists() else ""
    make_build(folder, chip, seed="".join(source.read_text() for source in sources) + pinned)
    lock.write_text("solved")
    (project / "managed_components").mkdir(exist_ok=True)
    (project / "managed_components" / "fetched.h").write_text("fetched")
    return 0
