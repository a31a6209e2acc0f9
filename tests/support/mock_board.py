"""A board behind an rfc2217:// URL: esp32-mock-bootloader in download mode, else the simulator.

build = make_build(tmp_path / "build", "esp32s3")
with mock_board("esp32s3", sim_args=["--fault", "boot-loop"]) as board:
    run("--target", "esp32s3", "--port", board.url, "--build-dir", build)
    assert board.flashes == 1
"""

import contextlib
import math
import queue
import signal
import socket
import struct
import subprocess
import sys
import threading
import time

import serial.rfc2217
from esp32_mock_bootloader.registers import mac_bytes_for_chip
from esp32_mock_bootloader.server import BootloaderConnection, FlashImage, handle_client
from esptool.targets import ESP32S3ROM

from hil.bench.image.finished import read_image
from hil.bench.image.nvs import read_strings
from tests.support.mock_build import APP_OFFSET, ELF_HASH_OFFSET, NVS_OFFSET, NVS_SIZE, make_build

__all__ = ["MockBoard", "make_build", "mock_board"]

# The register write with which esptool ends its set-up of the ESP32-S3's watchdog.
_LOCK_WATCHDOG = struct.pack("<II", ESP32S3ROM.RTC_CNTL_WDTWPROTECT_REG, 0)


@contextlib.contextmanager
def mock_board(chip="esp32s3", sim_args=(), *, running=None):
    """A blank board, or one that is already `running` the image in that build folder."""
    board = MockBoard(chip, sim_args)
    try:
        if running:
            board.preload(running)
        yield board
    finally:
        board.close()


def _background(target, *args):
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def _delayed(stream, seconds):
    chunks = queue.SimpleQueue()

    def read():
        while data := stream.read(65536):
            chunks.put((time.monotonic() + seconds, data))
        chunks.put(None)

    _background(read)
    for due, data in iter(chunks.get, None):
        time.sleep(max(due - time.monotonic(), 0))
        yield data


class _Flash(FlashImage):
    written = False

    def begin_defl(self, payload):
        self.written = True
        size, _, _, offset = struct.unpack_from("<IIII", payload)
        size += -size % 0x1000  # a chip erases whole sectors
        self.data[offset : offset + size] = b"\xff" * size
        super().begin_defl(payload)

    def begin_plain(self, payload):
        self._left = struct.unpack_from("<I", payload)[0]
        self.written |= self._left > 0
        super().begin_plain(payload)

    def write_plain_block(self, payload):
        """As the stub does, it leaves out the padding of the last block."""
        size = min(struct.unpack_from("<I", payload)[0], self._left)
        self._left -= size
        super().write_plain_block(struct.pack("<I", size) + payload[4:])


class _Pins:
    """The serial port that the RFC 2217 server drives, wired like a development board."""

    baudrate, bytesize, parity, stopbits = 115200, 8, "N", 1
    xonxoff = rtscts = break_condition = cts = dsr = ri = cd = dtr = rts = False

    def __init__(self, board):
        vars(self).update(board=board, held=False, both_since=None)

    def __setattr__(self, name, value):
        vars(self)[name] = value
        if self.board.mode in ("latched", "off"):
            return
        if self.rts and not self.dtr and not self.held:
            vars(self)["held"] = True
            self.board.halt()
        elif self.held and not self.rts:
            # With both lines asserted, nothing pulls EN or the boot pin low, and the chip starts by itself.
            too_late = self.both_since and time.monotonic() - self.both_since > self.board.en_rise_seconds
            vars(self).update(held=False, both_since=None)
            self.board.release(download=self.board.stuck_in_download or (self.dtr and not too_late))
        elif self.held and self.dtr and not self.both_since:
            vars(self)["both_since"] = time.monotonic()

    def reset_input_buffer(self):
        pass

    reset_output_buffer = reset_input_buffer


