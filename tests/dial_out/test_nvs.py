"""A board's NVS is changed for a run and put back. Espressif's generator makes what the board held."""

import io
import os
import signal
import stat
import time
from contextlib import ExitStack

import pytest
from esp_idf_nvs_partition_gen import nvs_partition_gen as generator

from hil.bench.backends.serial_board import FlashedBackend
from hil.bench.image import nvs
from hil.bench.options import OTA_PATH, PASSWORD_VARIABLE, SSID_VARIABLE, BenchOptions
from hil.errors import BenchError
from tests.support.mock_board import make_build, mock_board
from tests.support.mock_build import NVS_OFFSET, NVS_SIZE
from tests.support.runs import run_pytest, start_pytest

URL = f"http://127.0.0.1:1{OTA_PATH}"
OTHERS = {"phy": [("cal_data", "hex2bin", "a5" * 5000), ("cal_version", "u32", "7")]}
OWNERS = {**OTHERS, "wifi": [("ssid", "string", "home"), ("password", "string", "owner's secret")]}


def generated(namespaces, size=NVS_SIZE):
    image = io.BytesIO()
    with generator.nvs_open(image, size - 0x1000, generator.Page.VERSION2) as partition:
        for namespace, entries in namespaces.items():
            partition.write_namespace(namespace)
            for key, encoding, value in entries:
                partition.write_entry(key, value, encoding)
    return image.getvalue()


def stored(board):
    return bytes(board.flash.data[NVS_OFFSET : NVS_OFFSET + NVS_SIZE])


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv(SSID_VARIABLE, raising=False)
    with mock_board() as board:
        board.flash.data[NVS_OFFSET : NVS_OFFSET + NVS_SIZE] = generated(OWNERS)
        yield board


def copies(tmp_path):
    return list((tmp_path / "state").rglob("*.bin"))


def redirect(board, tmp_path, held, progress=print):
    board.dead = True  # no firmware is needed
    options = BenchOptions("esp32s3", board.url, build_dir=make_build(tmp_path / "build"), ota_url=URL)
    held.callback(FlashedBackend(options, progress, held).close)


def test_the_changed_image_is_the_one_that_espressif_would_generate():
    wanted = {**OTHERS, "wifi": [("ssid", "string", "home"), ("ota_url", "string", URL)]}
    assert nvs.with_strings(generated(OWNERS), "wifi", {"password": None, "ota_url": URL}) == generated(
        wanted
    )
    blank, only_url = b"\xff" * NVS_SIZE, {"wifi": [("ota_url", "string", URL)]}
    assert nvs.with_strings(blank, "wifi", {"ota_url": URL}) == generated(only_url)


def test_an_erased_entry_stays_erased():
    image = bytearray(generated({"wifi": [("ssid", "string", "old"), ("ssid1", "string", "kept")]}))
    image[32] &= 0b11000011  # the two entries of the first string
    assert nvs.read_strings(nvs.with_strings(bytes(image), "wifi", {}), "wifi") == {"ssid1": "kept"}


def test_a_page_is_always_left_free():
    full = generated({"phy": [("blob", "hex2bin", "a5" * 7850)]}, 0x3000)
    with pytest.raises(nvs.NvsFull):
        nvs.with_strings(full, "wifi", {"ota_url": URL})


def test_it_is_saved_privately_changed_and_put_back(board, tmp_path, monkeypatch):
    monkeypatch.setenv(SSID_VARIABLE, "lab")
    monkeypatch.setenv(PASSWORD_VARIABLE, "lab password")
    with ExitStack() as held:
        redirect(board, tmp_path, held)
        assert nvs.read_strings(stored(board), "wifi") == {
            "ota_url": URL,
            "ssid": "lab",
            "password": "lab password",
        }
        [copy] = copies(tmp_path)
        assert (copy.read_bytes(), stat.S_IMODE(copy.stat().st_mode)) == (generated(OWNERS), 0o600)
    assert (stored(board), copies(tmp_path)) == (generated(OWNERS), [])


def test_a_copy_that_cannot_go_back_is_named_and_the_next_run_restores_it(board, tmp_path):
    said = []
    with ExitStack() as held:
        redirect(board, tmp_path, held, said.append)
        left = stored(board)
        board.unplug()
    [copy] = copies(tmp_path)
    assert f"Restore it with: esptool --port {board.url} write-flash {NVS_OFFSET:#x} {copy}" in said
    with mock_board() as again:
        again.flash.data[NVS_OFFSET : NVS_OFFSET + NVS_SIZE] = left
        with ExitStack() as held:
            redirect(again, tmp_path, held)
        assert (stored(again), copies(tmp_path)) == (generated(OWNERS), [])


def test_a_board_with_no_network_to_join_is_left_alone(board, tmp_path):
    board.flash.data[NVS_OFFSET : NVS_OFFSET + NVS_SIZE] = generated(OTHERS)
    with ExitStack() as held, pytest.raises(BenchError, match=SSID_VARIABLE):
        redirect(board, tmp_path, held)
    assert (stored(board), copies(tmp_path)) == (generated(OTHERS), [])


def options_for(board, tmp_path):
    build = make_build(tmp_path / "build")
    device = ["--target=esp32s3", f"--port={board.url}", f"--build-dir={build}"]
    return ["suites/protocol/server/test_ping.py", *device, "--mcp-transport=xiaozhi-mqtt"]


def test_a_board_dials_the_url_in_its_nvs(board, tmp_path):
    board.dials = "xiaozhi-mqtt"
    run = run_pytest(tmp_path, *options_for(board, tmp_path))
    assert (run.code, bool(run.outcomes("passed"))) == (0, True), run.output
    assert (stored(board), copies(tmp_path)) == (generated(OWNERS), [])


def test_it_is_put_back_after_ctrl_c(board, tmp_path):
    with start_pytest(tmp_path, *options_for(board, tmp_path)) as background:
        deadline = time.monotonic() + 60
        while "Waiting for the firmware" not in background.output:
            assert background.process.is_alive(), background.output
            assert time.monotonic() < deadline, background.output
            time.sleep(0.05)
        assert stored(board) != generated(OWNERS)
        os.kill(background.process.pid, signal.SIGINT)
        background.finish()
    assert (stored(board), copies(tmp_path)) == (generated(OWNERS), [])
