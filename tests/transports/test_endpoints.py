"""Saying where each transport is."""

import pytest

from hil.config.addresses import CONSOLE, NetworkAddress, SerialAddress
from hil.config.endpoints import announced_addresses, given_addresses
from hil.config.settings import read_settings
from hil.errors import ConfigError


def settings(transports, **options):
    flags = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    return read_settings({"--mcp-transport": [transports], **flags})


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("/dev/ttyUSB1", SerialAddress("/dev/ttyUSB1")),
        (" COM4 @ 921600\r\n", SerialAddress("COM4", 921600)),
        ("rfc2217://localhost:4000", SerialAddress("rfc2217://localhost:4000")),
    ],
)
def test_a_serial_port_alone_names_a_running_device(typed, address):
    read = settings("UART", mcp_endpoint=typed)
    assert (given_addresses(read), read.bench, read.simulated) == ({"uart": address}, None, False)


def test_each_option_goes_to_the_transport_that_it_suits():
    read = settings("stdio,uart,sse,websocket", mcp_url="WS://localhost/mcp", mcp_endpoint="/dev/ttyUSB1")
    assert given_addresses(read) == {"websocket": read.url, "uart": SerialAddress("/dev/ttyUSB1")}


def test_what_a_serial_transport_runs_on():
    assert settings("stdio").simulated
    assert settings("stdio", port="/dev/ttyUSB0").bench.attach_only
    assert not settings("uart", target="esp32", mcp_endpoint="/dev/ttyUSB1").running


def test_a_board_cannot_name_a_port_of_this_computer():
    announced = {"uart": "/dev/ttyS0", "stdio": "console", "http": ":8080/mcp", "sse": ":0", "ip": "1"}
    assert announced_addresses(announced, simulated=False) == {
        "http": NetworkAddress(8080, "/mcp"),
        "stdio": CONSOLE,
    }


@pytest.mark.parametrize(
    ("transports", "options", "message"),
    [
        ("", {"mcp_url": "/dev/ttyUSB1"}, "--mcp-transport uart --mcp-endpoint"),
        ("", {"target": "esp32", "mcp_endpoint": "/dev/ttyUSB1"}, "uart or sdio"),
        ("uart", {"mcp_endpoint": "/dev/ttyUSB1@fast"}, "COM4@921600"),
        ("uart", {"mcp_endpoint": ":80/mcp"}, "serial port"),
        ("sse", {"mcp_url": "ws://localhost/mcp"}, "--mcp-transport websocket"),
        ("uart", {"mcp_endpoint": "COM4", "mcp_sim_fault": ["boot-loop"]}, "is for the simulator"),
    ],
)
def test_mistakes_name_the_fix(transports, options, message):
    with pytest.raises(ConfigError, match=message):
        settings(transports, **options)
