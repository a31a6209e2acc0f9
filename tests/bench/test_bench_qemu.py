"""The QEMU path, against a script that records its arguments and prints a boot."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from hil.errors import BenchError, ConfigError, DeviceError
from tests.bench.probing import eventually, is_running, start_run
from tests.support.mock_build import APP_OFFSET, make_build

BOOT = "ESP-ROM:esp32c3-api1\nrst:0x1 (POWERON),boot:0x8 (SPI_FAST_FLASH_BOOT)\n"
ADDRESS = "I (190) esp_netif_handlers: eth ip: 10.0.2.15, mask: 255.255.255.0, gw: 0.0.0.0"


@pytest.fixture
def qemu(tmp_path):
    def qemu(console=ADDRESS, machines="esp32c3  Espressif", ethernet=True, **config):
        program = tmp_path / "qemu"
        program.write_text(f"""#!{sys.executable}
import json, os, sys, time
if sys.argv[1:] == ["-M", "help"]:
    sys.exit(print({machines!r}))
with open(__file__ + ".json", "w") as record:
    json.dump([os.getpid(), sys.argv[1:]], record)
print({BOOT + console!r}, flush=True)
time.sleep(120)
""")
        program.chmod(0o755)
        build = make_build(
            tmp_path / "build", "esp32c3", announces=False, config={"ETH_USE_OPENETH": ethernet, **config}
        )
        return {"chip": "esp32c3", "qemu": True, "qemu_prog_path": str(program), "build_dir": build}

    qemu.started = lambda: json.loads((tmp_path / "qemu.json").read_text())
    return qemu


def test_the_image_runs_with_its_ports_on_loopback(bench, qemu):
    options = qemu()
    board = bench(lambda network: True, guest_ports=(80, 8080), **options)
    command = " ".join(qemu.started()[1])
    forwards = re.findall(r"hostfwd=tcp:([\d.]*):(\d+)-:(\d+)", command)
    assert [(host, int(port)) for host, port, _ in forwards] == [board.network.reach(p) for p in (80, 8080)]
    assert {host for host, _, _ in forwards} == {board.network.host} == {"127.0.0.1"}
    assert "restrict=on" in command
    flash = Path(re.search(r"file=(\S+),if=mtd", command)[1]).read_bytes()
    assert len(flash) == 4 * 1024 * 1024
    assert flash[APP_OFFSET:].startswith((options["build_dir"] / "app.bin").read_bytes())
    with pytest.raises(ConfigError, match="--mcp-endpoint :81/"):
        board.network.reach(81)
    board.reset()
    assert (board.info.kind, board.crashes(0)) == ("emulator", [])


@pytest.mark.parametrize(
    "firmware",
    [
        {"ethernet": False},
        {"console": "@hil need wifi_ssid"},
        {"console": "I (9) wifi:wifi driver task: 3fc"},
    ],
)
def test_firmware_that_needs_wifi_is_told_so(bench, qemu, firmware):
    with pytest.raises(BenchError, match="needs Wi-Fi, which QEMU does not emulate"):
        bench(lambda network: False, **qemu(**firmware))


@pytest.mark.parametrize("interrupt_watchdog", [False, True])
def test_the_task_watchdog_runs_unless_the_interrupt_watchdog_would_too(bench, qemu, interrupt_watchdog):
    bench(lambda network: True, **qemu(ESP_INT_WDT=interrupt_watchdog))
    assert ("wdt_disable" in " ".join(qemu.started()[1])) == interrupt_watchdog


def test_firmware_that_keeps_restarting_is_in_a_boot_loop(bench, qemu):
    with pytest.raises(DeviceError, match="boot loop: it keeps restarting"):
        bench(lambda network: False, **qemu(BOOT * 3))


def test_a_missing_or_unsuitable_qemu(bench, qemu, tmp_path):
    with pytest.raises(BenchError, match="not Espressif's QEMU"):
        bench(**qemu(machines="virt"))
    with pytest.raises(BenchError, match=r"not installed.*\n.*install qemu-riscv32"):
        bench(**{**qemu(), "qemu_prog_path": str(tmp_path / "absent")})
    with pytest.raises(ConfigError, match="but not esp32c6"):
        bench(chip="esp32c6", qemu=True)


def test_ctrl_c_during_boot_ends_qemu(bench, qemu):
    def interrupt(network):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bench(interrupt, **qemu())
    assert not is_running(qemu.started()[0])


@pytest.mark.skipif(not shutil.which("setpriv"), reason="needs util-linux")
def test_a_killed_run_takes_qemu_with_it(qemu, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    transcript = tmp_path / "qemu.json"
    with start_run(qemu()) as run:
        try:
            eventually(lambda: transcript.exists() and transcript.stat().st_size)
        finally:
            run.kill()
    eventually(lambda: not is_running(qemu.started()[0]))
