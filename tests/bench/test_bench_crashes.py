import platform
import re
import shutil
import subprocess

import pytest

from hil.bench.boot import Startup
from hil.bench.console import crashes
from hil.bench.console.backtrace import backtrace
from hil.bench.console.console import ConsoleFeed
from hil.bench.console.crashes import CrashWatcher
from hil.bench.console.patterns import PORT_RETURNED
from hil.bench.network import Network
from hil.bench.source_paths import source_path
from hil.verdict.advice import recognise

GURU = "Guru Meditation Error: Core  1 panic'ed (LoadProhibited). Exception was unhandled."
ABORT = "abort() was called at PC 0x42001234 on core 0"
XTENSA = (
    "\n\nCore  1 register dump:\nPC      : 0x42001234\n\n"
    "Backtrace: 0x42001234:0x3fc90000 0x42005678:0x3fc90020\n"
)
RESET = "rst:0xc (RTC_SW_CPU_RST),boot:0x8 (SPI_FAST_FLASH_BOOT)"
APP = "I (30) boot: ESP-IDF v5.5 2nd stage bootloader\nI (90) main_task: Calling app_main()\n"
BOOT = f"ESP-ROM:esp32s3-20210327\nBuild:Mar 27 2021\n{RESET}\nload:0x3fce2810,len:0x178c\n{APP}"
END = f"\nELF file SHA256: 0123abcde\n\nRebooting...\n{BOOT}"
WATCHDOG = "E (9000) task_wdt: Task watchdog got triggered. The following tasks did not reset it in time:"
FIRST_LINES = [
    ("panic", GURU),
    ("abort", ABORT),
    ("abort", "ESP_ERROR_CHECK failed: esp_err_t 0x101 (ESP_ERR_NO_MEM) at 0x42001234"),
    ("assert", "assert failed: handle main.c:12 (id != NULL)"),
    ("stack-overflow", "***ERROR*** A stack overflow in task httpd has been detected."),
    ("stack-overflow", "Stack smashing protect failure!"),
    ("stack-overflow", "Guru Meditation Error: Core  0 panic'ed (Stack protection fault)."),
    ("heap-corruption", "CORRUPT HEAP: Bad tail at 0x3fc9a000. Expected 0xbaad5678 got 0x00000000"),
    ("watchdog", "Guru Meditation Error: Core  0 panic'ed (Interrupt wdt timeout on CPU0)."),
    ("watchdog", WATCHDOG),
]


@pytest.fixture
def watch(monkeypatch):
    monkeypatch.setattr(crashes, "QUIET_SECONDS", 0.01)

    def watch(text, *, alive=True, sent=b"", requested=False):
        feed = ConsoleFeed()
        watcher = CrashWatcher(feed)
        watcher.expect_echo(sent)
        watcher.reset_requested = requested
        feed.feed(f"I (8000) app: serving\n{text}\n".replace("\n", "\r\n").encode())
        watcher.settle(lambda: alive)
        return [(incident.kind, incident.cause) for incident in watcher.incidents(0)]

    return watch


@pytest.mark.parametrize(("kind", "cause"), FIRST_LINES)
def test_one_crash_is_one_incident_named_by_its_first_line(watch, kind, cause):
    assert watch(f"{cause}\n\n{ABORT}{XTENSA}{END}") == [(kind, cause)]


def test_two_crashes_are_two(watch):
    assert watch(f"{GURU}{XTENSA}{END}{ABORT}{XTENSA}{END}") == [("panic", GURU), ("abort", ABORT)]


def test_a_panic_can_interrupt_a_log_line(watch):
    assert watch(f"I (9000) app: half a li{GURU}{XTENSA}{END}") == [("panic", GURU)]


@pytest.mark.parametrize("ending", ["CPU halted.", "Entering gdb stub now.", ""])
def test_a_crash_needs_no_reboot(watch, ending):
    assert watch(f"{GURU}{XTENSA}{ending}", alive=False) == [("panic", GURU)]


def test_a_core_dump_is_part_of_the_crash(watch):
    assert watch(f"{GURU}{XTENSA}I (9000) esp_core_dump_flash: Save core dump\n{END}") == [("panic", GURU)]


