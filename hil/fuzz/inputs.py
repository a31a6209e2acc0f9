"""All sources of cases, mixed. The order depends on the seed and on what the device offers, and no more."""

import itertools
import zlib
from collections.abc import Iterator
from random import Random

from hil.fuzz import framing, mutations, slots, tool_calls
from hil.fuzz.request_meta import stamped
from hil.fuzz.sequences import Sequences
from hil.fuzz.steps import Case
from hil.fuzz.surface import Surface
from hil.transports.base import Transport
from hil.transports.http.transport import HttpTransport
from hil.transports.serial.transport import LineTransport
from hil.transports.tcp import Tcp
from hil.transports.websocket import WebSocket

_LONGEST_ON_A_LINE = 8192
_SEEN_BYTES = 2**22
_FORGET_AFTER = 500_000


def cases(surface: Surface, transport: type[Transport], seed: int) -> Iterator[Case]:
    """Without end. A case that came before is left out."""
    sources = _sources(surface, transport, seed)
    turns = [name for name, (share, _) in sources.items() for _ in range(share)]
    Random(seed).shuffle(turns)
    seen = bytearray(_SEEN_BYTES)
    for number, name in enumerate(itertools.cycle(turns), 1):
        if number % _FORGET_AFTER == 0:
            seen = bytearray(_SEEN_BYTES)
        for case in itertools.islice(sources[name][1], 4):
            if not seen[place := zlib.crc32(repr(case).encode()) % _SEEN_BYTES]:
                seen[place] = 1
                yield case
                break


def _sources(
    surface: Surface, transport: type[Transport], seed: int
) -> dict[str, tuple[int, Iterator[Case]]]:
    """Each with its share of the turns."""

    def random(name: str) -> Random:
        return Random(f"{seed} {name}")

    every = slots.all_slots(surface)
    longest = _LONGEST_ON_A_LINE if issubclass(transport, LineTransport) else 2**16
    return {
        "arguments": (150, slots.sweep([slot for slot in every if slot.template.own], random("arguments"))),
        "params": (130, slots.sweep([slot for slot in every if not slot.template.own], random("params"))),
        "near misses": (12, tool_calls.missed(surface)),
        "valid": (16, tool_calls.drawn(surface, random("valid"))),
        "combined": (24, tool_calls.combined(surface, every, random("combined"))),
        "bytes": (30, mutations.broken(surface, random("bytes"), longest)),
        "framing": (28, _framing(stamped(surface.idle, surface.fields), transport, random("framing"))),
        "stories": (7, Sequences(surface, random("stories")).stories()),
        "answers": (3, Sequences(surface, random("answers")).answers()),
        "bursts": (2, Sequences(surface, random("bursts")).bursts()),
    }


def _framing(message: bytes, transport: type[Transport], random: Random) -> Iterator[Case]:
    if issubclass(transport, HttpTransport):
        return framing.over_http(message, random)
    if issubclass(transport, WebSocket):
        return framing.over_websocket(message, random)
    if issubclass(transport, LineTransport):
        return framing.over_line(message, transport.terminator, random)
    if issubclass(transport, Tcp):
        return framing.over_line(message, b"\n", random)
    return iter(())
