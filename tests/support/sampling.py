"""Matrices too large to run whole each time: a sample that changes with the commit, or all with `tox -e all`.

MCP_TESTS_SAMPLE=all runs every case. Any other value is the seed, to repeat the sample of another commit.
"""

import functools
import os
import random
import subprocess

from hil.data import ROOT

EVERYTHING = os.environ.get("MCP_TESTS_SAMPLE") == "all"


@functools.cache
def seed():
    if given := os.environ.get("MCP_TESTS_SAMPLE"):
        return given
    try:
        return subprocess.check_output(
            ["git", "-C", ROOT, "rev-parse", "--short=12", "HEAD"], text=True
        ).strip()
    except (OSError, subprocess.CalledProcessError):  # an unpacked archive
        return "0"


def sample(cases, count):
    """`count` of the cases, in their order, for `parametrize`. Every xdist worker gets the same ones."""
    cases = list(cases)
    if EVERYTHING or len(cases) <= count:
        return cases
    return [cases[index] for index in sorted(random.Random(seed()).sample(range(len(cases)), count))]
