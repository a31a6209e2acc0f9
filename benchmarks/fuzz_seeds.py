"""How often each planted fault is found: `fuzz_seeds.py [--delay-ms 30 --jobs 10] [SEED...]`."""

import argparse
import functools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.planted import ALL_AT_ONCE, EXPECTED, findings_for, saved_steps
from tests.support.runs import run_pytest


def try_seed(seed: int, delay_ms: float) -> dict[str, bool]:
    """For each fault that was found, whether it was shrunk to its minimum."""
    distance = {"MCP_TESTS_DELAY_MS": str(delay_ms)} if delay_ms else {}
    with tempfile.TemporaryDirectory() as folder:
        run = run_pytest(Path(folder), *ALL_AT_ONCE, f"--mcp-fuzz-seed={seed}", timeout=2400, env=distance)
        others, found = run.outcomes("failed", "not-run"), {}
        for fault, (_, minimum) in EXPECTED.items():
            if findings := findings_for(run, fault):
                found[fault] = any(saved_steps(run, finding) == minimum for finding in findings)
                others.remove(findings[0])
    missed = [fault for fault in EXPECTED if fault not in found]
    larger = [fault for fault, is_least in found.items() if EXPECTED[fault][1] and not is_least]
    print(f"seed {seed}: missed {missed}, not least {larger}, others {[o.case for o in others]}", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(1, 21))
    parser.add_argument("--delay-ms", type=float, default=0, help="of each exchange and handshake")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    options = parser.parse_args()
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = list(pool.map(functools.partial(try_seed, delay_ms=options.delay_ms), options.seeds))
    for fault, (_, minimum) in EXPECTED.items():
        found = [run[fault] for run in runs if fault in run]
        print(f"{fault}: {len(found)} of {len(runs)}" + (f", {sum(found)} at the minimum" if minimum else ""))


if __name__ == "__main__":
    main()
