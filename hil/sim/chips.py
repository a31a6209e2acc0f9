"""What each chip prints when it boots and when it crashes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    """The console output of one kind of chip."""

    xtensa: bool
    rom_banner: str
    power_on_reset: str
    software_reset: str

    def exception_dump(self, pc: int) -> list[str]:
        cause = "StoreProhibited" if self.xtensa else "Store access fault"
        headline = f"Guru Meditation Error: Core  0 panic'ed ({cause}). Exception was unhandled."
        if self.xtensa:
            return [headline, "", *_registers(_XTENSA_REGISTERS | {"PC": pc}), "", *self.backtrace(pc)]
        return [headline, "", *self.backtrace(pc)]

    def backtrace(self, pc: int = 0x42008A1C) -> list[str]:
        if self.xtensa:
            return ["", f"Backtrace: {pc:#x}:0x3fca2820 0x4200b3f5:0x3fca2840 0x4037a1d2:0x3fca2880", ""]
        words = " ".join(f"0x{word:08x}" for word in (0, 0x3FC938F8, 0, 0x4200B3F4, 7, 0, 0, 0x403886FE))
        stack = [f"{0x3FCA2820 + 32 * row:08x}: {words}" for row in range(8)]
        return [*_registers(_RISCV_REGISTERS | {"MEPC": pc}), "", "Stack memory:", *stack, "", ""]


_XTENSA_REGISTERS = {
    "PC": 0x42008A1C,
    "PS": 0x00060830,
    **{f"A{number}": 0 for number in range(16)},
    "A0": 0x8200B3F8,
    "A1": 0x3FCA2820,
    "SAR": 4,
    "EXCCAUSE": 0x1D,
    **dict.fromkeys(["EXCVADDR", "LBEG", "LEND", "LCOUNT"], 0),
}
_RISCV_REGISTERS = {
    "MEPC": 0x42008A1C,
    "RA": 0x4200B3F4,
    "SP": 0x3FCA2820,
    "GP": 0x3FC8DA00,
    **dict.fromkeys(["TP", "T0", "T1", "T2", "S0/FP", "S1"], 0),
    **{f"A{number}": 0 for number in range(8)},
    **{f"S{number}": 0 for number in range(2, 12)},
    **{f"T{number}": 0 for number in range(3, 7)},
    "MSTATUS": 0x1880,
    "MTVEC": 0x40380001,
    "MCAUSE": 7,
    "MTVAL": 0,
    "MHARTID": 0,
}


def _registers(values: dict[str, int]) -> list[str]:
    cells = [f"{name:<8}: 0x{value:08x}  " for name, value in values.items()]
    return ["Core  0 register dump:", *("".join(cells[i : i + 4]) for i in range(0, len(cells), 4))]


CHIPS = {
    "esp32": Chip(True, "ets Jul 29 2019 12:21:46", "POWERON_RESET", "SW_CPU_RESET"),
    "esp32c2": Chip(False, "ESP-ROM:esp8684-api2-20220127", "POWERON", "RTC_SW_CPU_RST"),
    "esp32c3": Chip(False, "ESP-ROM:esp32c3-api1-20210207", "POWERON", "RTC_SW_CPU_RST"),
    "esp32c6": Chip(False, "ESP-ROM:esp32c6-20220919", "POWERON", "SW_CPU"),
    "esp32s3": Chip(True, "ESP-ROM:esp32s3-20210327", "POWERON", "RTC_SW_CPU_RST"),
}