class MockBoard:
    """`flashes` counts the visits to download mode that wrote something; `boots` counts normal resets."""

    def __init__(self, chip, sim_args):
        self.chip, self.sim_args = chip, list(sim_args)
        self.flash = _Flash()
        self.flashes = self.boots = self.power_cycles = self.connections = 0
        self.mode = "halted"
        self.dials = None  # a way in which the firmware dials the OTA URL in its NVS
        self.dead = False  # set it, and no reset starts the firmware again
        self.en_rise_seconds = math.inf  # how long the capacitor on EN keeps the chip in reset
        self.stuck_in_download = False  # as on native USB after BOOT was held: only the watchdog ends it
        self.console_lag = 0.0  # seconds that the firmware's output is under way, as from a distant rack
        self._client = self._loader = self._simulator = self._command = None
        self._sending = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"rfc2217://127.0.0.1:{self._listener.getsockname()[1]}"
        self._server = _background(self._serve)

    def preload(self, build):
        for offset, contents in read_image(build).parts.items():
            self.flash.data[offset : offset + len(contents)] = contents
        self.release(download=False)
        assert self._ready.wait(60), "the simulator did not start"

    def print(self, data):
        """Put bytes on the console, as if the firmware had printed them."""
        self.write(data.replace(b"\xff", b"\xff\xff"))

    def write(self, data):
        with self._sending, contextlib.suppress(OSError):
            if self._client:
                self._client.sendall(data)

    def drop_connection(self):
        """What a native USB port does on reset: it vanishes, and can be opened again."""
        with contextlib.suppress(OSError, AttributeError):
            self._client.shutdown(socket.SHUT_RDWR)

    def unplug(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connection()

    def latch_up(self):
        """It hangs, and heeds not even the reset pin until its power is cycled."""
        self.mode = "latched"
        if self._simulator:
            self._simulator.send_signal(signal.SIGSTOP)

    def switch(self, *, on):
        if not on:
            self.halt()
            self.mode = "off"
            self._end_simulator()
        elif self.mode == "off":
            self.power_cycles += 1
            self.mode = "halted"
            self.release(download=False)

    def close(self):
        self.unplug()
        self._server.join(10)
        self.halt()
        self._end_simulator()

    def halt(self):
        self.mode = "halted"
        self._type(b"\n@sim halt\n")
        if self._loader:
            self._loader.shutdown(socket.SHUT_RDWR)
            self._loader = None
        self.flashes += self.flash.written
        self.flash.written = False

    def release(self, *, download):
        if download:
            self.mode = "download"
            self._loader, far_end = socket.socketpair()
            self.print(b"rst:0x1 (POWERON),boot:0x0 (DOWNLOAD(USB/UART0))\r\nwaiting for download\r\n")
            _background(self._run_loader, far_end)
            _background(self._relay_loader, self._loader)
        elif self.flash.data[APP_OFFSET] != 0xE9:
            self.print(b"rst:0x1 (POWERON),boot:0x8 (SPI_FAST_FLASH_BOOT)\r\ninvalid header: 0xffffffff\r\n")
        elif not self.dead:
            self._boot()

    def _watchdog_reset(self):
        self.halt()
        self.release(download=False)

    def _boot(self):
        self.boots += 1
        command = [sys.executable, "-m", "hil.sim", "--exit-on-eof", "--chip", self.chip, *self.sim_args]
        command += ["--elf-sha", self.flash.read(ELF_HASH_OFFSET, 32).hex()]
        if self.dials:
            mac = bytes(mac_bytes_for_chip(self.chip)).hex(":")
            url = read_strings(self.flash.read(NVS_OFFSET, NVS_SIZE), "wifi").get("ota_url")
            command += ["--dial", self.dials, url, "--mac", mac] if url else []
        if command == self._command:
            self.mode = "running"
            self._type(b"\n@sim reset\n")
            return
        self._end_simulator()
        self.mode, self._command, self._ready = "running", command, threading.Event()
        self._simulator = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._relay = _background(self._relay_simulator, self._simulator.stdout)

    def _relay_simulator(self, console):
        recent = b""
        for data in _delayed(console, self.console_lag):
            if self.mode == "running":
                self.print(data)
            recent = recent[-200:] + data
            if b"@hil " in recent and recent.endswith(b"\n"):
                self.last_output = recent.decode(errors="replace")
                self._ready.set()

    def _run_loader(self, connection):
        handle_client(
            BootloaderConnection(sock=connection),
            threading.Event(),
            self.chip,
            exit_on_disconnect=True,
            flash=self.flash,
        )

    def _relay_loader(self, loader):
        with loader, contextlib.suppress(OSError):
            while data := loader.recv(65536):
                self.print(data)

    def _type(self, data):
        if self._simulator:
            with contextlib.suppress(OSError):
                self._simulator.stdin.write(data)

    def _end_simulator(self):
        if self._simulator:
            self._simulator.kill()
            self._relay.join(10)
            with self._simulator:
                self._simulator = self._command = None

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                with client, contextlib.suppress(OSError):
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._talk(client)

    def _talk(self, client):
        self._client = client
        self.connections += 1
        telnet = serial.rfc2217.PortManager(_Pins(self), self)
        while received := client.recv(65536):
            data = b"".join(telnet.filter(received))
            if self.mode == "download":
                self._loader.sendall(data)
                if self.stuck_in_download and _LOCK_WATCHDOG in data:
                    self.stuck_in_download = False
                    threading.Timer(0.2, self._watchdog_reset).start()
            elif self.mode == "running":
                self._type(data)
