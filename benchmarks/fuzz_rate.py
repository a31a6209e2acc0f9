"""Cases a second on the clean simulator, and the tester's memory: `fuzz_rate.py [--checkout DIR]`.

With a checkout of another version, the two take turns.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from hil.data import ROOT
from tests.support.runs import clean_environment, pytest_command


def measure(checkout: Path, cases: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = pytest_command(Path(folder), "suites/protocol/fuzz", f"--mcp-fuzz-budget={cases}")
        environment, peak = clean_environment(PYTHONPATH=str(checkout)), 0
        tester = psutil.Popen(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL)
        while tester.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, tester.memory_info().rss)
            time.sleep(0.1)
        assert tester.returncode == 0
        outcomes = json.loads(Path(folder, "results.json").read_text("utf-8"))["outcomes"]
    data = next(each["data"] for each in outcomes if "cases" in each.get("data", ()))
    rate: float = data["cases"] / data["seconds"]
    print(f"{checkout}: {data['cases']} cases, {rate:.0f} a second, peak {peak / 2**20:.0f} MiB", flush=True)
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkout", type=Path, help="another version of the tester")
    parser.add_argument("--cases", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    checkouts = [ROOT, *filter(None, [options.checkout])]
    rounds = [[measure(each, options.cases) for each in checkouts] for _ in range(options.rounds)]
    medians = [statistics.median(rates) for rates in zip(*rounds, strict=True)]
    ratio = f": {medians[0] / medians[1]:.2f} times as many" if options.checkout else ""
    print(f"Median: {' against '.join(f'{rate:.0f}' for rate in medians)} cases a second{ratio}")


if __name__ == "__main__":
    main()
