import pytest

from hil.config.settings import read_settings
from hil.device.device import Device


@pytest.fixture(autouse=True)
def no_usual_ports(monkeypatch):
    """They belong to other programs on this computer."""
    monkeypatch.setattr("hil.device.locator.USUAL_PORTS", ())


@pytest.fixture
def device(tmp_path):
    """Brings devices up from options, and closes them after the test. `device.said` is their progress."""
    devices = []

    def device(**options):
        values = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
        settings = read_settings({"--mcp-report": str(tmp_path), **values})
        devices.append(Device(settings, None, device.said.append))
        return devices[-1]

    device.said = []
    yield device
    for each in devices:
        each.close()
