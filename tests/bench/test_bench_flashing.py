"""The real esptool, against a mock board behind RFC 2217."""

import json
import re

import pytest

from hil.bench.backends import serial_link
from hil.errors import BenchError, ConfigError, DeviceError
from tests.bench.probing import eventually, ping, serves
from tests.support.mock_board import mock_board
from tests.support.mock_build import APP_OFFSET, NVS_OFFSET, elf_hash, make_build


def test_a_board_is_flashed_only_when_it_holds_another_image(bench, build, tmp_path, capfd):
    other = make_build(tmp_path / "other", seed="two")
    with mock_board() as mock:
        seen = []
        for folder in (build, build, other):
            board = bench(chip="ESP32-S3", port=mock.url, build_dir=folder)
            assert ping(board.network)
            assert board.crashes(0) == []
            seen.append((board.info.flashed, mock.flashes, board.info.elf_sha256))
            board.close()
        app = (other / "app.bin").read_bytes()
        assert mock.flash.read(APP_OFFSET, len(app)) == app
    assert seen == [(True, 1, elf_hash("one")), (False, 1, elf_hash("one")), (True, 2, elf_hash("two"))]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("chip", ["esp32", "esp32c2", "esp32c3", "esp32c6"])
def test_other_chips_are_flashed(bench, tmp_path, chip):
    with mock_board(chip) as mock:
        board = bench(chip=chip, port=mock.url, build_dir=make_build(tmp_path, chip))
        assert (board.info.chip, board.info.flashed, mock.flashes) == (chip, True, 1)
        assert ping(board.network)


def test_the_board_survives_a_panic_a_reset_and_a_port_that_comes_back(bench, build):
    with mock_board(sim_args=["--fault", "panic-on-first-ping-with-empty-id"], running=build) as mock:
        board = bench(chip="esp32s3", port=mock.url, build_dir=build)
        assert not ping(board.network, "")
        assert [crash.kind for crash in board.crashes(0, wait=30)] == ["panic"]
        board.recover()
        mark = board.console.mark()
        mock.drop_connection()
        eventually(lambda: mock.print(b"back\n") or "back" in board.console.lines(mark))
        board.reset()
        assert ping(board.network)
        assert board.crashes(mark) == []


def test_unplugging_is_the_benchs_fault(bench, build, monkeypatch):
    monkeypatch.setattr(serial_link, "RETURN_SECONDS", 0.3)
    with mock_board(running=build) as mock:
        board = bench(chip="esp32s3", port=mock.url, build_dir=build)
        mock.unplug()
        assert [(crash.kind, crash.bench_fault) for crash in board.crashes(0, wait=30)] == [
            ("unplugged", True)
        ]
        with pytest.raises(BenchError, match=r"did not come back.* is gone"):
            board.recover()


def test_a_board_that_stays_dead_is_bench_trouble(bench, build, monkeypatch):
    with mock_board(running=build) as mock:
        board = bench(chip="esp32s3", port=mock.url, build_dir=build)
        monkeypatch.setattr("hil.bench.board._SIGN_OF_LIFE_SECONDS", 0.3)
        mock.dead = True
        with pytest.raises(BenchError, match=r"did not come back.*no boot"):
            board.recover()


def test_a_boot_loop_is_the_firmwares_fault_on_a_board_too(bench, build):
    with mock_board(sim_args=["--fault", "boot-loop"]) as mock, pytest.raises(DeviceError, match="Guru"):
        bench(chip="esp32s3", port=mock.url, build_dir=build)


@pytest.mark.parametrize(("option", "flashes"), [("erase_nvs", 0), ("erase_all", 1)])
def test_erasing(bench, build, option, flashes):
    with mock_board(running=build) as mock:
        mock.flash.data[NVS_OFFSET] = 0
        bench(chip="esp32s3", port=mock.url, build_dir=build, **{option: True})
        assert (mock.flash.data[NVS_OFFSET], mock.flashes) == (0xFF, flashes)


