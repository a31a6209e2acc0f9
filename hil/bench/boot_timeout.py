"""What to tell the user when a device does not serve in time."""

from hil.bench.errors import Unreachable, Unresponsive
from hil.bench.mentions import Rank
from hil.bench.network import Network
from hil.bench.options import BenchOptions
from hil.errors import BenchError


def timeout_error(
    options: BenchOptions, network: Network, kind: str, seconds: float, tail: str, *, addressed: bool
) -> BenchError:
    """`tail` is the end of the console, and `addressed` says that this boot printed an address."""
    within = f"within {seconds:g} s"
    if options.dials:
        return Unreachable(f"The {kind} did not serve.{tail}" if tail else "", "Check where it dials.")
    if options.command:
        return _command_error(options, network, f"{within}.{tail}")
    if not options.guest_ports:
        return BenchError(
            f"The firmware did not answer on its serial line {within}.{tail}",
            "Check that it serves MCP there, and check the wiring and the baud rate.",
        )
    if options.attach_only:
        return BenchError(
            f"The device did not answer at its URL {within}.{tail}",
            "Check the address, port and path in --mcp-url, and that the board is on this network.",
        )
    if addressed and network.host:
        return Unreachable(
            f"The {kind} came up at {network.host} but did not answer {within}.{tail}",
            "Check that this computer can reach that address (same network, no client isolation), "
            "and name the firmware's port and path with --mcp-endpoint :PORT/PATH.",
        )
    if host := next((each.host for each in network.mentions if each.host and each.rank < Rank.FOREIGN), None):
        return BenchError(
            f"The firmware printed the address {host}, which is not private and so was not tried.{tail}",
            f"If that is the board, use --mcp-url {host} with --port.",
        )
    if not tail:
        return Unresponsive(
            f"The {kind} printed nothing {within}.",
            "Check that the firmware's console is on this port, and check --baud.",
        )
    return BenchError(
        f"The firmware printed no IP address of its own {within}, and none was found by mDNS.{tail}",
        "Check its Wi-Fi name and password. If it does not log its address, flash it yourself "
        "and use --mcp-url with --port.",
    )


def _command_error(options: BenchOptions, network: Network, ending: str) -> BenchError:
    if not options.guest_ports:
        return BenchError(
            f"The command did not answer on its stdout {ending}",
            "Check that it reads JSON lines from stdin, and flushes each reply.",
        )
    if network.only_port:
        return Unreachable(
            f"The command did not answer on port {network.only_port} {ending}",
            "Check that {port} stands where the program takes its port, and that it listens on 127.0.0.1.",
        )
    return Unreachable(
        f"The command was not found serving {ending}",
        "Put {port} where it takes its port, or name that with --mcp-endpoint :PORT/PATH. "
        "If it serves on stdin and stdout, add --mcp-transport stdio.",
    )
