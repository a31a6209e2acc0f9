import json
import os
import signal

import pytest

from hil import data
from hil.bench import BenchOptions
from hil.bench.image.build import build as build_firmware
from hil.bench.image.idf import find_idf
from hil.bench.image.image import read_image
from hil.errors import BenchError, ConfigError
from tests.bench.probing import eventually, is_running, ping, start_run
from tests.support.mock_board import mock_board
from tests.support.mock_build import elf_hash, install_idf, make_build


@pytest.fixture
def idf_calls(tmp_path, monkeypatch):
    log = install_idf(tmp_path / "idf")
    monkeypatch.setenv("PATH", f"{log.parent}{os.pathsep}{os.environ['PATH']}")
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


@pytest.fixture
def app(tmp_path):
    app = tmp_path / "my app"
    app.mkdir()
    (app / "CMakeLists.txt").touch()
    (app / "main.c").write_text("one")
    return app


def built(**options):
    return read_image(build_firmware(BenchOptions(**{"chip": "esp32s3", **options}), find_idf(), print))


def setting(call, name):
    return next(word for word in call["arguments"] if word.startswith(f"-D{name}=")).partition("=")[2]


def test_a_users_app_is_built_flashed_and_left_untouched(bench, app, idf_calls):
    with mock_board() as mock:
        board = bench(chip="esp32s3", port=mock.url, app_path=app)
        assert ping(board.network)
    assert board.info.elf_sha256 == elf_hash("one")
    assert "Building: step 1 of 1" in bench.progress
    assert sorted(path.name for path in app.iterdir()) == ["CMakeLists.txt", "main.c"]


def test_the_cache_is_keyed_by_content(app, idf_calls):
    for text, builds in [("one", 1), ("one", 1), ("two", 2), ("one", 2)]:
        (app / "main.c").write_text(text)
        assert (built(app_path=app).elf_sha256, len(idf_calls())) == (elf_hash(text), builds)
    assert built(app_path=app, chip="esp32c3").chip == "esp32c3"


def test_a_component_outside_the_project_is_part_of_the_key(app, idf_calls, tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    (app / "extra_components").write_text(str(shared))
    for text, builds in [("A", 1), ("A", 1), ("B", 2)]:
        (shared / "lib.c").write_text(text)
        assert (built(app_path=app).elf_sha256, len(idf_calls())) == (elf_hash("one" + text), builds)


def test_reports_and_build_folders_in_the_project_cause_no_rebuild(app, idf_calls):
    built(app_path=app)
    for name in ("build/CMakeCache.txt", "report/results.json", ".git/index"):
        (app / name).parent.mkdir()
        (app / name).write_text("new")
    built(app_path=app)
    assert len(idf_calls()) == 1


def test_the_users_sdkconfig_is_used_but_not_changed(app, idf_calls):
    (app / "sdkconfig").write_bytes(own := b'CONFIG_IDF_TARGET="esp32s3"\r\nCONFIG_MINE=y')
    (app / "sdkconfig.qemu").write_text("CONFIG_ETH_USE_OPENETH=y\n")
    built(app_path=app, qemu=True)
    with open(setting(idf_calls()[0], "SDKCONFIG")) as file:
        assert file.read().split()[1:] == ["CONFIG_MINE=y", "CONFIG_ETH_USE_OPENETH=y"]
    assert (app / "sdkconfig").read_bytes() == own


def test_the_reference_firmware_is_built_from_a_copy(idf_calls):
    built(variant="no_sse", qemu=True)
    [call] = idf_calls()
    assert setting(call, "SDKCONFIG_DEFAULTS") == "sdkconfig.defaults;sdkconfig.ci.no_sse;sdkconfig.qemu"
    assert str(data.FIRMWARE) not in " ".join(call["arguments"])


def test_mistakes_are_named_before_a_build_starts(idf_calls, tmp_path):
    with pytest.raises(BenchError, match="MCP_HIL_WIFI_SSID is not set"):
        built()
    with pytest.raises(ConfigError, match=r"no variant 'nope'.*no_sse"):
        built(variant="nope")
    with pytest.raises(ConfigError, match=r"no firmware 'nope'.*mcp_server"):
        built(firmware="nope")
    with pytest.raises(ConfigError, match="not an ESP-IDF project"):
        built(app_path=tmp_path)
    assert idf_calls() == []


def test_a_compile_error_is_shown_and_not_cached(app, idf_calls):
    (app / "main.c").write_text("#error forgot something")
    for _ in range(2):
        with pytest.raises(BenchError, match=r"(?s)main.c:1:2: error: #error forgot something.*build.log"):
            built(app_path=app)


def test_without_esp_idf_only_a_finished_build_will_do(bench, app, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with mock_board() as mock:
        with pytest.raises(BenchError, match=r"ESP-IDF is not set up.*\n.*--build-dir"):
            bench(chip="esp32s3", port=mock.url, app_path=app)
        make_build(app / "build")
        assert bench(chip="esp32s3", port=mock.url, app_path=app).info.flashed


def test_ctrl_c_during_a_build_leaves_no_process_or_lock(bench, app, build, idf_calls):
    (app / "main.c").write_text("#pragma hang")
    with mock_board(running=build) as mock:
        options = {"chip": "esp32s3", "port": mock.url, "app_path": app}
        with start_run(options) as run:
            try:
                eventually(idf_calls)
                run.send_signal(signal.SIGINT)
                assert b"KeyboardInterrupt" in run.communicate(timeout=60)[1]
            finally:
                run.kill()
        assert not is_running(idf_calls()[0]["pid"])
        assert mock.mode == "running"
        (app / "main.c").write_text("two")
        assert bench(**options).info.flashed
