"""The kinds of bench trouble that get a treatment of their own."""

from hil.errors import BenchError


class Unresponsive(BenchError):
    """The board's port is missing, or nothing answers on it. A power cycle may cure that."""


class Unreachable(BenchError):
    """The board has an address, but does not answer there."""


class NoResetLine(BenchError):
    """The port carries only the console, as socket:// does. What merely wishes for a reset goes without."""
