"""What logs, crashes and boots look like in ESP-IDF, Arduino, ESPHome, MicroPython and Zephyr."""

import re
from typing import NamedTuple

_STAMP = r"[EWIDV] \([\d:. -]+\) "
_ARDUINO = r"\[ *\d+\]\[[EWIDV]\]\[[^\]]*\] "
_GURU = r"Guru Meditation Error: Core +\d+ panic'ed \("
_LOGS = (
    re.compile(r"[EWIDV] \((?:(?P<ms>\d{1,11})|[\d:. -]+)\) (?P<tag>[^:]*):"),
    re.compile(r"\[ *(?P<ms>\d{1,11})\]\[[EWIDV]\]\[(?P<tag>[^:\]]*)"),  # Arduino
    re.compile(r"\[(?:[EWICDV]|VV)\]\[(?P<tag>[^:\]]*)"),  # ESPHome
    re.compile(r"\[[\d:.,]+\] <(?:err|wrn|inf|dbg)> (?P<tag>[^:]*):"),  # Zephyr
)
# Zephyr prints its dump through its logger.
ZEPHYR_DUMP_PREFIX = re.compile(r"^(?:\[[\d:.,]+\] <err> os: |E: )? *(?=\S)")

_CAUSES = {
    "watchdog": _GURU + rf"Interrupt wdt|(?:{_STAMP})?task_wdt: Task watchdog got triggered",
    "stack-overflow": _GURU + r"Stack protection|\*\*\*ERROR\*\*\* A stack overflow in task "
    r"|Stack smashing protect failure!|>>> ZEPHYR FATAL ERROR 2: ",
    "panic": _GURU + r"|>>> ZEPHYR FATAL ERROR \d+: |\*\* FATAL EXCEPTION$",
    "abort": r"abort\(\) was called at PC 0x|ESP_ERROR_CHECK failed: ",
    "assert": r"assert failed: |ASSERTION FAIL (?:\[.{0,200}\] )?@ ",
    "heap-corruption": r"CORRUPT HEAP: ",
    "brownout": rf"(?:E BOD: |{_STAMP}BOD: )?Brownout detector was triggered",
}
CAUSE = re.compile("|".join(f"(?P<{kind.replace('-', '_')}>{shape})" for kind, shape in _CAUSES.items()))
DUMP = re.compile(r"Core +\d+ register dump:|Backtrace: ?0x|Stack memory:|Current thread: 0x")
DUMP_END = re.compile(
    r"(Rebooting(?: in \d+ seconds)?\.\.\.|CPU halted\.|Entering gdb stub now\.|Halting system)$"
)
TRACEBACK = "Traceback (most recent call last):"
REPL_BANNER = re.compile(r"MicroPython \S+ on \d{4}-\d\d-\d\d; ")
# After the reboot, ESPHome repeats a crash that it has kept in memory.
REPLAYED_CRASH = re.compile(r"\[E\]\[esp32\.crash:\d+\]: +(?:(Reason: .*)|(?:PC|BT\d+): +(0x[0-9A-Fa-f]{8}))")

ROM_BANNER = re.compile(r"ESP-ROM:esp|ets [A-Z][a-z]{2} +\d+ \d{4}")
ROM_LOADING = re.compile(r"load:0x|entry 0x|SPIWP:|configsip:|waiting for download")
RESET = re.compile(r"rst:0x[0-9a-f]+ \((\w+)\),boot:0x")
# Native USB and odd crystals lose the ROM's lines, so later signs of a boot count too.
BOOT_STAGES = (
    RESET,
    re.compile(r"entry 0x[0-9a-f]{8}$|MPY: soft reboot$"),
    re.compile(_STAMP + r"boot: ESP-IDF .*2nd stage bootloader"),
    re.compile(_STAMP + r"(?:app_init|cpu_start): ELF file SHA256:"),
    re.compile(_STAMP + r"main_task: Calling app_main\(\)"),
    re.compile(r"\*\*\* Booting Zephyr OS |\[I\]\[app:\d+\]: Running through setup\(\)"),
)
PORT_RETURNED = "[bench] The chip's USB port went away and came back."

BENCH_TROUBLE = {
    # The driver gives the code 0 when the firmware itself leaves the network, as it does before a restart.
    "wifi-lost": re.compile(
        rf"@hil wifi-lost reason=\d+$"
        rf"|{_STAMP}wifi: ?state: run -> (?:init|auth) \((?:0x)?[1-9a-f][0-9a-f]*\)$"
        rf"|{_ARDUINO}\w+\(\): Reason: 200 - BEACON_TIMEOUT$|\[W\]\[wifi:\d+\]: (?:WiFi )?Connection lost"
    ),
    "bad-flash": re.compile(
        rf"invalid header: 0x[0-9a-f]{{8}}$"
        rf"|{_STAMP}boot: (?:No bootable app partitions|load partition table error)"
    ),
    "safe-mode": re.compile(r"\[[EW]\]\[safe_mode:\d+\]: SAFE MODE IS ACTIVE"),
}
# An ESP32 says this for blank flash. Its first revision also says it once at power-on, and then boots.
FLASH_READ_ERROR = "flash read err, 1000"


class LogLine(NamedTuple):
    """The head of an ordinary log line."""

    tag: str
    uptime_ms: int | None


def parse_log(line: str) -> LogLine | None:
    if (match := next(filter(None, (shape.match(line) for shape in _LOGS)), None)) is None:
        return None
    stamp = match.groupdict().get("ms")
    return LogLine(match["tag"], int(stamp) if stamp else None)
