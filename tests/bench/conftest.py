import pytest

from hil.bench import BenchOptions, open_board
from tests.bench.probing import serves
from tests.support.mock_build import make_build


@pytest.fixture(autouse=True)
def isolated_bench(monkeypatch, tmp_path_factory, tmp_path):
    """No test sees this computer's boards, ESP-IDF, credentials or build cache."""
    for name in ("MCP_HIL_WIFI_SSID", "MCP_HIL_WIFI_PASSWORD", "IDF_PATH", "IDF_PYTHON_ENV_PATH", "ESPBAUD"):
        monkeypatch.delenv(name, raising=False)
    for name in ("IDF_TOOLS_PATH", "PLATFORMIO_CORE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MCP_HIL_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr("serial.tools.list_ports.comports", list)


@pytest.fixture
def build(tmp_path):
    return make_build(tmp_path / "build")


@pytest.fixture
def bench():
    """Opens boards, and closes them after the test. `bench.progress` holds what it said."""
    boards = []

    def bench(probe=serves, **options):
        boards.append(open_board(BenchOptions(**options), probe, bench.progress.append))
        return boards[-1]

    bench.progress = []
    yield bench
    for board in boards:
        board.close()
