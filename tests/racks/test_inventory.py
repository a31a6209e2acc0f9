"""Inventories as people write them, and the doctor that checks and writes them."""

from types import SimpleNamespace

import pytest

from hil.cli.main import main
from hil.errors import BenchError, ConfigError
from hil.rack.boards import read_rack
from hil.rack.inventory import load_inventory
from tests.racks.mock_rack import mock_rack

BOARD = '[[boards]]\nname = "a"\nchip = "esp32s3"\n'
LISTED = BOARD + 'port = "/dev/ttyUSB0"\n'


@pytest.fixture(autouse=True)
def usb(monkeypatch, tmp_path):
    """Stands in for this computer's USB ports."""
    ports = []
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)
    monkeypatch.setenv("MCP_HIL_CACHE", str(tmp_path / "cache"))
    return lambda device, serial_number, vid=0x303A: ports.append(
        SimpleNamespace(device=device, vid=vid, serial_number=serial_number, location=device)
    )


@pytest.fixture
def written(tmp_path):
    def written(text):
        (tmp_path / "bench.toml").write_bytes(text.encode())
        return tmp_path / "bench.toml"

    return written


def test_an_inventory_saved_on_windows_finds_its_board_by_mac(written, usb, tmp_path):
    text = (
        '\ufeff[[boards]]\nname = "a"\nchip = "ESP32-S3"\nmac = "24-0A-C4-12-34-56"\npower = "x -l \'1 1\'"\n'
    )
    [slot] = load_inventory(written(text.replace("\n", "\r\n"))).boards
    usb("/dev/ttyACM0", "24:0A:C4:00:00:00")
    with pytest.raises(BenchError, match="No attached port"):
        slot.lease(tmp_path).port()
    usb("/dev/ttyACM1", "24:0A:C4:12:34:56")
    assert (slot.chip, slot.power, slot.lease(tmp_path).port()) == (
        "esp32s3",
        ("x", "-l", "1 1"),
        "/dev/ttyACM1",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "boards: this key is required"),
        (BOARD, "say where the board is"),
        (BOARD + 'port = "/dev/ttyUSB*"', "name one port"),
        (BOARD + 'port = "pi:4000"', "rfc2217://pi:4000"),
        (BOARD + 'port = "rfc2217://[::1:4000"', r"boards\[1\].port: .*Invalid IPv6 URL"),
        (LISTED + 'uart = "socket://[::1:4000"', r"boards\[1\].uart: .*Invalid IPv6 URL"),
        (LISTED + 'uart = "console"\nsdio = "console"', "cannot both use the console"),
        (LISTED + 'powr = "x"', r"boards\[1\].powr: unknown key"),
        (LISTED + 'power = "off && on"', "no shell runs it"),
        (LISTED + 'uart = "/dev/ttyUSB0@921600"', "listed twice"),
        (LISTED + LISTED.replace("USB0", "USB1"), "the name a is listed twice"),
        (LISTED.replace('"a"', '"../a"'), "names a folder"),
        (LISTED.replace("esp32s3", "esp33"), "no chip 'esp33'"),
        ("format = 2\n" + LISTED, "later release"),
    ],
)
def test_a_mistake_is_named(written, text, message):
    with pytest.raises(ConfigError, match=message):
        load_inventory(written(text))


def test_one_port_under_two_names_is_refused(written, tmp_path):
    (link := tmp_path / "by-id").symlink_to("/dev/ttyUSB0")
    other = LISTED.replace('"a"', '"b"').replace("/dev/ttyUSB0", str(link))
    with pytest.raises(ConfigError, match=f"/dev/ttyUSB0 is listed twice, once as {link}"):
        load_inventory(written(LISTED + other))


def test_each_board_may_serve_uart_on_its_own_console(written):
    first = LISTED + 'uart = "console"\n'
    boards = load_inventory(written(first + first.replace('"a"', '"b"').replace("USB0", "USB1"))).boards
    assert [slot.wiring for slot in boards] == [{"uart": "console"}] * 2


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--port", "/dev/ttyUSB9", "does not go with"),
        ("--mcp-peer", "/dev/ttyUSB9", "does not go with"),
        ("--target", "esp32c6", "lists no esp32c6"),
        ("--build-dir", "build", "build/{chip}"),
    ],
)
def test_options_that_do_not_fit_the_inventory(written, flag, value, message):
    path = written(LISTED + '[[boards]]\nname = "b"\nchip = "esp32c3"\nusb_serial = "1"\n')
    with pytest.raises(ConfigError, match=message):
        read_rack({"--mcp-bench": str(path), flag: value})


def test_a_profile_cannot_lead_to_an_unlisted_port(written, tmp_path):
    (tmp_path / "device.toml").write_text('[endpoints]\nuart = "/dev/ttyUSB9"\nhttp = ":8080/mcp"\n')
    rack = read_rack({"--mcp-bench": str(written(LISTED)), "--mcp-profile": str(tmp_path / "device.toml")})
    assert rack.settings(rack.slots[0]).profile.endpoints == {"http": ":8080/mcp"}


@pytest.mark.slow
def test_the_doctor_writes_an_inventory_and_then_finds_what_is_wrong_with_it(tmp_path, usb, capsys):
    path = tmp_path / "first.toml"
    with mock_rack(tmp_path, {"s3": "esp32s3", "c3": "esp32c3"}) as rack:
        for board in rack.boards.values():
            board.preload(tmp_path / "build" / board.chip)
        usb(rack.boards["s3"].url, "A1")
        usb(rack.boards["c3"].url, None)
        assert main(["doctor", "--write", str(path)]) == 0, capsys.readouterr().out
        assert capsys.readouterr().out.count("reaches it at 127.0.0.1") == 2
        found = {(slot.chip, slot.usb_serial, slot.port) for slot in load_inventory(path).boards}
        assert found == {("esp32s3", "A1", None), ("esp32c3", None, rack.boards["c3"].url)}
        assert main(["doctor", "--write", str(path)]) == 4

        visits = rack.boards["c3"].connections
        wrong = {"chip": "esp32c6", "power": "no-such-switch", "uart": str(tmp_path / "ttyUSB1")}
        rack.write_inventory([rack.entry("s3") | wrong])
        assert main(["doctor", "--mcp-bench", str(rack.inventory)]) == 10
        said = capsys.readouterr().out
    assert (said.count("PROBLEM"), said.count("Next step:"), rack.boards["c3"].connections) == (
        3,
        3,
        visits,
    ), said


@pytest.mark.slow
def test_the_doctor_tells_a_board_that_is_out_of_reach(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("hil.cli.doctor._is_routed", lambda network: False)
    monkeypatch.setattr("hil.cli.doctor._BOOT_SECONDS", 5)
    with mock_rack(tmp_path, {"s3": "esp32s3"}) as rack:
        rack.boards["s3"].preload(tmp_path / "build/esp32s3")
        assert main(["doctor", "--mcp-bench", str(rack.inventory)]) == 10
    assert "no client isolation" in capsys.readouterr().out