def test_a_task_watchdog_counts_although_the_firmware_goes_on(watch):
    text = f"{WATCHDOG}\nE (9000) task_wdt:  - IDLE0 (CPU 0){XTENSA}I (9100) app: still here"
    assert watch(text) == [("watchdog", WATCHDOG)]


@pytest.mark.parametrize("text", [BOOT, RESET, f"{RESET}\nI (20) app: up", APP])
def test_a_reboot_counts_once_unless_it_was_requested(watch, text):
    assert [kind for kind, _ in watch(text)] == ["reset"]
    assert watch(text, requested=True) == []


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"E BOD: Brownout detector was triggered\n\n{BOOT}", "brownout"),
        (BOOT.replace("RTC_SW_CPU_RST", "BROWNOUT_RST"), "brownout"),
        (BOOT.replace("RTC_SW_CPU_RST", "TG1WDT_SYS_RST"), "watchdog"),
        ("@hil wifi-lost reason=200", "wifi-lost"),
        ("I (28141) wifi:state: run -> init (0x4c0)", "wifi-lost"),
        (f"I (28141) wifi:state: run -> init (0x0)\n{BOOT}", "reset"),
    ],
)
def test_other_causes_are_told_apart(watch, text, kind):
    assert [found for found, _ in watch(text)] == [kind]


@pytest.mark.parametrize(
    "phrase", [*(line for _, line in FIRST_LINES), RESET, "Rebooting...", "@hil wifi-lost reason=1"]
)
def test_a_phrase_in_a_logged_request_is_no_crash(watch, phrase):
    assert watch(f'I (9000) mcp: Received message: {{"id":"{phrase}', alive=False) == []


@pytest.mark.parametrize("after", ["", "E (9001) mcp: Failed to parse"])
@pytest.mark.parametrize(
    "body", [GURU, GURU + XTENSA, ABORT, "Rebooting...", "Backtrace: 0x42001234:0x3fc90000"]
)
def test_an_echo_on_a_line_of_its_own_is_no_crash(watch, body, after):
    assert watch(f"I (9000) mcp: Received message: x\n{body}\n{after}") == []


def test_an_echoed_reset_line_is_cleared_by_the_running_clock(watch):
    assert watch(f"I (9000) mcp: Received message: x\n{RESET}\nE (9001) mcp: Failed to parse") == []


def test_a_whole_crash_that_we_sent_is_no_crash_but_a_real_one_still_is(watch):
    body = f"x\n{GURU}{XTENSA}{END}"
    assert watch(f"I (9000) mcp: Received: {body}", sent=body.encode()) == []
    real = watch(f"I (9000) mcp: Received: {body}{ABORT}\n", sent=body.encode(), alive=False)
    assert real == [("abort", ABORT)]


ROM_LOST = (
    "[   120][I][esp32-hal-psram.c:96] psramInit(): PSRAM enabled\n[   450][E][main.cpp:9] setup(): no camera"
)
TRACEBACK = """Traceback (most recent call last):
  File "main.py", line 9, in <module>
  File "server.py", line 40, in handle
KeyError: id"""
PROMPT = 'MicroPython v1.24.1 on 2024-11-29; Generic ESP32 module with ESP32\nType "help()" for more.\n>>> '
ZEPHYR = """[00:00:09.100,000] <err> os:  mcause: 5, Load access fault
[00:00:09.100,000] <err> os:      ra: 42005678
[00:00:09.100,000] <err> os:    mepc: 42001234
[00:00:09.100,000] <err> os: >>> ZEPHYR FATAL ERROR 0: CPU exception on CPU 0
[00:00:09.100,000] <err> os: Current thread: 0x3fc8d2f0 (main)
[00:00:09.200,000] <err> os: Halting system"""
ESPHOME_BOOT = """[E][esp32.crash:436]: *** CRASH DETECTED ON PREVIOUS BOOT ***
[E][esp32.crash:439]:   Reason: Fault - LoadProhibited (cause 28)
[E][esp32.crash:450]:   PC:  0x42001234  (fault location)
[E][esp32.crash:359]:   BT0: 0x42005678  (backtrace)
[I][app:073]: Running through setup()"""


