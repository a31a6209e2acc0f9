"""Generated builds as Arduino, PlatformIO, ESPHome and esptool lay them out, and stand-ins for their tools.

Each layout writes into a folder, and returns the path for --build-dir and what its own upload would write.
"""

import configparser
import hashlib
import json
import struct
import sys
from pathlib import Path

from esptool.targets import CHIP_DEFS

from tests.support.mock_build import application, executable, partition_table

NVS, OTA_DATA, APP, FILES = 0x9000, 0xE000, 0x10000, 0x50000
ANOTHER_PART = b"another part" * 20
_TABLE = [
    (1, 2, NVS, 0x5000, b"nvs"),
    (1, 0, OTA_DATA, 0x2000, b"otadata"),
    (0, 0x10, APP, 0x20000, b"app0"),
    (0, 0x11, 0x30000, 0x20000, b"app1"),
    (1, 0x82, FILES, 0x8000, b"spiffs"),
]
# Sequence number 1, which selects the first slot, with its CRC; then an unused record.
FIRST_SLOT = (struct.pack("<I", 1).ljust(28, b"\xff") + struct.pack("<I", 0x4743989A)).ljust(0x1000, b"\xff")
FIRST_SLOT += bytes(4).ljust(0x1000, b"\xff")


def parts(chip, seed="one"):
    return {
        CHIP_DEFS[chip].BOOTLOADER_FLASH_OFFSET: executable(chip, b"bootloader"),
        0x8000: partition_table(_TABLE),
        OTA_DATA: FIRST_SLOT,
        APP: application(chip, hashlib.sha256(seed.encode()).digest()),
    }


def merge(flash, size=0):
    merged = bytearray(b"\xff" * max(size, *(offset + len(part) for offset, part in flash.items())))
    for offset, part in flash.items():
        merged[offset : offset + len(part)] = part
    return bytes(merged)


def _write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return folder


def arduino_2(folder, chip, seed="one"):
    bootloader, table, _, app = (flash := parts(chip, seed)).values()
    files = {"bootloader.bin": bootloader, "partitions.bin": table, "bin": app, "elf": seed}
    return _write(folder, {f"my app.ino.{suffix}": contents for suffix, contents in files.items()}), flash


def arduino_3_export(folder, chip):
    exported, flash = arduino_2(folder / f"esp32.esp32.{chip}", chip)
    _write(exported, {"my app.ino.merged.bin": merge(flash, 0x400000)})
    return folder, flash


def arduino_3_3(folder, chip):
    _, flash = arduino_2(folder, chip)
    flash[FILES] = ANOTHER_PART
    names = [
        "my app.ino.bootloader.bin",
        "my app.ino.partitions.bin",
        "boot_app0.bin",
        "my app.ino.bin",
        "x.bin",
    ]
    lines = ["--flash-mode dio --flash-freq keep --flash-size 4MB"]
    lines += [f"{offset:#x} {name}" for offset, name in zip(flash, names, strict=True)]
    files = {"flash_args": "\r\n".join(lines), "boot_app0.bin": FIRST_SLOT, "x.bin": flash[FILES]}
    return _write(folder, files), flash


def platformio(folder, chip, seed="one"):
    bootloader, table, _, app = (flash := parts(chip, seed)).values()
    files = {"bootloader.bin": bootloader, "partitions.bin": table, "firmware.bin": app, "firmware.elf": seed}
    return _write(folder, files), flash


def platformio_espidf(folder, chip):
    _, flash = platformio(folder, chip)
    flash[OTA_DATA] = b"\xff" * 0x2000
    cmakes = json.dumps({"write_flash_args": [], "flash_files": {"0x10000": "never-built.bin"}})
    return _write(folder, {"flasher_args.json": cmakes, "ota_data_initial.bin": flash[OTA_DATA]}), flash


