"""How long runs take 30 ms from a device with 7 sockets, with all of its tools allowed.

`wifi.py [--checkout DIR] [SUITE...] [-- PYTEST OPTION...]`. The device is `small_device.py`.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.delaying_proxy import ROUND_TRIP_S, DelayingProxy
from hil.data import ROOT
from tests.support.peers import free_port, serving
from tests.support.runs import clean_environment, pytest_command

SUITES = {"conformance": ["-m", "conformance"], "fuzz": ["-m", "fuzz"], "perf": ["-m", "perf"], "all": []}
SMALL_DEVICE = f"{shlex.quote(sys.executable)} -m benchmarks.small_device --port={{port}}"


def measure(options: argparse.Namespace, suite: str, report: Path) -> str:
    device_port = free_port()
    command = [*shlex.split(options.server.format(port=device_port)), *options.sim]
    proxy = DelayingProxy(device_port, options.delay_ms / 1000)
    with serving(command, device_port, options.path), proxy.serving() as port:
        arguments = [f"--mcp-url=http://127.0.0.1:{port}{options.path}", "--mcp-allow-tool=*", *SUITES[suite]]
        started, cpu_before = time.monotonic(), _cpu_of_children()
        subprocess.run(
            pytest_command(report, *arguments, *options.pytest),
            cwd=options.checkout,
            env=clean_environment(PYTHONPATH=str(options.checkout)),
            stdout=sys.stderr,
        )
        seconds, cpu = time.monotonic() - started, _cpu_of_children() - cpu_before
    outcomes = json.loads((report / "results.json").read_text("utf-8"))["outcomes"]
    statuses = dict(Counter(outcome["status"] for outcome in outcomes))
    traffic = f"{proxy.connections} connections, {proxy.exchanges} exchanges"
    return f"{suite}: {seconds:.0f} s, {cpu:.0f} s of the tester's CPU, {traffic}, {statuses}"


def _cpu_of_children() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", default=["conformance", "fuzz", "all"], help=", ".join(SUITES))
    add("--checkout", type=Path, default=ROOT, help="another version of the tester")
    add("--keep", type=Path, help="a folder for the reports")
    add("--delay-ms", type=float, default=ROUND_TRIP_S * 1000)
    add("--sim", action="append", default=[], help="for the device, as in --sim=--personality=no-sessions")
    add("--server", default=SMALL_DEVICE, help="the command of another device, with {port} in it")
    add("--path", default="/mcp_server", help="of that device's endpoint")
    own = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:own], argparse.Namespace(pytest=sys.argv[own + 1 :]))
    with tempfile.TemporaryDirectory() as folder:
        for suite in options.suites:
            print(measure(options, suite, (options.keep or Path(folder)).absolute() / suite), flush=True)


if __name__ == "__main__":
    main()
