"""How long runs take 30 ms from a device with 7 sockets: `wifi.py [--checkout DIR] [SUITE...]`."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.delaying_proxy import DelayingProxy
from hil.data import ROOT
from tests.support.peers import simulator
from tests.support.runs import clean_environment, pytest_command

SUITES = {"conformance": ["-m", "conformance"], "fuzz": ["-m", "fuzz"], "perf": ["-m", "perf"], "all": []}
TOOLS = ["self.get_device_status", "self.audio_speaker.*", "self.screen.*", "hil.echo_string"]


def measure(checkout: Path, suite: str, report: Path) -> str:
    with simulator("--revision=2025-11-25") as url:
        proxy = DelayingProxy(urlsplit(url).port)
        with proxy.serving() as port:
            options = [f"--mcp-url=http://127.0.0.1:{port}/mcp_server", *SUITES[suite]]
            options += [f"--mcp-allow-tool={tool}" for tool in TOOLS]
            started = time.monotonic()
            subprocess.run(
                pytest_command(report, *options),
                cwd=checkout,
                env=clean_environment(PYTHONPATH=str(checkout)),
                stdout=sys.stderr,
            )
            seconds = time.monotonic() - started
    outcomes = json.loads((report / "results.json").read_text("utf-8"))["outcomes"]
    statuses = dict(Counter(outcome["status"] for outcome in outcomes))
    return (
        f"{suite}: {seconds:.0f} s, {proxy.connections} connections, {proxy.exchanges} exchanges, {statuses}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["conformance", "fuzz", "all"])
    parser.add_argument("--checkout", type=Path, default=ROOT, help="another version of the tester")
    parser.add_argument("--keep", type=Path, help="a folder for the reports")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for suite in options.suites:
            print(measure(options.checkout, suite, (options.keep or Path(folder)) / suite), flush=True)


if __name__ == "__main__":
    main()
