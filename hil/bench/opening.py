"""From options to a board that serves."""

import sys
from contextlib import ExitStack
from dataclasses import replace

from hil.bench.backends.link import ProcessLink
from hil.bench.board import Board, BoardInfo
from hil.bench.image.image import Image, find_build_dir, read_image
from hil.bench.network import LOOPBACK, Network, Probe
from hil.bench.options import BenchOptions, Progress, normalise_chip
from hil.errors import BenchError, ConfigError

_SIMULATOR_REFUSAL = "mcp-hil sim: error: "

# What only real boards and QEMU need is imported where it is used, so that simulator runs start fast.


def open_board(options: BenchOptions, probe: Probe, progress: Progress) -> Board:
    """Find, lock, build, flash and boot, and wait until `probe` is true. A failure leaves nothing held."""
    if options.chip is not None:
        options = replace(options, chip=normalise_chip(options.chip))
    if options.app_path is not None:
        options = replace(options, app_path=options.app_path.expanduser().resolve())
    if options.attach_only:
        opener = _attach
    elif options.chip is None:
        opener = _simulate
    else:
        opener = _emulate if options.qemu else _flash_and_boot
    resources = ExitStack()
    try:
        return opener(options, probe, progress, resources)
    except BaseException:
        resources.close()
        raise


def _simulate(options: BenchOptions, probe: Probe, progress: Progress, resources: ExitStack) -> Board:
    for name, given in {
        "--port": options.port,
        "--app-path": options.app_path,
        "--build-dir": options.build_dir,
        "--mcp-qemu": options.qemu,
    }.items():
        if given:
            raise ConfigError(f"{name} needs the chip as well: add it, as in --target esp32s3.")
    command = [sys.executable, "-m", "hil.sim", "--exit-on-eof"]
    command += ["--firmware", options.firmware, "--variant", options.variant, *options.sim_args]
    link = ProcessLink("The simulator", command, reset_line=b"\n@sim reset\n")
    board = Board(link, BoardInfo("simulator"), options, probe, resources)
    try:
        board.start(announces=True)
    except BenchError:
        for line in board.console.lines():
            if line.startswith(f"{_SIMULATOR_REFUSAL}there is no fault"):  # only it knows their names
                raise ConfigError(f"--mcp-sim-fault: {line.removeprefix(_SIMULATOR_REFUSAL)}") from None
        raise
    return board


def _attach(options: BenchOptions, probe: Probe, progress: Progress, resources: ExitStack) -> Board:
    from hil.bench.backends.ports import ROM_BAUD, Port, locked, open_port
    from hil.bench.backends.serial_link import SerialLink

    if not options.port:
        raise ConfigError("Watching a running device needs its serial port: add --port.")
    image = _existing_image(options)
    port, baud = Port.named(options.port), _console_baud(options, image) or ROM_BAUD
    resources.enter_context(locked(port))
    link = SerialLink(port, resources.enter_context(open_port(port.name, baud)), baud)
    info = BoardInfo("board", options.chip, port.name)
    board = Board(link, info, options, probe, resources, elf=image.elf if image else None)
    _start(board, image, announces=False)
    return board


def _emulate(options: BenchOptions, probe: Probe, progress: Progress, resources: ExitStack) -> Board:
    from hil.bench.backends import qemu

    if options.port:
        raise ConfigError("--mcp-qemu runs no board, so --port has no meaning. Drop one of them.")
    program = qemu.find_program(options)
    image = _prebuilt_image(options) or _build(options, progress)
    forwards = qemu.choose_forwards(options.guest_ports)
    link = ProcessLink("QEMU", qemu.prepare(program, image, forwards, resources, options.guest_calls))
    info = _describe(BoardInfo("emulator", options.chip), image)
    board = Board(link, info, options, probe, resources, Network(LOOPBACK, forwards=forwards), image.elf)
    progress(f"Booting {options.chip} in QEMU")
    _start(board, image, announces=image.announces)
    return board


def _flash_and_boot(options: BenchOptions, probe: Probe, progress: Progress, resources: ExitStack) -> Board:
    from hil.bench.backends.discovery import find_board
    from hil.bench.backends.flash import flash_and_run
    from hil.bench.backends.ports import ROM_BAUD
    from hil.bench.backends.serial_link import SerialLink

    keep_firmware = options.skip_autoflash and not options.erase_all
    image = _existing_image(options) if keep_firmware else _prebuilt_image(options)
    found = find_board(options, resources)
    progress(f"Found {found}")
    if keep_firmware:
        flashed = False
        found.run_firmware()
    else:
        image = image or _build(options, progress)
        flashed = flash_and_run(found, image, options, progress)
    link = SerialLink(found.port, found.handle, _console_baud(options, image) or ROM_BAUD)
    info = BoardInfo("board", found.chip, found.port.name, found.mac, flashed=flashed)
    board = Board(link, _describe(info, image), options, probe, resources, elf=image.elf if image else None)
    progress("Waiting for the firmware to serve")
    _start(board, image, announces=bool(image and image.announces))
    if image and image.elf_sha256 and board.info.elf_sha256 != image.elf_sha256:
        problem = (
            f"The board runs another image (ELF {board.info.elf_sha256}) than the one in {image.folder}."
        )
        if not keep_firmware:
            raise BenchError(problem, "It may boot from an OTA slot: run again with --erase-all.")
        progress(f"{problem} Backtraces will not be decoded.")
    return board


def _start(board: Board, image: Image | None, *, announces: bool) -> None:
    for secret in image.secrets() if image else ():
        board.feed.hide(secret)
    board.start(announces=announces)


def _console_baud(options: BenchOptions, image: Image | None) -> int | None:
    return options.baud or (image.console_baud if image else None)


def _describe(info: BoardInfo, image: Image | None) -> BoardInfo:
    if image is None:
        return info
    return replace(info, elf_sha256=image.elf_sha256, idf_version=image.idf_version, image_size=image.size)


def _prebuilt_image(options: BenchOptions) -> Image | None:
    if options.app_path and not options.app_path.is_dir():
        raise ConfigError(f"--app-path: there is no folder {options.app_path}.")
    if options.build_dir is None:
        return None
    return _for_target(read_image(find_build_dir(options.build_dir, options.app_path)), options)


def _existing_image(options: BenchOptions) -> Image | None:
    """The build that the user named or, as in pytest-embedded, the one in the app's `build` folder."""
    if image := _prebuilt_image(options):
        return image
    if options.app_path and (options.app_path / "build" / "flasher_args.json").is_file():
        return _for_target(read_image(options.app_path / "build"), options)
    return None


def _for_target(image: Image, options: BenchOptions) -> Image:
    if options.chip not in (None, image.chip):
        raise ConfigError(
            f"The build in {image.folder} is for {image.chip}, but --target is {options.chip}. "
            f"Use --target {image.chip}, or build for {options.chip}."
        )
    return image


def _build(options: BenchOptions, progress: Progress) -> Image:
    from hil.bench.image.build import build
    from hil.bench.image.idf import find_idf

    idf = find_idf()
    if idf is None and (image := _existing_image(options)):
        progress(f"ESP-IDF is not set up, so the build in {image.folder} is used as it is")
        return image
    return read_image(build(options, idf, progress))
