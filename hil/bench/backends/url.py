"""A running device of which the bench has only a URL and a way to reset it."""

from collections.abc import Callable

from hil.bench.backends.base import Backend, BoardInfo, Listener
from hil.bench.errors import NoResetLine
from hil.bench.network import Network
from hil.bench.options import BenchOptions
from hil.errors import BenchError


class UrlBackend(Backend):
    """A device with no console and no reset pin, such as one on a smart plug."""

    can_reset = has_console = False

    def __init__(self, options: BenchOptions) -> None:
        super().__init__(BoardInfo("url", options.chip), Network())

    def start(self, listener: Listener) -> None:
        pass

    def write(self, data: bytes) -> None:
        raise BenchError("The device has no console.", "Name its serial port with --port.")

    def reset(self, while_down: Callable[[], None]) -> None:
        raise NoResetLine("The device cannot be reset.", "Add --port or --mcp-reset-command.")

    def close(self) -> None:
        pass
