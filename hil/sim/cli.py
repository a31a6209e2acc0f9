"""The command line of the simulator."""

import argparse
import asyncio
import difflib
import re
import sys
from collections.abc import Sequence

from hil.sim.chips import CHIPS
from hil.sim.config import FIRMWARE_BY_AREA, VARIANTS, WAYS_TO_DIAL, Config, Wifi
from hil.sim.engine.revisions import REVISIONS

BENCH_TROUBLE = 10


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _chip(text: str) -> str:
    return text.lower().replace("-", "")


def _snake_case(text: str) -> str:
    return text.lower().replace("-", "_")


def _wifi(text: str) -> Wifi:
    ssid, colon, password = text.partition(":")
    if not (ssid and colon):
        raise argparse.ArgumentTypeError("expected SSID:PASSWORD")
    return Wifi(ssid, password)


def _hex(text: str) -> str:
    if not re.fullmatch("[0-9a-fA-F]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not hexadecimal")
    return text.lower()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mcp-hil sim", description="A simulated ESP32 MCP server. Its console is stdin and stdout."
    )
    add = parser.add_argument
    add("--port", type=_port, default=0, help="TCP port on 127.0.0.1 (default: a free one)")
    add("--chip", type=_chip, choices=CHIPS, default=Config.chip)
    firmwares = [Config.firmware, *FIRMWARE_BY_AREA.values()]
    add("--firmware", type=_snake_case, choices=firmwares, default=Config.firmware)
    add("--variant", type=_snake_case, choices=VARIANTS, default="default")
    add("--revision", action="append", default=[], choices=REVISIONS, help="speak only these; repeatable")
    add("--fault", action="append", default=[], metavar="NAME", help="inject a fault; repeatable")
    add("--personality", action="append", default=[], metavar="NAME", help="be poor but legal; repeatable")
    add("--list-faults", action="store_true", help="print the faults and exit")
    add("--wifi", type=_wifi, metavar="SSID:PASSWORD", help="ask for Wi-Fi credentials and accept these")
    add("--elf-sha", type=_hex, default=Config.elf_sha, metavar="HEX", help="image hash in the boot log")
    add("--dial", nargs=2, metavar=("WAY", "URL"), help=f"dial a back end: {', '.join(WAYS_TO_DIAL)}")
    add("--mac", default=Config.mac, help="the Device-Id with which it dials as xiaozhi")
    add("--exit-on-eof", action="store_true", help="exit when stdin closes")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the simulator until it is interrupted, and return the exit status."""
    parser = _parser()
    args = parser.parse_args(argv)
    if args.dial and args.dial[0] not in WAYS_TO_DIAL:
        parser.error(f"--dial: the way is one of {', '.join(WAYS_TO_DIAL)}.")
    if args.dial and not re.match(
        "ws://[^/]" if args.dial[0] == "websocket" else "http://[^/]", args.dial[1]
    ):
        parser.error("--dial: websocket needs a ws:// URL, and the other ways an http:// one.")

    # Imported late, so that importing the package and --help do not load aiohttp.
    from hil.sim.board import Board
    from hil.sim.faults import all_faults
    from hil.sim.personalities import PERSONALITIES

    known = {fault.name: fault for fault in all_faults()} if args.fault or args.list_faults else {}
    if args.list_faults:
        print(*known.values(), sep="\n")
        return 0
    for name in args.fault:
        if name not in known:
            guesses = "".join(
                f" Did you mean {guess}?" for guess in difflib.get_close_matches(name, known, 1)
            )
            parser.error(f"there is no fault named {name!r}.{guesses} See `mcp-hil sim --list-faults`.")

    for name in set(args.personality) - PERSONALITIES.keys():
        parser.error(f"there is no personality named {name!r}. There are {', '.join(PERSONALITIES)}.")

    faults = []
    for name in dict.fromkeys(args.fault):
        area = (known[name].seen_by or known[name].breaks)[0].partition(".")[0]
        firmware = FIRMWARE_BY_AREA.get(area, Config.firmware)
        if firmware == args.firmware:
            faults.append(known[name].install)
        else:  # no error, since one run gives its faults to every firmware that it starts
            print(f"The fault {name} is left out: it is for --firmware {firmware}.", file=sys.stderr)

    faults += [PERSONALITIES[name] for name in dict.fromkeys(args.personality)]
    sys.set_int_max_str_digits(0)  # An id may be any integer that fits in a message.
    variant, revisions = VARIANTS[args.variant], tuple(args.revision)
    dial = (args.dial[0], args.dial[1]) if args.dial else None
    config = Config(
        args.port, args.chip, args.firmware, variant, args.wifi, args.elf_sha, revisions, dial, args.mac
    )
    try:
        board = Board(config, faults)
    except OSError as error:
        print(f"Cannot use port {args.port}: {error.strerror}. Choose another --port.", file=sys.stderr)
        return BENCH_TROUBLE
    try:
        # The default loop of Windows cannot watch a socket.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(board.run(exit_on_eof=args.exit_on_eof))
    except KeyboardInterrupt:
        return 130
    return 0
