"""How long each suite takes on the simulator at quick effort, start-up included."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.runs import pytest_command

REPEATS = 3


def seconds(*arguments: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        run = subprocess.run(pytest_command(Path(folder), *arguments), capture_output=True, text=True)
        assert run.returncode == 0, run.stdout
        return time.monotonic() - started


def main() -> None:
    for arguments in (["-m", "conformance"], ["-m", "perf"], []):
        median = statistics.median(seconds(*arguments) for _ in range(REPEATS))
        print(f"{' '.join(['pytest', *arguments])}: {median:.1f} s", flush=True)


if __name__ == "__main__":
    main()
