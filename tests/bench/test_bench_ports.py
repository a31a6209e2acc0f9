import contextlib
import os
import socket
from types import SimpleNamespace

import pytest
import serial

from hil.bench.backends.ports import ESPRESSIF_VID, Port, open_port
from hil.cli.main import main
from hil.errors import BenchError, ConfigError
from tests.bench.probing import start_run
from tests.support.mock_board import mock_board

NATIVE = {"vid": ESPRESSIF_VID, "serial_number": None}


@pytest.fixture
def attach(monkeypatch):
    def attach(*ports):
        defaults = {"vid": 0x10C4, "serial_number": "0001", "location": None}
        listed = [SimpleNamespace(**{**defaults, **port}) for port in ports]
        monkeypatch.setattr("serial.tools.list_ports.comports", lambda: listed)

    return attach


@pytest.fixture
def terminal():
    ends = os.openpty()
    yield os.ttyname(ends[1])
    for end in ends:
        os.close(end)


def test_no_board(bench, build, attach, terminal):
    attach({"device": terminal, "vid": 0x1234})
    with pytest.raises(BenchError, match=r"No board is attached.*\n.*--port"):
        bench(chip="esp32s3", build_dir=build)


def test_the_one_board_of_that_chip_is_chosen_and_the_others_run_on(bench, build, attach):
    with mock_board("esp32c3", running=build) as other, mock_board(running=build) as wanted:
        attach({"device": other.url, **NATIVE}, {"device": wanted.url, **NATIVE})
        assert bench(chip="esp32s3", build_dir=build).info.port == wanted.url
        assert (other.mode, other.flashes) == ("running", 0)


def test_several_boards_are_listed(bench, build, attach, monkeypatch):
    macs = iter([(0x24, 0, 0, 0, 0, 1), (0x24, 0, 0, 0, 0, 2)])
    monkeypatch.setattr("esptool.targets.ESP32S3ROM.read_mac", lambda *_: next(macs))
    with mock_board() as one, mock_board() as two:
        attach({"device": one.url, **NATIVE}, {"device": two.url, **NATIVE})
        with pytest.raises(BenchError, match="Several esp32s3 boards") as caught:
            bench(chip="esp32s3", build_dir=build)
    assert one.url in caught.value.problem
    assert two.url in caught.value.problem
    assert one.flashes == two.flashes == 0


def test_among_several_adapters_an_unknown_one_is_not_opened_until_it_is_picked(bench, build, attach, capsys):
    with mock_board() as printer, mock_board(running=build) as board:
        unknown = {"device": printer.url, "vid": 0x1A86, "product": "USB Serial", "serial_number": "P"}
        attach(unknown, {"device": board.url})
        with pytest.raises(BenchError, match=r"(?s)\(USB Serial\): not tried.*--port"):
            bench(chip="esp32s3", build_dir=build)
        assert main(["doctor"]) == 10
        assert f"add --port {board.url}" in capsys.readouterr().out
        assert board.connections == 0
        bench(chip="esp32s3", build_dir=build, port_serial_number="0001").close()
        attach(unknown, {"device": board.url, **NATIVE})
        assert bench(chip="esp32s3", build_dir=build).info.port == board.url
        assert printer.connections == 0


def test_a_board_on_two_sockets_is_synced_again_after_a_reset_through_the_other(
    bench, build, attach, monkeypatch
):
    with mock_board() as one, mock_board() as two:
        first, second = sorted([one, two], key=lambda mock: mock.url)
        release = second.release

        def reset_the_same_chip(*, download):
            first.halt()  # it now listens to the other socket
            release(download=download)

        monkeypatch.setattr(second, "release", reset_the_same_chip)
        attach({"device": one.url}, {"device": two.url})
        board = bench(chip="esp32s3", port="rfc2217*", build_dir=build)
        assert (board.info.port, first.flashes, second.flashes) == (first.url, 1, 0)


def test_the_wrong_chip_or_mac(bench, build):
    with mock_board("esp32c3") as mock, pytest.raises(BenchError, match="is an esp32c3, not an esp32s3"):
        bench(chip="esp32s3", port=mock.url, build_dir=build)
    with mock_board() as mock, pytest.raises(BenchError, match="not 24:0a:c4:00:00:ff"):
        bench(chip="esp32s3", port=mock.url, port_mac="24-0A-C4-00-00-FF", build_dir=build)


def test_a_port_with_no_chip_behind_it(bench, build, terminal):
    with pytest.raises(BenchError, match=f"No ESP chip answers on {terminal}"):
        bench(chip="esp32s3", port=terminal, build_dir=build)


def test_a_port_that_does_not_exist(tmp_path):
    with pytest.raises(BenchError, match="There is no serial port"):
        open_port(str(tmp_path / "ttyUSB0"))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(BenchError, match="Cannot connect to the serial server"):
            open_port(f"rfc2217://127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize("url", ["rfc2217://127.0.0.1", "rfc2217://127.0.0.1:x", "telnet://127.0.0.1:1"])
def test_a_malformed_url(url):
    with pytest.raises(ConfigError, match="rfc2217://HOST:PORT"):
        open_port(url)


def test_a_port_that_another_program_holds(bench, build, terminal):
    with serial.Serial(terminal, exclusive=True), pytest.raises(BenchError, match="busy: another program"):
        bench(chip="esp32s3", port=terminal, build_dir=build)


def test_no_permission(terminal):
    os.chmod(terminal, 0)
    with contextlib.ExitStack() as stack:
        if os.geteuid() == 0:
            os.seteuid(65534)
            stack.callback(os.seteuid, 0)
        with pytest.raises(BenchError, match=r"no permission.*\n.*dialout"):
            open_port(terminal)


def test_a_board_is_locked_until_its_run_dies(bench, build):
    with mock_board(running=build) as mock:
        options = {"chip": "esp32s3", "port": mock.url, "build_dir": build}
        with start_run(options) as run:
            try:
                assert run.stdout.readline() == b"open\n"
                with pytest.raises(BenchError, match="busy: another test run"):
                    bench(**{**options, "port": mock.url.replace("127.0.0.1", "localhost")})
            finally:
                run.kill()
        assert bench(**options).info.port == mock.url


def test_native_usb_is_found_again_under_another_name(attach):
    native = {"vid": ESPRESSIF_VID, "serial_number": "24:0A:C4:00:00:01"}
    attach({"device": "/dev/ttyACM0", **native})
    port = Port.named("/dev/ttyACM0")
    stranger = {"device": "/dev/ttyACM0", "vid": ESPRESSIF_VID, "serial_number": "24:0A:C4:00:00:02"}
    attach(stranger)
    assert port.current_name() is None
    attach(stranger, {"device": "/dev/ttyACM1", **native})
    assert port.current_name() == "/dev/ttyACM1"


def test_a_bridge_with_the_same_serial_number_is_not_mistaken_for_ours(attach):
    attach({"device": "/dev/ttyUSB0", "location": "1-1"})
    port = Port.named("/dev/ttyUSB0")
    attach({"device": "/dev/ttyUSB1", "location": "1-2"})
    assert port.current_name() is None
