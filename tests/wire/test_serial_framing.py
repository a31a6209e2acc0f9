import pytest

from hil.wire import framing
from hil.wire.framing import Flaw, LineSplitter, NulSplitter, Piece

REPLY = '{"jsonrpc":"2.0","id":1,"result":{"text":"é } \\" {"}}'.encode()
NOTE = b'{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
INDENTED = b'{\n\t"jsonrpc":\t"2.0",\n\t"id":\t1,\n\t"result":\t{\n\t}\n}'
BROKEN = b'{"jsonrpc":"2.0","id":1,"result":{'
NOISE = Piece(None, Flaw.NOISE)
NO_NUL = Piece(None, Flaw.UNTERMINATED)

LINES = {
    "lf and crlf": (REPLY + b"\n\n" + NOTE + b"\r\n", [Piece(REPLY), Piece(NOTE)]),
    "unended": (REPLY, []),
    "batch": (b"[" + REPLY + b"]\n", [Piece(b"[" + REPLY + b"]")]),
    "after a colour code": (b"\x1b[0m" + REPLY + b"\n", [Piece(REPLY)]),
    "logged by ESP-IDF": (b"D (12) MCP: Sent response: " + REPLY + b"\n", [NOISE]),
    "logged by Arduino": (b"[  12][I] " + REPLY + b"\n", [NOISE]),
    "other JSON": (b'{"id":3,"celsius":21}\n', [NOISE]),
    "log before the newline": (REPLY + b"I (9) wifi: up\r\n\n", [Piece(REPLY, Flaw.SHARED)]),
    "a line end that is spelled out": (
        NOTE + rb"\r\n" + REPLY + b"\n",
        [Piece(NOTE, Flaw.SHARED), Piece(REPLY, Flaw.SHARED)],
    ),
    "two on a line": (NOTE + REPLY + b"\n", [Piece(NOTE, Flaw.SHARED), Piece(REPLY, Flaw.SHARED)]),
    "indented": (INDENTED + b"\n" + NOTE + b"\n", [Piece(INDENTED, Flaw.SPREAD), Piece(NOTE)]),
    "lone brace": (b"{\n" + REPLY + b"\n", [Piece(REPLY)]),
    "broken": (BROKEN + b"\n" + NOTE + b"\n", [Piece(BROKEN), Piece(NOTE)]),
}
PACKETS = {
    "two": (REPLY + b"\0" + NOTE + b"\0\0", [Piece(REPLY), Piece(NOTE)]),
    "merged": (NOTE + NOTE + REPLY + b"\0", [Piece(NOTE), NO_NUL, Piece(NOTE), NO_NUL, Piece(REPLY)]),
    "last one unended": (NOTE, [Piece(NOTE)]),
    "indented": (INDENTED + b"\0", [Piece(INDENTED)]),
    "broken": (BROKEN + b"\0" + NOTE + b"\0", [Piece(BROKEN), Piece(NOTE)]),
}
CASES = {f"lines: {name}": (LineSplitter, *case) for name, case in LINES.items()} | {
    f"packets: {name}": (NulSplitter, *case) for name, case in PACKETS.items()
}


@pytest.mark.parametrize("step", [10_000, 1, 7], ids=["whole", "byte by byte", "by sevens"])
@pytest.mark.parametrize(("kind", "data", "expected"), CASES.values(), ids=CASES)
def test_messages_are_found(kind, data, expected, step):
    splitter = kind()
    found = [piece for at in range(0, len(data), step) for piece in splitter.feed(data[at : at + step])]
    assert found == expected


@pytest.mark.parametrize(("kind", "end"), [(LineSplitter, b"\n"), (NulSplitter, b"\0")])
def test_an_endless_message_is_dropped(kind, end, monkeypatch):
    monkeypatch.setattr(framing, "MAX_MESSAGE_BYTES", 100)
    splitter = kind()
    assert splitter.feed(b"x" * 101) == [Piece(None, Flaw.ENDLESS)]
    assert splitter.feed(end + REPLY + end) == [Piece(REPLY)]
