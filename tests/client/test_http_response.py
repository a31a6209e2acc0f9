"""Our response parser agrees with a whole h11 connection, however the bytes are cut."""

import h11
import pytest

from hil.transports.http.response import InvalidHttp, ResponseParser

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
RESPONSES = [
    OK + b"Content-Length: 2\r\n\r\n{}",
    OK + b"Content-Length: 2\r\n\r\n{}and more",
    OK + b"Content-Length: 9\r\n\r\n{}",
    OK + b"Content-Length: 0\r\n\r\n",
    OK + b"Content-Length: 2\r\ncontent-length: 2\r\n\r\n{}",
    OK + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}",
    OK + b"Content-Length: 2\r\nConnection: Close\r\n\r\n{}",
    OK + b"Content-Length: 9\r\nTransfer-Encoding: Chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    OK + b"Folded: a\r\n b\r\n\r\nuntil the end",
    OK + b"Long: " + b"a" * 17_000,
    b"HTTP/1.0 200\nContent-Length: 2\n\n{}",
    b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"Content-Length: 2\r\n\r\n{}",
    b"HTTP/1.1 101 Switching\r\n\r\n",
    b"HTTP/1.1 204 No Content\r\nTransfer-Encoding: chunked\r\n\r\n",
    CHUNKED + b"1;x=y\r\n{\r\n1 \r\n}\r\n0\r\nTrailer: 1\r\n\r\n",
    CHUNKED + b"2\r\n{}\r\n0\r\n\r\nand more",
    CHUNKED + b"2\r\n{}\r\ndata: unframed\r\n",
    CHUNKED + b"1\r\n{}\r\n",
    CHUNKED + b"2\r\n{}\r\n",
    CHUNKED + b"a" * 17_000,
    b"\r\n" + OK + b"\r\n",
    b"\x16\x03\x01",
    b"not http\r\n\r\n",
    b"",
]


def by_h11(method, pieces):
    parser, status, body = h11.Connection(h11.CLIENT), None, b""
    parser.send(h11.Request(method=method, target="/", headers=[("Host", "device")]))
    parser.send(h11.EndOfMessage())
    for piece in pieces:
        parser.receive_data(piece)
        try:
            while (event := parser.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.EndOfMessage):
                    return (
                        status,
                        body,
                        parser.their_state is h11.DONE and parser.trailing_data == (b"", False),
                    )
                status = event.status_code if isinstance(event, h11.Response) else status
                body += getattr(event, "data", b"")
        except h11.RemoteProtocolError as error:
            return status, body, str(error) if piece else "closed"
    raise AssertionError("it never ended")


def by_ours(method, pieces):
    parser, body = ResponseParser(method), []
    for piece in pieces:
        try:
            parser.feed(piece, body)
            end = parser.reusable if parser.complete else None
        except InvalidHttp as error:
            end = str(error) if piece else "closed"
        if end is not None:
            return parser.head and parser.head.status, b"".join(body), end
    raise AssertionError("it never ended")


@pytest.mark.parametrize("response", RESPONSES, ids=range(len(RESPONSES)))
def test_it_agrees_with_h11(response):
    for method in ("POST", "HEAD"):
        for size in (3, 7, 64, 100_000):
            pieces = [*(response[at : at + size] for at in range(0, len(response), size)), b""]
            assert by_ours(method, pieces) == by_h11(method, pieces), (method, size)
