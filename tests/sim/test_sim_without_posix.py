"""What Windows lacks is taken away here. That is no run on Windows."""

import json
import re
import subprocess
import sys

import serial

from tests.support.runs import run_pytest

WITHOUT_POSIX = """
import asyncio, os, sys
sys.modules.update(dict.fromkeys(["tty", "termios", "pty", "fcntl"]))
del os.openpty, os.killpg, os.ttyname

class WindowsLoop(asyncio.SelectorEventLoop):
    def add_reader(self, *_):
        raise NotImplementedError

asyncio.events.new_event_loop = WindowsLoop
from hil.sim.cli import main
main(["--exit-on-eof"])
"""


def test_the_simulator_serves_on_the_network_and_on_its_serial_ports(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WITHOUT_POSIX], text=True, **pipes) as simulator:
        ready = next(line for line in simulator.stdout if line.startswith("@hil ready"))
        addresses = dict(re.findall(r"([\w-]+)=(\S+)", ready))
        with serial.serial_for_url(addresses["uart"], timeout=30) as uart:
            uart.write(b'{"jsonrpc": "2.0", "id": 7, "method": "ping"}\n')
            assert json.loads(uart.readline())["id"] == 7
        url = f"http://127.0.0.1{addresses['streamable-http']}"
        assert run_pytest(tmp_path, "--mcp-url", url, "suites/protocol/server/test_ping.py").code == 0
