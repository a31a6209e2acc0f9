"""Injectable faults. Every module in this package is imported, and `@fault` registers what it defines."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hil.sim.config import VARIANTS
from hil.sim.device import Device
from hil.sim.engine.revisions import REVISIONS

Install = Callable[[Device], None]


@dataclass(frozen=True)
class Fault:
    """A defect that can be injected, and the requirements that it breaks."""

    name: str
    description: str
    breaks: tuple[str, ...]
    """Requirement ids."""
    install: Install
    """Called on each boot, before the firmware runs."""
    variant: str | None = None
    revision: str | None = None
    transport: str | None = None
    seen_by: tuple[str, ...] = ()
    """For a fault that breaks only a rule: requirements whose checks provoke it."""
    also: tuple[str, ...] = ()
    """Requirements that it truly breaks too, and that it is not the proof for. No other may fail."""
    timeout: float | None = None
    """The --mcp-timeout that it needs, if a short one would not let it show."""

    def __str__(self) -> str:
        needs = ", ".join(filter(None, [self.variant, self.revision, self.transport]))
        breaks = f"breaks {', '.join(self.breaks)}" + (f"; needs {needs}" if needs else "")
        return f"{self.name}  {self.description} ({breaks})"


_registered: dict[str, Fault] = {}


def fault(
    name: str,
    *,
    breaks: Sequence[str],
    variant: str | None = None,
    revision: str | None = None,
    transport: str | None = None,
    seen_by: Sequence[str] = (),
    also: Sequence[str] = (),
    timeout: float | None = None,
) -> Callable[[Install], Install]:
    """Register a fault. The first line of its docstring describes it; the options say what shows it."""

    def register(install: Install) -> Install:
        description = (inspect.getdoc(install) or "").partition("\n")[0]
        mistakes = {
            "its name is taken": name in _registered,
            "it needs a docstring": not description,
            "breaks must be a list of requirement ids": not breaks or isinstance(breaks, str),
            f"there is no variant {variant}": variant not in (None, *VARIANTS),
            f"there is no revision {revision}": revision not in (None, *REVISIONS),
        }
        for mistake, made in mistakes.items():
            if made:
                raise ValueError(f"Fault {name}: {mistake}")
        _registered[name] = Fault(
            name,
            description,
            tuple(breaks),
            install,
            variant,
            revision,
            transport,
            tuple(seen_by),
            tuple(also),
            timeout,
        )
        return install

    return register


def all_faults() -> list[Fault]:
    """Every fault, sorted by name."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return [_registered[name] for name in sorted(_registered)]