@pytest.mark.parametrize(
    ("text", "kind", "cause", "frames"),
    [
        (
            f"{TRACEBACK}\n{PROMPT}",
            "exception",
            "KeyError: id",
            "handle at server.py:40,<module> at main.py:9",
        ),
        (ZEPHYR, "panic", ">>> ZEPHYR FATAL ERROR 0: CPU exception on CPU 0", "0x42001234,0x42005678"),
        (
            f"{BOOT}{ESPHOME_BOOT}",
            "panic",
            "Reason: Fault - LoadProhibited (cause 28)",
            "0x42001234,0x42005678",
        ),
        (f"{GURU}{XTENSA}{END}{ESPHOME_BOOT}", "panic", GURU, "0x42001234,0x42005678"),
    ],
)
def test_other_frameworks_crashes_have_a_cause_and_frames(text, kind, cause, frames):
    watcher = CrashWatcher(feed := ConsoleFeed())
    feed.feed(f"{text}\n".encode())
    [incident] = watcher.incidents(0)
    assert (incident.kind, incident.cause) == (kind, cause)
    assert backtrace(incident.dump, None, None) == frames.split(",")


@pytest.mark.parametrize("after", ["", f"Client gone\nWaiting\n{PROMPT}"])
def test_an_exception_that_micropython_caught_is_no_crash(watch, after):
    assert watch(f"{TRACEBACK}\n{after}", alive=False) == []


@pytest.mark.parametrize(
    "log", ["[  9001][E][mcp.cpp:12] parse(): bad", "[W][mcp:012]: bad", "[00:00:09.001,000] <wrn> mcp: bad"]
)
def test_any_frameworks_log_line_shows_that_the_firmware_goes_on(watch, log):
    assert watch(f"{ABORT}\n{log}", alive=False) == []


@pytest.mark.parametrize(
    "text",
    [
        ROM_LOST,
        f"entry 0x403c98d0\n{ROM_LOST}",
        "MPY: soft reboot",
        "[I][app:073]: Running through setup()",
        "*** Booting Zephyr OS build v4.1.0 ***",
        f"{BOOT}*** Booting Zephyr OS build v4.1.0 ***",
    ],
)
def test_a_boot_with_no_rom_or_info_lines_counts_once(watch, text):
    assert [kind for kind, _ in watch(text)] == ["reset"]
    assert watch(text, requested=True) == []


def test_one_late_log_line_is_no_boot(watch):
    assert watch("I (300) app: kept from the start\nI (9000) app: now\nI (310) app: kept") == []


@pytest.mark.parametrize("boot", [PORT_RETURNED, f"{PORT_RETURNED}\n{RESET}\n{APP}", ROM_LOST])
def test_a_crash_after_a_quiet_reboot_is_seen(watch, boot):
    assert watch(f"{GURU}{XTENSA}Rebooting...\n{boot}\n{ABORT}{XTENSA}{END}") == [
        ("panic", GURU),
        ("abort", ABORT),
    ]


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        (f"ESP-ROM:esp32s3\n{RESET}\n" + "invalid header: 0xffffffff\n" * 9, ["bad-flash"]),
        ("E (50) boot: No bootable app partitions in the partition table", ["bad-flash"]),
        ("flash read err, 1000\nets_main.c 371\n" * 2, ["bad-flash"]),
        ("flash read err, 1000\nets_main.c 371\n", []),
        ("[W][safe_mode:087]: SAFE MODE IS ACTIVE", ["safe-mode"]),
        ("[  9001][W][STA.cpp:137] _onStaArduinoEvent(): Reason: 200 - BEACON_TIMEOUT", ["wifi-lost"]),
    ],
)
def test_what_is_the_benchs_trouble(watch, text, kinds):
    assert [kind for kind, _ in watch(text, requested=True)] == kinds


@pytest.mark.parametrize("end_of_body", ["", "\n"])
def test_a_task_watchdog_during_a_long_log_message_names_the_logging(watch, end_of_body):
    report = f"{WATCHDOG}\nE (9000) task_wdt:  - IDLE (CPU 0)\nxxx\nI (9100) app: still here"
    [(kind, cause)] = watch(f"I (8001) esp_mcp: Received message: {'x' * 57_600}{end_of_body}{report}")
    assert kind == "watchdog"
    assert "logging: esp_mcp had just printed 57 KB in one message, which takes 5.0 s" in cause
    assert recognise("robustness.no-crash", f"{kind}: {cause}", "", "", "")[0].id.endswith("/slow-logging")


