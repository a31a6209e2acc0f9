"""Our own simulator as the device."""

import sys
from collections.abc import Callable, Sequence

from hil.bench.backends.base import BoardInfo
from hil.bench.backends.process import ProcessBackend
from hil.bench.network import Network
from hil.bench.options import BenchOptions
from hil.errors import ConfigError

_REFUSAL = "mcp-hil sim: error: "


class SimulatorBackend(ProcessBackend):
    """The simulator, in a process of its own. A line on its console stands for the reset pin."""

    name = "The simulator"
    announces = True
    supervised = False  # it ends by itself when its input does

    def __init__(self, options: BenchOptions) -> None:
        for name, given in {
            "--port": options.port,
            "--app-path": options.app_path,
            "--build-dir": options.build_dir,
            "--mcp-qemu": options.qemu,
        }.items():
            if given:
                raise ConfigError(f"{name} needs the chip as well: add it, as in --target esp32s3.")
        super().__init__(BoardInfo("simulator"), Network(local=True))
        self._arguments = ["--firmware", options.firmware, "--variant", options.variant, *options.sim_args]

    def command(self) -> Sequence[str]:
        return [sys.executable, "-m", "hil.sim", "--exit-on-eof", *self._arguments]

    def reset(self, while_down: Callable[[], None]) -> None:
        self.write(b"\n@sim reset\n")
        while_down()

    def explain_failed_start(self, console: list[str]) -> None:
        for line in console:
            for kind in ("fault", "personality"):  # only it knows their names
                if line.startswith(f"{_REFUSAL}there is no {kind}"):
                    raise ConfigError(f"--mcp-sim-{kind}: {line.removeprefix(_REFUSAL)}") from None
