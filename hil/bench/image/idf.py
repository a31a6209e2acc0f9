"""Finding ESP-IDF and running idf.py."""

import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from hil.bench.console.console import printable
from hil.bench.options import Progress
from hil.bench.processes import end_process
from hil.errors import BenchError

MAX_BUILD_SECONDS = 3600
_STEP = re.compile(r"\[(\d+)/(\d+)\] ")
_ERROR = re.compile(r"\berror\b:|CMake Error|undefined reference|^ERROR\b|^Error:")
_ERROR_LINES = 20


@dataclass(frozen=True)
class Idf:
    command: tuple[str, ...]
    root: Path | None

    def revision(self) -> str:
        """Changes when this installation is moved to another version."""
        names = ("tools/cmake/version.cmake", "version.txt")
        files = [self.root / name for name in names] if self.root else []
        parts = [*self.command, *(file.read_text(errors="replace") for file in files if file.is_file())]
        if self.root and (self.root / ".git").exists() and shutil.which("git"):
            git = ["git", "-C", str(self.root), "rev-parse", "HEAD"]
            parts.append(subprocess.run(git, capture_output=True, text=True, timeout=60).stdout)
        return "\n".join(parts)


def find_idf() -> Idf | None:
    """The ESP-IDF that this shell has been set up for."""
    root = Path(os.environ["IDF_PATH"]).resolve() if os.environ.get("IDF_PATH") else None
    script = shutil.which("idf.py")
    own_script = root / "tools" / "idf.py" if root else None
    if (environment := os.environ.get("IDF_PYTHON_ENV_PATH")) and own_script and own_script.is_file():
        # idf.py starts whichever python is first on PATH, and that may be the one that runs the tests.
        python = Path(environment, "Scripts/python.exe" if sys.platform == "win32" else "bin/python")
        if python.is_file() and (script is None or Path(script).resolve() == own_script):
            return Idf((str(python), str(own_script)), root)
    return Idf((script,), root) if script else None


def run_build(idf: Idf, arguments: list[str], log: Path, progress: Progress) -> None:
    try:
        process = subprocess.Popen(
            [*idf.command, *arguments, "build"],
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise BenchError(f"idf.py did not start: {error}", "Run ESP-IDF's export.sh again.") from None
    watchdog = threading.Timer(MAX_BUILD_SECONDS, end_process, [process])
    watchdog.daemon = True
    assert process.stdout
    errors: list[str] = []
    last: deque[str] = deque(maxlen=_ERROR_LINES)
    shown_at = 0.0
    try:
        watchdog.start()
        with log.open("wb") as file:
            while raw := process.stdout.readline(65536):
                file.write(raw)
                line = printable(raw)[:400]
                if step := _STEP.match(line):
                    if time.monotonic() - shown_at > 5:
                        shown_at = time.monotonic()
                        progress(f"Building: step {step[1]} of {step[2]}")
                elif line:
                    last.append(line)
                    if len(errors) < _ERROR_LINES and (errors or _ERROR.search(line)):
                        errors.append(line)
        status = process.wait()
    finally:
        watchdog.cancel()
        end_process(process)
        process.stdout.close()
    if status:
        what = "was stopped" if status < 0 else "failed"
        raise BenchError(
            "\n  ".join([f"The firmware build {what}:", *(errors or last)]),
            f"Fix the error and run again. The whole output is in {log}.",
        )
