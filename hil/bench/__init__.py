"""Boards: finding, building, flashing, booting, watching and recovering them. Knows no MCP."""

from hil.bench.backends.base import BoardInfo
from hil.bench.board import Board
from hil.bench.console.console import Console
from hil.bench.console.crashes import Crash
from hil.bench.network import Network, Probe
from hil.bench.opening import open_board
from hil.bench.options import BenchOptions, normalise_chip

__all__ = [
    "BenchOptions",
    "Board",
    "BoardInfo",
    "Console",
    "Crash",
    "Network",
    "Probe",
    "normalise_chip",
    "open_board",
]
