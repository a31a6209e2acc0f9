"""Follows a boot on the console: answers the firmware's questions and learns its address."""

import contextlib
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from hil.bench.console.console import ConsoleFeed
from hil.bench.console.crashes import CrashWatcher
from hil.bench.mentions import Mention, Rank, is_loopback, is_private, mentions_in
from hil.bench.network import Network
from hil.bench.options import PASSWORD_VARIABLE, SSID_VARIABLE
from hil.errors import BenchError

_MAX_MENTIONS = 200
_NEED = re.compile(r"@hil need (\w{1,64})$")
_WIFI_FAILED = re.compile(r"@hil wifi-failed reason=(\d{1,5})$")
_EXAMPLE_WIFI_FAILED = re.compile(r"WiFi Connect failed \d+ times|: Failed to connect to SSID:")
_WIFI_DRIVER = re.compile(r"I \(\d+\) (?:wifi:wifi driver task|phy_init: phy_version)")
_ELF_HASH = re.compile(r"(?:app_init|cpu_start): ELF file SHA256: +([0-9a-f]{8,64})")
_IDF_VERSION = re.compile(r"(?:app_init|cpu_start): ESP-IDF: +(\S{1,64})")
_CHIP = re.compile(r"ESP-ROM:(esp32\w{0,8})")
# Values of wifi_err_reason_t.
_BAD_PASSWORD = {14, 15, 202, 204, 210}
_NO_NETWORK = {201, 211, 212}


def missing_credentials() -> BenchError:
    return BenchError(
        f"The firmware needs Wi-Fi credentials, and {SSID_VARIABLE} is not set.",
        f"Set {SSID_VARIABLE} and {PASSWORD_VARIABLE} to a 2.4 GHz network that this computer can reach.",
    )


def no_wifi_in_qemu() -> BenchError:
    return BenchError(
        "The firmware needs Wi-Fi, which QEMU does not emulate.",
        "Build it for QEMU's Ethernet (CONFIG_ETH_USE_OPENETH=y in sdkconfig.qemu, and code that starts "
        "Ethernet), or drop --mcp-qemu and use a board.",
    )


class Startup:
    """What the present boot has shown. Its state is guarded by the feed's condition."""

    def __init__(
        self,
        feed: ConsoleFeed,
        watcher: CrashWatcher,
        network: Network,
        answers: Mapping[str, str],
        send: Callable[[bytes], None],
    ) -> None:
        self.announces = False  # whether this firmware is known to print `@hil ready`
        self.elf_sha256: str | None = None
        self.idf_version: str | None = None
        self.chip: str | None = None
        self._watcher, self._network, self._answers, self._send = watcher, network, answers, send
        self.begin()
        feed.watch(self._see)

    def begin(self) -> None:
        self.booting = True
        self.ready = False
        self.addressed_at: float | None = None
        self.problem: BenchError | None = None
        self._address_rank = Rank.FOREIGN
        self._network.mentions = []
        self._boot = self._watcher.boots

    def _see(self, _number: int, line: str) -> None:
        if self._watcher.is_echo(line):
            return
        if self._boot != self._watcher.boots:
            self.begin()
        if need := _NEED.match(line):
            self._answer(need[1])
        # Once it serves, the firmware may echo requests, and an echo must not move the tests to another host.
        if self.booting:
            self._see_identity(line)
            self._see_address(line)
            self.problem = self.problem or self._problem_in(line)

    def _answer(self, name: str) -> None:
        self.announces = True
        wifi = name.startswith("wifi_")
        answers = {"unix_time": str(int(time.time())), **self._answers}
        if wifi and self._network.forwards is not None:
            self.problem = no_wifi_in_qemu()
        elif name in answers:
            value = answers[name].encode(errors="surrogateescape").hex()
            with contextlib.suppress(BenchError):  # it asks again, and a lost port is reported anyway
                self._send(f"@hil set {name} {value}\n".encode())
        elif wifi:
            self.problem = missing_credentials()
        else:
            self.problem = BenchError(
                f"The firmware asks for the setting {name!r}, which this run does not have.",
                "Name the variant that the board runs, with --mcp-firmware NAME:VARIANT.",
            )

    def _see_identity(self, line: str) -> None:
        if match := _ELF_HASH.search(line):
            self.elf_sha256 = match[1]
        elif match := _IDF_VERSION.search(line):
            self.idf_version = match[1]
        elif match := _CHIP.search(line):
            self.chip = match[1]

    def _see_address(self, line: str) -> None:
        ready = line.startswith("@hil ready ")
        for mention in mentions_in(line) if ready or len(self._network.mentions) < _MAX_MENTIONS else ():
            self._note(mention, ready=ready)
        if ready:
            self._network.announced = dict(re.findall(r" ([\w-]+)=(\S*)", line[:2000]))
            self.announces = self.ready = True
            self.problem = None

    def _note(self, mention: Mention, *, ready: bool) -> None:
        network, host = self._network, mention.host
        if host and mention.rank < Rank.FOREIGN:
            self.addressed_at = self.addressed_at or time.monotonic()
        if host and network.local and not is_loopback(host):
            if mention.rank > Rank.OWN:
                return
            mention, host = replace(mention, host=None), None  # it may well listen on loopback too
        if mention.source is not None:  # two lines may differ only in their numbers
            earlier = sum((each.source or "").startswith(f"{mention.source}#") for each in network.mentions)
            network.mentions.append(replace(mention, source=f"{mention.source}#{earlier}"))
        announced = ready and mention.rank is Rank.STACK
        if host and (announced or (mention.rank < self._address_rank and is_private(host))):
            self._address_rank = mention.rank
            if not (network.settled or network.only_port or network.forwards is not None):
                network.host = host

    def _problem_in(self, line: str) -> BenchError | None:
        if match := _WIFI_FAILED.match(line):
            return self._wifi_failure(int(match[1]))
        if _EXAMPLE_WIFI_FAILED.search(line):
            return BenchError(
                "The firmware gave up joining its Wi-Fi network.",
                "Check the network name and password that it was built with (idf.py menuconfig).",
            )
        if self._network.forwards is not None and _WIFI_DRIVER.match(line):
            return no_wifi_in_qemu()
        return None

    def _wifi_failure(self, reason: int) -> BenchError:
        problem = f"The board could not join the Wi-Fi network {self._answers.get('wifi_ssid', '')!r}"
        if reason in _BAD_PASSWORD:
            verb = "Correct" if self._answers.get("wifi_password") else "Set"
            return BenchError(
                f"{problem}: the password was refused (reason {reason}).", f"{verb} {PASSWORD_VARIABLE}."
            )
        if reason in _NO_NETWORK:
            return BenchError(
                f"{problem}: it found no such network (reason {reason}).",
                f"Check {SSID_VARIABLE}, and that the network is on 2.4 GHz and in range.",
            )
        return BenchError(
            f"{problem} (wifi_err_reason_t {reason}).",
            f"Check the access point, {SSID_VARIABLE} and {PASSWORD_VARIABLE}.",
        )