def platformio_renamed(folder, chip, seed="one"):
    """With a script that renames the program, and a part that only PlatformIO's metadata knows of."""
    _, flash = platformio(folder, chip, seed)
    flash[FILES] = ANOTHER_PART
    for suffix in ("bin", "elf"):
        (folder / f"firmware.{suffix}").replace(folder / f"v2.{suffix}")
    package = _write(folder.parent / "package", {"boot_app0.bin": FIRST_SLOT, "x.bin": flash[FILES]})
    paths = [
        folder / "bootloader.bin",
        folder / "partitions.bin",
        package / "boot_app0.bin",
        None,
        package / "x.bin",
    ]
    images = [{"offset": hex(at), "path": str(path)} for at, path in zip(flash, paths, strict=True) if path]
    extra = {"flash_images": images, "application_offset": hex(APP)}
    metadata = json.dumps({"prog_path": str(folder / "v2.elf"), "extra": extra})
    return _write(folder, {"idedata.json": metadata}), flash


def esphome(folder, chip):
    flash = parts(chip) | {OTA_DATA: b"\xff" * 0x2000}
    files = {"firmware.factory.bin": merge(flash), "firmware.ota.bin": flash[APP], "firmware.elf": "one"}
    _write(folder / ".esphome/build/node/.pioenvs/node", files)
    return folder, flash


def merged(folder, chip):
    flash = parts(chip) | {FILES: b"a file system".ljust(0x8000, b"\xff")}
    files = {"merged-binary.bin": merge(flash, 0x400000), "an-older.elf": "two", "app.elf": "one"}
    return _write(folder, files) / "merged-binary.bin", flash


def micropython(folder, chip):
    flash = parts(chip)
    return _write(folder, {"firmware.bin": merge(flash)[min(flash) :], "micropython.elf": "one"}), flash


LAYOUTS = [
    *(arduino_2, arduino_3_export, arduino_3_3, platformio, platformio_espidf, platformio_renamed),
    *(esphome, merged, micropython),
]
_BOARDS = {"esp32dev": "ESP32", "esp32-s3-devkitc-1": "ESP32S3", "XIAO_ESP32S3": "ESP32S3", "pico": "RP2040"}


def install_tool(folder, name):
    """Put `pio` or `arduino-cli` in a folder. Returns a function that gives the arguments of its builds."""
    calls = _write(folder, {f"{name}.calls": ""}) / f"{name}.calls"
    (folder / name).write_text(
        f"#!{sys.executable}\nimport sys\nsys.path.insert(0, {str(Path(__file__).parents[2])!r})\n"
        f"from tests.support.mock_layouts import _{name.replace('-', '_')} as main\n"
        f"main(sys.argv[1:], {str(calls)!r})\n"
    )
    (folder / name).chmod(0o755)
    return lambda: [json.loads(line) for line in calls.read_text().splitlines()]


def _after(arguments, *flags):
    return next(arguments[arguments.index(flag) + 1] for flag in flags if flag in arguments)


def _record(arguments, calls):
    with open(calls, "a") as file:
        print(json.dumps(arguments), file=file)


def _pio(arguments, calls):
    if arguments[0] == "boards":
        print(json.dumps([{"id": name, "mcu": mcu} for name, mcu in _BOARDS.items()]))
        return
    project, config = Path(_after(arguments, "-d", "--project-dir")), configparser.ConfigParser()
    config.read(project / "platformio.ini")
    if arguments[1] == "config":
        sections = {name: dict(config[name]) for name in config.sections()}
        if "platformio" in sections:
            sections["platformio"]["default_envs"] = sections["platformio"]["default_envs"].split()
        print(
            "A new version is available\n"
            + json.dumps([[name, [*each.items()]] for name, each in sections.items()])
        )
        return
    name = _after(arguments, "--environment")
    folder = project / ".pio" / "build" / name
    if arguments[0] == "run":
        _record(arguments, calls)
        chip = _BOARDS[config[f"env:{name}"]["board"]].lower()
        platformio_renamed(folder, chip, (project / "src" / "main.cpp").read_text())
    else:
        print(json.dumps({name: json.loads((folder / "idedata.json").read_text())}))


def _arduino_cli(arguments, calls):
    board = _after(arguments, "--fqbn", "--profile")
    board = board.split(":")[2] if ":" in board else "esp32s3"
    chip = _BOARDS.get(board, board).lower()
    if arguments[0] == "board":
        print(f"build.board=X\nbuild.mcu={chip}")
        return
    _record(arguments, calls)
    arduino_2(
        Path(_after(arguments, "--build-path")), chip, next(Path(arguments[-1]).glob("*.ino")).read_text()
    )
