"""How long conformance takes on the simulator, start-up included: `quick_runs.py [--checkout DIR]`.

With a checkout of another version, the two take turns.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from hil.data import ROOT
from tests.support.runs import clean_environment, pytest_command


def seconds(checkout: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command, started = pytest_command(Path(folder), "-m", "conformance"), time.monotonic()
        environment = clean_environment(PYTHONPATH=str(checkout))
        run = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout
        return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkout", type=Path, help="another version of the tester")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    checkouts = [ROOT, *filter(None, [options.checkout])]
    rounds = [[seconds(each) for each in checkouts] for _ in range(options.rounds)]
    for checkout, times in zip(checkouts, zip(*rounds, strict=True), strict=True):
        print(
            f"{checkout}: median {statistics.median(times):.1f} s of {', '.join(f'{t:.1f}' for t in times)}"
        )


if __name__ == "__main__":
    main()
