"""Runs a command, and ends it and all its descendants when it exits or when the tester goes away.

A script for POSIX: `supervisor.py FD COMMAND...`. FD is a socket to the tester. Its end of file is the
order to stop, so a tester that is killed gives that order too. The command's exit code is written to it.
"""

import contextlib
import os
import select
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 1.0  # after SIGTERM, which a wrapper such as `docker run` has to pass on


def _adopt_orphans() -> None:
    """So that a descendant which left the process group, as daemons do, can still be found."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _signal(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _reap(child: int) -> int | None:
    """Collects every child that has ended. Returns the exit code of `child`, if it is among them."""
    code = None
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
    return code


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def main(tester: int, command: list[str]) -> None:
    os.set_inheritable(tester, False)
    _adopt_orphans()
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=ignored_by_python)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os.write(tester, b"127")
        return
    os.close(0)
    while (code := _reap(child)) is None:
        ready = select.select([tester, signals], [], [])[0]
        if tester in ready or set(os.read(signals, 512)) != {signal.SIGCHLD}:
            break
    if code is not None:
        with contextlib.suppress(OSError):
            os.write(tester, str(code).encode())
    _signal(-child, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while code is None and (code := _reap(child)) is None and time.monotonic() < deadline:
        time.sleep(0.002)
    _signal(-child, signal.SIGKILL)
    deadline = time.monotonic() + 5 * _GRACE_SECONDS
    while _has_children() and time.monotonic() < deadline:  # each death hands us the next generation
        for pid in _children():
            _signal(pid, signal.SIGKILL)
        time.sleep(0.002)
        _reap(child)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