@pytest.mark.parametrize("marked", ["false", "true"])
def test_an_encrypted_chip_is_not_written_in_plain_text_unless_the_user_forces_it(
    bench, tmp_path, monkeypatch, marked
):
    for name in ("get_flash_encryption_enabled", "get_encrypted_download_disabled"):
        monkeypatch.setattr(f"esptool.targets.ESP32S3ROM.{name}", lambda _: True)
    build = make_build(tmp_path, config={"SECURE_FLASH_ENC_ENABLED": True})
    arguments = json.loads((build / "flasher_args.json").read_text())
    arguments["write_flash_args"].append("--force")
    arguments["app"]["encrypted"] = marked
    (build / "flasher_args.json").write_text(json.dumps(arguments))
    with mock_board() as mock:
        with pytest.raises(BenchError, match=r"(?s)encrypt.*--esp-flash-force") as caught:
            bench(chip="esp32s3", port=mock.url, build_dir=build)
        assert (type(caught.value), mock.flashes) == (BenchError, 0)
        if marked == "false":
            assert bench(chip="esp32s3", port=mock.url, build_dir=build, esp_flash_force=True).info.flashed


def test_download_mode_that_outlasts_a_reset_is_left_by_the_watchdog(bench, build):
    with mock_board() as mock:
        mock.stuck_in_download = True
        board = bench(chip="esp32s3", port=mock.url, build_dir=build)
        assert ping(board.network)
        assert board.crashes(0) == []


def test_a_board_with_empty_flash_is_bench_trouble(bench):
    with mock_board() as mock, pytest.raises(BenchError, match=r"(?s)invalid header.*flash is empty"):
        bench(chip="esp32s3", port=mock.url, skip_autoflash=True)


def test_a_remote_port_changes_its_lines_fast_enough_for_download_mode(bench, build):
    with mock_board() as mock:
        mock.en_rise_seconds = 0.045
        assert bench(chip="esp32s3", port=f"{mock.url}?ign_set_control", build_dir=build).info.flashed


def test_skip_autoflash_reports_the_image_that_really_runs(bench, build, tmp_path):
    with mock_board(running=make_build(tmp_path / "old", seed="old")) as mock:
        board = bench(chip="esp32s3", port=mock.url, build_dir=build, skip_autoflash=True)
        assert mock.flashes == 0
    assert elf_hash("old").startswith(board.info.elf_sha256)
    assert "another image" in bench.progress[-1]


def test_attaching_neither_resets_nor_flashes_but_can_reset(bench, build):
    resets = 0
    with mock_board(running=build) as mock:
        board = bench(lambda network: not resets or serves(network), port=mock.url, attach_only=True)
        assert (mock.boots, mock.flashes, board.network.host) == (1, 0, None)
        resets += 1
        board.reset()
        assert (mock.boots, board.network.host) == (2, "127.0.0.1")
        assert board.crashes(0) == []


def test_attaching_to_a_dead_url(bench, build):
    with mock_board(running=build) as mock, pytest.raises(BenchError, match=r"(?s)did not answer.*--mcp-url"):
        bench(lambda network: False, port=mock.url, attach_only=True, boot_timeout=0.2)


def test_compiled_in_passwords_are_masked(bench, tmp_path):
    build = make_build(tmp_path, config={"EXAMPLE_WIFI_PASSWORD": "compiled-in"})
    with mock_board(running=build) as mock:
        board = bench(chip="esp32s3", port=mock.url, build_dir=build)
        mock.print(b"I (9) app: password:compiled-in\n")
        assert board.console.expect("password:(.*)", timeout=30)[1] == "***"


def test_a_bad_build_folder_is_refused_before_any_board_is_touched(bench, build, tmp_path):
    with pytest.raises(ConfigError, match="is for esp32s3, but --target is esp32c3"):
        bench(chip="esp32c3", app_path=tmp_path, build_dir=build.relative_to(tmp_path))
    with pytest.raises(ConfigError, match="there is no folder"):
        bench(chip="esp32s3", build_dir=tmp_path / "absent")
    (build / "app.bin").unlink()
    with pytest.raises(ConfigError, match=re.escape(f"cannot read {build / 'app.bin'}")):
        bench(chip="esp32s3", build_dir=build)
    (build / "flasher_args.json").write_text("{")
    with pytest.raises(ConfigError, match="damaged"):
        bench(chip="esp32s3", build_dir=build)
