"""Mock boards in a rack, with an inventory, builds, and a power switch that is worked over HTTP."""

import contextlib
import shlex
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tomlkit

from tests.support.mock_board import make_build, mock_board

PING = "suites/protocol/server/test_ping.py"
HOLDS = """
import pathlib, time
def test_first(mcp): pass
def test_holds_the_board(mcp):
    pathlib.Path(__file__).with_name("holding").touch()
    time.sleep(280)
"""
_SWITCH = "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1], b'')"


class MockRack:
    """POST /BOARD/cycle, /BOARD/unplug and /BOARD/latch-up do that. PUT /BOARD is labgrid's `rest` switch."""

    def __init__(self, folder, boards):
        self.folder, self.boards = folder, boards
        self.inventory = folder / "bench.toml"
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(boards))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        for chip in {board.chip for board in boards.values()}:
            make_build(folder / "build" / chip, chip)
        self.write_inventory([self.entry(name) for name in boards])

    @property
    def options(self):
        return [f"--mcp-bench={self.inventory}", f"--build-dir={self.folder}/build/{{chip}}"]

    def entry(self, name):
        power = shlex.join([sys.executable, "-c", _SWITCH, f"{self.url}/{name}/cycle"])
        return {"name": name, "chip": self.boards[name].chip, "port": self.boards[name].url, "power": power}

    def write_inventory(self, entries, **keys):
        self.inventory.write_text(tomlkit.dumps({"format": 1, **keys, "boards": entries}))

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@contextlib.contextmanager
def mock_rack(folder, chips, sim_args=()):
    """`chips` gives the chip of each board by its name."""
    with contextlib.ExitStack() as stack:
        boards = {name: stack.enter_context(mock_board(chip, sim_args)) for name, chip in chips.items()}
        yield stack.enter_context(contextlib.closing(MockRack(folder, boards)))


def _handler(boards):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            _, name, action = self.path.split("/")
            board = boards[name]
            if action == "cycle":
                board.switch(on=False)
                board.switch(on=True)
            elif action == "unplug":
                board.unplug()
                board.switch(on=False)
            else:
                board.latch_up()
            self._done()

        def do_PUT(self):
            boards[self.path[1:]].switch(on=self.rfile.read(1) == b"1")
            self._done()

        def _done(self):
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    return Handler


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
