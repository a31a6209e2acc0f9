import threading

import pytest

from hil.bench import Console
from hil.bench.console import console
from hil.bench.console.console import ConsoleFeed
from hil.errors import DeviceError
from hil.text import SECRETS


@pytest.fixture
def feed(tmp_path):
    feed = ConsoleFeed(tmp_path)
    yield feed
    feed.close()


@pytest.mark.parametrize("size", [1, 1000])
def test_lines_are_whole_and_clean_however_the_bytes_arrive(feed, size):
    data = "\x1b[0;32mI (1) é\x07\x1b[0m\r\n".encode() + b"bad \xff\x00\r\nunfinished"
    for start in range(0, len(data), size):
        feed.feed(data[start : start + size])
    assert feed.lines(0) == ["I (1) é", "bad \ufffd"]
    assert feed.lines(1) == ["bad \ufffd"]
    assert feed.lines(2) == []


def test_secrets_reach_neither_lines_nor_log(feed, tmp_path):
    SECRETS.add("hunter22")
    feed.feed(b"password:hunter22\n@hil set wifi_password " + b"hunter22".hex().encode() + b"\n")
    assert feed.lines(0) == ["password:***", "@hil set wifi_password ***"]
    assert (tmp_path / "console.log").read_text().splitlines() == feed.lines(0)


def test_a_flood_is_bounded(feed, tmp_path, monkeypatch):
    monkeypatch.setattr(console, "MAX_LOG_BYTES", 10_000)
    feed.feed(b"line\n" * (console.MAX_LINES + 500))
    for _ in range(100):
        feed.feed(b"x" * 65536)
    feed.feed(b"end\n")
    lines = feed.lines(0)
    assert len(lines) == console.MAX_LINES
    assert len(lines[-1]) <= console.MAX_LINE_CHARS
    assert lines[-1].endswith("xend")
    assert (tmp_path / "console.log").stat().st_size < 11_000


def test_expect_goes_on_from_its_last_match_and_waits(feed):
    view = Console(feed, print)
    feed.feed(b"volume 1\nvolume 2\n")
    threading.Timer(0.05, feed.feed, [b"volume 3\n"]).start()
    assert [view.expect(r"volume (\d)", timeout=30)[1] for _ in range(3)] == ["1", "2", "3"]
    assert view.expect(r"volume (\d)", since=1, timeout=0)[1] == "2"


def test_expect_names_the_pattern_and_shows_the_console(feed):
    feed.feed(b"something else\n")
    with pytest.raises(DeviceError, match=r"(?s)'absent'.*something else"):
        Console(feed, print).expect("absent", timeout=0.01)


def test_subscribers_get_raw_lines_until_they_leave(feed):
    received = []
    leave = feed.subscribe(received.append)
    feed.feed(b"\x1b[0m" + b"j" * 5000 + b"\r\n")
    leave()
    feed.feed(b"later\n")
    assert received == [b"\x1b[0m" + b"j" * 5000]
