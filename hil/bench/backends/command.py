"""A host build, or any emulator, as the device."""

import shutil
import socket
import sys
from collections.abc import Sequence

from hil.bench.backends.base import BoardInfo, Listener
from hil.bench.backends.process import ProcessBackend
from hil.bench.console.host_crashes import HostCrashWatcher
from hil.bench.image.selection import existing_image
from hil.bench.listening import listening_ports
from hil.bench.mentions import Mention
from hil.bench.network import LOOPBACK, Network
from hil.bench.options import PORT_PLACEHOLDER, BenchOptions
from hil.errors import BenchError


class CommandBackend(ProcessBackend):
    """The user's command. Its output is the console, and its end is a crash."""

    name = "The command"
    stuck_advice = "It has to start again at once. With a fixed port that needs SO_REUSEADDR; or use {port}."
    resets_unseen = up_at_once = True

    def __init__(self, options: BenchOptions) -> None:
        program = options.command[0]
        if shutil.which(program) is None:
            raise BenchError(
                f"--mcp-command: {program} was not found, or is not executable.",
                "Build it, and give its path. There is no shell: for variables or pipes, use env or sh -c.",
            )
        network = Network(LOOPBACK, local=True, listening=self._listening)
        super().__init__(BoardInfo("command", options.chip), network, existing_image(options))
        self._words = options.command
        self.output = "apart" if options.console_carries_messages else "terminal"

    def command(self) -> Sequence[str]:
        self._crashes.forget()
        self.process, self.listener.feed.ended = None, False
        if not any(PORT_PLACEHOLDER in word for word in self._words):
            return self._words
        self.network.only_port = _free_port(self.network.only_port)
        return [word.replace(PORT_PLACEHOLDER, str(self.network.only_port)) for word in self._words]

    def start(self, listener: Listener) -> None:
        self._crashes = HostCrashWatcher(listener.feed, listener.report_crash, self._stopping)
        super().start(listener)

    def write(self, data: bytes) -> None:
        """As with a board, what a crashed or hung firmware does not read is lost."""
        if self.process:
            self.process.write(data)

    def settle(self) -> None:
        if self.process:
            self.process.settle()
        self._crashes.settle()

    def exited(self, code: int) -> None:
        self._crashes.exited(code)
        self.listener.feed.ended = True

    def _listening(self) -> list[Mention]:
        return listening_ports(self.process.pid) if self.process else []

    def _stopping(self) -> bool:
        """What it prints because we end it, such as a report of leaks, is no crash."""
        return self.process is not None and self.process.stopping


def _free_port(last: int | None) -> int:
    """The last boot's port, unless its closed connections would keep the program from binding it again."""
    with socket.socket() as trial:
        # Linux honours this only if the program set it too, which is just what we need to know.
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
        try:
            trial.bind((LOOPBACK, last or 0))
        except OSError:
            trial.bind((LOOPBACK, 0))
        return int(trial.getsockname()[1])