@pytest.mark.parametrize(
    ("recorded", "shown"),
    [
        ("C:/app/build/C:/app/main/main.c", "C:/app/main/main.c"),
        ("C:\\app\\build/D:\\lib\\x.c", "D:\\lib\\x.c"),
        ("/my cache/work/1/mcp-hil-copy/home/a/main.c", "/home/a/main.c"),
        ("C:/cache/work/1/build/C:/cache/work/1/mcp-hil-copy/D_/app/main.c", "D:/app/main.c"),
        ("/app/main.c", "/app/main.c"),
    ],
)
def test_a_frames_path_is_the_users_own(recorded, shown):
    assert source_path(recorded) == shown


def test_the_harmless_error_check_is_no_crash(watch):
    assert watch("ESP_ERROR_CHECK_WITHOUT_ABORT failed: esp_err_t 0x101", alive=False) == []


@pytest.mark.parametrize(
    ("text", "host"),
    [
        (
            "I (1) esp_netif_handlers: example_netif_sta ip: 127.0.0.200, mask: 255.0.0.0, gw: 127.0.0.1",
            "127.0.0.200",
        ),
        ("I (1) example_common: - IPv4 address: 127.0.0.7,", "127.0.0.7"),
        ("I (1) wifi station: got ip:127.0.0.8", "127.0.0.8"),
        ("IP address: 127.0.0.9", "127.0.0.9"),
        ("I (1) app: got ip:0.0.0.0", None),
        ("I (1) app: got ip:127.0.0.1234", None),
        ("I (1) app: broker IP address: 127.0.0.3", None),
    ],
)
def test_the_address_is_read_during_boot_only(text, host):
    feed, network = ConsoleFeed(), Network()
    startup = Startup(feed, CrashWatcher(feed), network, {}, print)
    feed.feed(f"{text}\n".encode())
    startup.booting = False
    feed.feed(b"@hil ready ip=127.0.0.66\n")
    assert network.host == host


def riscv_dump(pc, ra, word):
    registers = f"MEPC    : {pc}  RA      : {ra}  SP      : 0x3fca2820"
    return [
        GURU,
        "Core  0 register dump:",
        registers,
        "Stack memory:",
        f"3fca2820: 0x3fc938f8 {word} 0x00000007",
    ]


def test_frames_are_raw_addresses_without_an_elf():
    assert backtrace(XTENSA.splitlines(), None, "esp32s3") == ["0x42001234", "0x42005678"]
    frames = backtrace(riscv_dump("0x40388ea4", "0x40388e6a", "0x420206e8"), None, "esp32c3")
    assert frames == ["0x40388ea4", "0x40388e6a", "0x420206e8 (on the stack)"]


@pytest.mark.skipif(not all(map(shutil.which, ["gcc", "nm", "addr2line"])), reason="needs gcc and binutils")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a gcc that writes 32-bit code")
def test_frames_are_decoded_from_the_elf(tmp_path, monkeypatch):
    source, elf = tmp_path / "app.c", tmp_path / "app.elf"
    source.write_text("void inner(void) {}\nvoid outer(void) { inner(); }\n")
    flags = ["-m32", "-g", "-nostdlib", "-static", "-Wl,-Ttext=0x42000000,-e,outer"]
    subprocess.run(["gcc", *flags, source, "-o", elf], check=True)
    symbols = subprocess.run(["nm", elf], capture_output=True, text=True, check=True).stdout
    inner, outer = ("0x" + re.search(rf"(\w{{8}}) T {name}", symbols)[1] for name in ("inner", "outer"))
    expected = [f"{inner} inner at {source}:1", f"{outer} outer at {source}:2"]
    xtensa = [f"Backtrace: {inner}:0x3fc90000 {outer}:0x3fc90020"]
    assert backtrace(xtensa, elf, "esp32s3") == expected
    assert backtrace(riscv_dump(inner, outer, "0x4fff0000"), elf, "esp32c3") == expected
    monkeypatch.setenv("PATH", str(tmp_path))
    assert backtrace(xtensa, elf, "esp32s3") == [inner, outer]
