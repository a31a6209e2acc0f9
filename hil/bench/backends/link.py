"""The wires to a board: its console and its reset pin."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from hil.errors import BenchError

Receiver = Callable[[bytes], None]
LossHandler = Callable[[str], None]


class Link(Protocol):
    def start(self, receive: Receiver, lost: LossHandler) -> None:
        """Deliver console bytes from now on, and say so if the board goes away."""

    def write(self, data: bytes) -> None: ...

    def reset(self) -> None: ...

    def reopen(self) -> None:
        """Let go of the board and take it again: the step after a reset that did not help."""

    def settle(self) -> None:
        """If the connection has just dropped, wait until it is back or reported lost."""

    def close(self) -> None: ...


def end_process(process: subprocess.Popen[bytes]) -> None:
    """End a child that was started in a session of its own, and whatever it started."""
    if sys.platform == "win32":
        process.kill()
    elif process.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class ProcessLink:
    """A board that is a child process, with its console on stdin and stdout."""

    def __init__(self, name: str, command: Sequence[str], reset_line: bytes | None = None) -> None:
        self._name, self._command, self._reset_line = name, command, reset_line
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, receive: Receiver, lost: LossHandler) -> None:
        self._receive, self._lost = receive, lost
        try:
            self._process = process = subprocess.Popen(
                self._command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C is for the run, which then ends the child
            )
        except OSError as error:
            raise BenchError(f"{self._name} did not start: {error}", "Check its installation.") from None
        assert process.stdin
        if sys.platform != "win32":
            os.set_blocking(process.stdin.fileno(), False)
        self._reader = threading.Thread(target=self._read, args=[process], name="hil-console", daemon=True)
        self._reader.start()

    def _read(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        with process.stdout:
            while data := process.stdout.read(65536):
                self._receive(data)
        if self._process is process:
            self._lost(f"{self._name} exited with status {process.wait()}.")

    def write(self, data: bytes) -> None:
        stdin = self._process.stdin if self._process else None
        with contextlib.suppress(OSError, ValueError):
            while stdin and data and (sys.platform == "win32" or select.select([], [stdin], [], 5)[1]):
                data = data[stdin.write(data) or 0 :]
        if data:
            raise BenchError(f"{self._name} takes no console input.", "See console.log for why it stopped.")

    def reset(self) -> None:
        if self._reset_line:
            self.write(self._reset_line)
        else:
            self.reopen()

    def reopen(self) -> None:
        self.close()
        self.start(self._receive, self._lost)

    def settle(self) -> None:
        pass

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            end_process(process)
            assert process.stdin
            process.stdin.close()
            self._reader.join(5)
