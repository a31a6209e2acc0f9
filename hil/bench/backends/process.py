"""What the backends share whose device is a child process, with its console on stdin and stdout."""

import contextlib
import os
import select
import socket
import subprocess
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from hil.bench.backends.base import Backend, Listener
from hil.bench.console.console import MAX_RAW_LINE_BYTES, ConsoleFeed
from hil.bench.processes import end_process
from hil.errors import BenchError

# "terminal": as "merged", but C's stdio then flushes each line. "apart": stderr is no part of the stream.
Output = Literal["merged", "terminal", "apart"]

_POSIX = sys.platform != "win32"
_SUPERVISOR = [sys.executable, "-IS", str(Path(__file__).with_name("supervisor.py"))]
_WRITE_SECONDS = 5.0
_END_SECONDS = 10.0
_DRAIN_SECONDS = 0.2


class Process:
    """One run of a program. If it is `supervised`, nothing of it outlives this process."""

    def __init__(
        self,
        command: Sequence[str],
        output: Output,
        feed: ConsoleFeed,
        exited: Callable[[int], None],
        *,
        supervised: bool,
    ) -> None:
        self.stopping = self._stuck = self._delivering = False
        self._feed, self._exited, self._supervised = feed, exited, supervised
        self._lifeline, far_end = socket.socketpair()
        self._output, sink = _terminal() if output == "terminal" and _POSIX else os.pipe()
        extra: dict[str, Any] = {"pass_fds": [far_end.fileno()]} if supervised else {}
        try:
            self._child = subprocess.Popen(
                [*_SUPERVISOR, str(far_end.fileno()), *command] if supervised else command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=sink,
                stderr=subprocess.PIPE if output == "apart" else sink,
                start_new_session=True,  # Ctrl-C is for the run, which then ends the child
                **extra,
            )
        except OSError:
            self._lifeline.close()
            os.close(self._output)
            raise
        finally:
            far_end.close()
            os.close(sink)
        self.pid = self._child.pid
        assert self._child.stdin
        if _POSIX:
            os.set_blocking(self._child.stdin.fileno(), False)
        self._readers = [_thread(self._read_output), *([_thread(self._read_log)] * (output == "apart"))]
        self._waiter = _thread(self._await_exit)
        for thread in (*self._readers, self._waiter):
            thread.start()

    def write(self, data: bytes) -> bool:
        """False if it has ended, or does not read."""
        stdin = self._child.stdin
        assert stdin
        patience = 0 if self._stuck else _WRITE_SECONDS
        with contextlib.suppress(OSError, ValueError):
            while data and (not _POSIX or select.select([], [stdin], [], patience)[1]):
                data = data[stdin.write(data) or 0 :]
        self._stuck = bool(data)
        return not data

    def settle(self) -> None:
        """Wait until what it has printed so far, and its exit if it has begun, have been delivered."""
        if not self._supervised or self.stopping:
            return
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._readers[0].is_alive() and time.monotonic() < deadline:
            if not (select.select([self._output], [], [], 0)[0] or self._delivering):
                break
            time.sleep(0.001)
        if select.select([self._lifeline], [], [], 0)[0]:
            self._waiter.join(_END_SECONDS)

    def stop(self) -> None:
        if self.stopping:
            return
        self.stopping = True
        if self._supervised:
            with contextlib.suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
            self._waiter.join(_END_SECONDS)
        elif not _POSIX and self._child.returncode is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._child.pid)], capture_output=True)
        end_process(self._child)
        self._waiter.join(_END_SECONDS)
        assert self._child.stdin
        self._child.stdin.close()
        self._lifeline.close()
        if not self._readers[0].is_alive():
            os.close(self._output)

    def _read_output(self) -> None:
        with contextlib.suppress(OSError):  # which is how a terminal reports its end
            while data := os.read(self._output, 65536):
                self._delivering = True
                self._feed.feed(data)
                self._delivering = False
        self._feed.end_line()

    def _read_log(self) -> None:
        assert self._child.stderr
        with open(self._child.stderr.fileno(), "rb", closefd=False) as log:
            while line := log.readline(MAX_RAW_LINE_BYTES):
                self._feed.add_line(line.removesuffix(b"\n"))
        self._child.stderr.close()

    def _await_exit(self) -> None:
        code = self._child.wait()
        with contextlib.suppress(OSError, ValueError):
            code = int(self._lifeline.recv(16)) if self._supervised else code
        for reader in self._readers:
            reader.join(1)
        if not self.stopping:
            self._exited(code)


class ProcessBackend(Backend):
    """A device that is a program. Its restart is the reset."""

    name: str  # as a sentence begins with it
    output: Output = "merged"
    supervised = _POSIX
    process: Process | None = None

    @abstractmethod
    def command(self) -> Sequence[str]:
        """What to run for the coming boot."""

    def start(self, listener: Listener) -> None:
        self.listener = listener
        self._launch()

    def write(self, data: bytes) -> None:
        if not (self.process and self.process.write(data)):
            raise BenchError(f"{self.name} takes no console input.", "See console.log for why it stopped.")

    def reset(self, while_down: Callable[[], None]) -> None:
        self.reopen(while_down)

    def reopen(self, while_down: Callable[[], None]) -> None:
        self.close()
        while_down()
        self._launch()

    def close(self) -> None:
        if self.process:
            self.process.stop()

    def exited(self, code: int) -> None:
        """It has ended by itself. A negative code is a signal."""
        self.listener.report_loss(f"{self.name} exited with status {code}.")

    def _launch(self) -> None:
        try:
            self.process = Process(
                self.command(), self.output, self.listener.feed, self.exited, supervised=self.supervised
            )
        except OSError as error:
            raise BenchError(f"{self.name} did not start: {error}", "Check its installation.") from None


def _thread(work: Callable[[], None]) -> threading.Thread:
    return threading.Thread(target=work, name="hil-console", daemon=True)


def _terminal() -> tuple[int, int]:
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)
    return ours, theirs
