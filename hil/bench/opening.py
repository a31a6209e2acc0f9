"""From options to a board that serves."""

from contextlib import ExitStack
from dataclasses import replace

from hil.bench.backends.base import Backend
from hil.bench.board import Board
from hil.bench.network import Probe
from hil.bench.options import BenchOptions, Progress, normalise_chip


def open_board(options: BenchOptions, probe: Probe, progress: Progress) -> Board:
    """Find, lock, build, flash and boot, and wait until `probe` is true. A failure leaves nothing held."""
    if options.chip is not None:
        options = replace(options, chip=normalise_chip(options.chip))
    if options.app_path is not None:
        options = replace(options, app_path=options.app_path.expanduser().resolve())
    resources = ExitStack()
    try:
        board = Board(_backend(options, progress, resources), options, probe, resources)
        board.start()
    except BaseException:
        resources.close()
        raise
    return board


def _backend(options: BenchOptions, progress: Progress, resources: ExitStack) -> Backend:
    """Each is imported where it is chosen, so that a run loads only what it needs."""
    if options.command:
        from hil.bench.backends.command import CommandBackend

        return CommandBackend(options)
    if options.attach_only and options.reset_command and not options.port:
        from hil.bench.backends.url import UrlBackend

        return UrlBackend(options)
    if options.attach_only:
        from hil.bench.backends.serial_board import AttachedBackend

        return AttachedBackend(options, resources)
    if options.chip is None:
        from hil.bench.backends.simulator import SimulatorBackend

        return SimulatorBackend(options)
    if options.qemu:
        from hil.bench.backends.qemu import QemuBackend

        return QemuBackend(options, progress, resources)
    from hil.bench.backends.serial_board import FlashedBackend

    return FlashedBackend(options, progress, resources)
