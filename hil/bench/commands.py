"""Running the bench's helper programs, such as a power switch."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from hil.bench.console.console import decode_line
from hil.bench.processes import end_process
from hil.errors import BenchError

COMMAND_SECONDS = 120.0
_MAX_OUTPUT_BYTES = 256 * 1024
_POLL_SECONDS = 0.2


def find_command(name: str, folder: Path) -> str | None:
    """As `run_command` would: a name on PATH, or a path from `folder`."""
    return shutil.which(folder / name if os.path.dirname(name) else name)


def run_command(
    words: Sequence[str],
    advice: str,
    *,
    folder: Path | None = None,
    seconds: float = COMMAND_SECONDS,
    meanwhile: Callable[[], None] = lambda: None,
) -> str:
    """Its output. No shell is involved, and no message shows its arguments, which may hold a password."""
    name = Path(words[0]).name
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryFile() as sink:
        try:
            process = subprocess.Popen(
                words, cwd=folder, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, start_new_session=True
            )
        except OSError as error:
            raise BenchError(f"{name} did not start: {error.strerror}.", advice) from None
        try:
            while not _ends(process):
                if time.monotonic() > deadline:
                    raise BenchError(f"{name} did not finish within {seconds:g} s.", advice)
                meanwhile()
        finally:
            end_process(process)
        sink.seek(0)
        lines = [decode_line(line) for line in sink.read(_MAX_OUTPUT_BYTES).splitlines()]
    if process.returncode:
        last = next(filter(None, reversed(lines)), "")[:300]
        raise BenchError(f"{name} failed with status {process.returncode}. {last}".rstrip(), advice)
    return "\n".join(lines)


def _ends(process: subprocess.Popen[bytes]) -> bool:
    try:
        process.wait(_POLL_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    return True
