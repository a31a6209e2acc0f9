import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from hil import data
from hil.bench import BenchOptions
from hil.bench.image.selection import built_image
from hil.bench.image.source_copy import update_copy
from hil.errors import BenchError, ConfigError
from tests.bench.probing import eventually, is_running, ping, start_run
from tests.support.mock_board import mock_board
from tests.support.mock_build import elf_hash, files_in, install_idf, make_build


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
    return built_image(BenchOptions(**{"chip": "esp32s3", **options}), print)


def setting(call, name):
    return next(word for word in call["arguments"] if word.startswith(f"-D{name}=")).partition("=")[2]


def test_a_users_app_is_built_flashed_and_left_untouched(bench, app, idf_calls):
    with mock_board() as mock:
        board = bench(chip="esp32s3", port=mock.url, app_path=app)
        assert ping(board.network)
    assert board.info.elf_sha256 == elf_hash("one")
    assert "Building: step 1 of 1" in bench.progress
    assert sorted(path.name for path in app.iterdir()) == ["CMakeLists.txt", "main.c"]


def test_the_tool_sees_each_edit_in_and_outside_the_project(app, idf_calls, tmp_path):
    (tmp_path / "shared").mkdir()
    (app / "extra_components").write_text("../shared")
    for own, shared in [("one", "A"), ("one", "B"), ("two", "B")]:
        (app / "main.c").write_text(own)
        (tmp_path / "shared/lib.c").write_text(shared)
        assert built(app_path=app).elf_sha256 == elf_hash(shared + own)
    (app / "main.c").unlink()
    assert built(app_path=app).elf_sha256 == elf_hash("B")


def test_a_file_that_did_not_change_keeps_its_time_so_that_the_build_is_incremental(app, idf_calls):
    built(app_path=app)
    copy = Path(idf_calls()[0]["arguments"][1], "main.c")
    os.utime(copy, (1, 1))
    built(app_path=app)
    assert copy.stat().st_mtime == 1


def test_the_users_lock_file_and_components_are_used_but_not_changed(app, idf_calls):
    (app / "dependencies.lock").write_text("pinned")
    (app / "managed_components").mkdir()
    (app / "managed_components/patched.c").write_text("patched")
    before = files_in(app)
    for _ in range(2):
        assert built(app_path=app).elf_sha256 == elf_hash("onepatchedpinned")
    assert files_in(app) == before


def test_a_link_that_becomes_a_folder_and_back_costs_the_user_no_file(app, tmp_path):
    (app / "web").mkdir()
    (app / "web/page").write_text("mine")
    for is_output in (False, True, False, True):
        (app / "web/CACHEDIR.TAG").touch() if is_output else (app / "web/CACHEDIR.TAG").unlink(
            missing_ok=True
        )
        copy = update_copy(app, tmp_path / "work", fetched=[])
        assert ((copy / "web").is_symlink(), (copy / "web/page").read_text()) == (is_output, "mine")


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_describes_the_copy_as_it_does_the_project(app, tmp_path):
    def git(folder, *words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.invalid"]
        return subprocess.check_output(["git", "-C", folder, *identity, *words], text=True)

    for words in (["init"], ["add", "."], ["commit", "-m", "first"], ["tag", "v7"]):
        git(app, *words)
    before = files_in(app)
    assert git(update_copy(app, tmp_path / "work", fetched=[]), "describe", "--tags", "--dirty") == "v7\n"
    assert files_in(app) == before


def test_the_users_sdkconfig_is_used_but_not_changed(app, idf_calls):
    (app / "sdkconfig").write_bytes(own := b'CONFIG_IDF_TARGET="esp32s3"\r\nCONFIG_MINE=y')
    (app / "sdkconfig.qemu").write_text("CONFIG_ETH_USE_OPENETH=y\n")
    built(app_path=app, qemu=True)
    with open(setting(idf_calls()[0], "SDKCONFIG")) as file:
        assert file.read().split()[1:] == ["CONFIG_MINE=y", "CONFIG_ETH_USE_OPENETH=y"]
    assert (app / "sdkconfig").read_bytes() == own


def test_the_reference_firmware_is_built_once_and_from_a_copy(idf_calls):
    assert built(variant="no_sse", qemu=True) == built(variant="no_sse", qemu=True)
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
    with pytest.raises(ConfigError, match="not an ESP-IDF, PlatformIO or Arduino project"):
        built(app_path=tmp_path)
    assert idf_calls() == []


def test_a_compile_error_is_shown_and_not_cached(app, idf_calls):
    (app / "main.c").write_text("#error forgot something")
    for _ in range(2):
        with pytest.raises(
            BenchError, match=rf"(?s) {app}/main.c:1:2: error: #error forgot something.*build.log"
        ):
            built(app_path=app)


def test_without_esp_idf_only_a_finished_build_will_do(bench, app, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with mock_board() as mock:
        with pytest.raises(BenchError, match=r"ESP-IDF was not found.*\n.*--build-dir"):
            bench(chip="esp32s3", port=mock.url, app_path=app)
        make_build(app / "build")
        assert bench(chip="esp32s3", port=mock.url, app_path=app).info.flashed
    os.utime(app / "main.c", (edited := (app / "build/app.bin").stat().st_mtime + 60, edited))
    with pytest.raises(BenchError, match="ESP-IDF was not found"):
        built(app_path=app)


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
