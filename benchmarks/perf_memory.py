"""The tester's memory over a million timed requests to the simulator."""

import psutil

from benchmarks.calling import PING, caller_for
from hil.perf.load import Round
from tests.support.peers import simulator


def main() -> None:
    measured = Round()
    with simulator("--variant=perf") as url, caller_for(url) as caller:
        for _ in range(10):
            for _ in range(100_000):
                measured.add(PING.run(caller))
            megabytes = psutil.Process().memory_info().rss / 2**20
            print(f"{measured.calls:>9,} calls, {measured.errors} errors: {megabytes:.1f} MiB", flush=True)


if __name__ == "__main__":
    main()
