"""The --mcp-fuzz options, checked and in their final types."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hil.config.settings import Settings
from hil.errors import ConfigError
from hil.fuzz.budget import NIGHTLY, QUICK, Budget
from hil.text import printable

QUICK_SEED = 1
_SECONDS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class FuzzOptions:
    """The seed, the budget and the corpus."""

    seed: int
    budget: Budget
    corpus: Path  # a folder of saved cases, or one of them


def read_fuzz_options(values: Mapping[str, Any], settings: Settings) -> FuzzOptions:
    usual = NIGHTLY if settings.nightly else QUICK
    seed = values.get("--mcp-fuzz-seed", "random" if settings.nightly else QUICK_SEED)
    budget = _budget(values.get("--mcp-fuzz-budget", str(usual)), usual)
    named = values.get("--mcp-fuzz-corpus")
    corpus = settings.report_dir / "corpus" if named is None else _corpus(named, budget)
    return FuzzOptions(_seed(str(seed)), budget, corpus)


def _seed(text: str) -> int:
    if text.strip().lower() == "random":
        return secrets.randbelow(10**9)
    if not re.fullmatch(r"\d{1,30}", text.strip()):
        raise ConfigError(f"--mcp-fuzz-seed: '{printable(text, 40)}' is neither a whole number nor 'random'.")
    return int(text)


def _budget(text: str, usual: Budget) -> Budget:
    plain = text.strip().lower()
    if count := re.fullmatch(r"(\d{1,12}|\d{1,3}(?:[,_]\d{3}){1,3}) *(cases?)?", plain):
        return replace(usual, cases=int(re.sub("[,_]", "", count[1])))
    if time := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *(s|m|h|(?:sec|second|min|minute|hour)s?)", plain):
        return replace(usual, cases=None, seconds=float(time[1]) * _SECONDS[time[2][0]])
    raise ConfigError(
        f"--mcp-fuzz-budget: '{printable(text, 40)}' is no budget. "
        "Give a number of cases, such as 5000, or a time, such as 90s, 10m or 2h."
    )


def _corpus(text: str, budget: Budget) -> Path:
    if not text.strip():
        raise ConfigError("--mcp-fuzz-corpus: the value is empty. Give one, or leave the option out.")
    path = Path(text).expanduser().absolute()
    if budget.cases == 0 and not path.exists():
        raise ConfigError(f"{path}: there is no such saved case or folder. Check the path.")
    if budget.cases != 0 and path.is_file():
        raise ConfigError(f"--mcp-fuzz-corpus: {path} is a file. Name a folder, or use mcp-hil replay.")
    return path
