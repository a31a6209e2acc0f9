"""results.json: all that one run found, complete enough to draw every report from."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, computed_field, model_validator

from hil.json_files import load_json
from hil.report.compatibility import Compatibility
from hil.report.metrics import Comparison, Measurements

FORMAT = 2

Status = Literal["passed", "warning", "failed", "known", "skipped", "not-run"]
WORST_FIRST: tuple[Status, ...] = ("failed", "warning", "known", "not-run", "passed", "skipped")
# How a rule that had several outcomes counts as one test case.
WORST_IN_A_CASE: tuple[Status, ...] = ("failed", "known", "warning", "not-run", "passed", "skipped")

Harm = Literal[
    "crash", "hang", "leak", "security", "no-connection", "no-tools", "fewer-tools", "wrong-result", "spec"
]
HARMS: tuple[Harm, ...] = get_args(Harm)
CauseStatus = Literal["failed", "fixed", "partly-fixed", "warning", "known", "not-seen"]
CAUSE_ORDER: tuple[CauseStatus, ...] = get_args(CauseStatus)

Traffic = list[tuple[str, str]]  # each line with its label, such as "sent"


class Outcome(BaseModel):
    """The verdict on one case of one requirement. All its text is printable and free of secrets."""

    requirement: str | None  # None for a user's own test
    case: str
    status: Status
    transport: str = ""
    revision: str = ""
    device: int = 0  # an index into Results.devices
    chip: str = ""  # this and the next only on a rack, and also if the board never came up
    board: str = ""
    rule: bool = False  # watched in all tests; `seen_in` is the case that first showed it
    seen_in: str | None = None
    count: int = 1
    broke: str | None = None  # what the next four describe: `requirement`, unless something worse happened
    level: str = ""
    text: str = ""
    source: str = ""
    url: str = ""
    findings: list[str] = Field(default_factory=list)
    excused: list[str] = Field(default_factory=list)  # known findings, beside the new ones above
    subjects: list[str] = Field(default_factory=list)  # for a rule: the requests whose replies broke it
    subjects_seen_in: dict[str, str] = Field(default_factory=dict)  # a check that shows each
    reason: str = ""  # for a skip, a known failure or a test that did not run
    blocked_by: str | None = None  # the broken requirement that kept this check from running
    capabilities: list[str] | None = None  # for a crash or hang: those that the device had declared
    stays_down: bool = False  # the run ended with this crash or hang, for lack of a reset
    stale: bool = False  # listed as known, but passed
    traffic: Traffic = Field(default_factory=list)
    console: list[str] = Field(default_factory=list)
    backtrace: list[str] = Field(default_factory=list)
    rerun: str = ""
    seconds: float = 0.0
    perf: Measurements | None = None
    data: dict[str, Any] = Field(default_factory=dict)


class Tested(BaseModel):
    """What the tests ran against."""

    kind: Literal["board", "emulator", "simulator", "command", "url"]
    name: str | None = None  # in the inventory
    address: str = ""
    chip: str | None = None
    port: str | None = None
    mac: str | None = None
    firmware: str | None = None
    server: str | None = None
    elf_sha256: str | None = None
    idf_version: str | None = None
    image_size: int | None = None
    flashed: bool = False
    power_save: str | None = None
    sdk: str | None = None  # if it was recognised
    silent_console: bool = False
    hides_restarts: bool = False  # nothing would have shown a quick one
    idle_method: str | None = None  # what checks send where any request will do
    untested_tools: list[str] = Field(default_factory=list)
    withdrawn_tools: list[str] = Field(default_factory=list)  # a call takes the device down
    renamed_tools: dict[str, str] = Field(default_factory=dict)  # from their names in the recorded API
    renamed_arguments: dict[str, dict[str, str]] = Field(default_factory=dict)  # likewise, by tool
    allow_line: str = ""
    unmatched_allows: list[str] | None = None  # names and patterns; None if no tool was listed

    @property
    def hardware(self) -> str:
        """The chip, for a heading that must not pass a simulator or an emulator off as one."""
        stand_ins = {
            "simulator": "the simulator",
            "emulator": f"an emulated {self.chip}",
            "command": "this computer",
        }
        return stand_ins.get(self.kind, self.chip or "")


class Cause(BaseModel):
    """One defect, however many checks, rules and fuzzed inputs met it."""

    id: str
    status: CauseStatus
    title: str
    harm: Harm = "spec"
    effect: str = ""  # on a user
    hint: str = ""
    clients: list[str] = Field(default_factory=list)  # the real ones that it is known to stop
    sdk: str | None = None  # whose shipped profile lists it
    sdk_reason: str = ""
    reason: str = ""  # from the profile, if it is known
    requirements: list[str] = Field(default_factory=list)
    findings: list[str] = Field(default_factory=list)
    subjects: list[str] = Field(default_factory=list)
    outcomes: list[int] = Field(default_factory=list)  # indexes. The rest is from the first, the smallest.
    exchange: Traffic = Field(default_factory=list)
    backtrace: list[str] = Field(default_factory=list)
    console: list[str] = Field(default_factory=list)
    rerun: str = ""
    curl: str = ""

    def rank(self) -> tuple[int, int, bool]:
        return CAUSE_ORDER.index(self.status), HARMS.index(self.harm), bool(self.sdk)


class Results(BaseModel):
    """One run."""

    format: Literal[2] = 2
    tool_version: str
    started: str
    seconds: float = 0.0
    command: str = ""
    profile: str | None = None  # as --mcp-profile named it
    exit_code: int = 0
    devices: list[Tested] = Field(default_factory=list)
    causes: list[Cause] = Field(default_factory=list)  # in CAUSE_ORDER, and then worst first
    outcomes: list[Outcome] = Field(default_factory=list)
    bench_errors: list[str] = Field(default_factory=list)
    comparison: Comparison | None = None
    compatibility: Compatibility | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[Status, int]:
        """Of test cases, as pytest and JUnit count them: each check is one, and so is each rule."""
        cases: dict[object, list[Status]] = {}
        for index, outcome in enumerate(self.outcomes):
            cases.setdefault(outcome.requirement if outcome.rule else index, []).append(outcome.status)
        counts = Counter(min(statuses, key=WORST_IN_A_CASE.index) for statuses in cases.values())
        return {status: counts[status] for status in WORST_FIRST}

    def having(self, *statuses: CauseStatus) -> list[Cause]:
        return [cause for cause in self.causes if cause.status in statuses]

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, data: Any) -> Any:
        """Format 1 did not say which requests broke a rule, so there it stands for all."""
        if not isinstance(data, dict) or data.get("format") != 1:
            return data
        for outcome in data["outcomes"] if isinstance(data.get("outcomes"), list) else ():
            if isinstance(outcome, dict) and outcome.get("rule") and outcome.get("findings"):
                outcome["subjects"] = ["*"]
        return data | {"format": FORMAT, "bench_errors": data.get("trouble", [])}


def write_atomically(path: Path, text: str) -> None:
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        scratch.write_text(text, encoding="utf-8", newline="")
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def save_results(results: Results, path: Path) -> None:
    write_atomically(path, results.model_dump_json(indent=1) + "\n")


def load_results(path: Path) -> Results:
    """Takes the file, or the report folder that holds it."""
    path = path / "results.json" if path.is_dir() else path
    return load_json(path, Results, "the results.json of a run", "Give the results.json of a run.")
