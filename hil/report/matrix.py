"""The conformance matrix: requirements down, and each chip, transport and revision across."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from hil.report.results import WORST_FIRST, Outcome, Results, Status

Column = tuple[str, str, str]  # chip, transport, revision
EVERYWHERE: Column = ("", "", "")  # a rule that held wherever it was applied


@dataclass
class Row:
    """One requirement, with its status in each column."""

    requirement: str
    text: str = ""
    level: str = ""
    cells: dict[Column, Status] = field(default_factory=dict)


@dataclass
class Matrix:
    """Every requirement's status, by chip, transport and revision."""

    columns: list[Column]
    areas: dict[str, list[Row]]

    @property
    def rows(self) -> list[Row]:
        return [row for rows in self.areas.values() for row in rows]


def tally(rows: Iterable[Row], column: Column) -> dict[Status, int]:
    counts = Counter(row.cells.get(column) for row in rows)
    return {status: counts[status] for status in WORST_FIRST if counts[status]}


def matrix(results: Results) -> Matrix:
    rows: dict[str, Row] = {}
    for outcome in results.outcomes:
        # A crash counts against the requirement not to crash, whichever check was running.
        name = outcome.broke or outcome.requirement or f"own.{outcome.case}"
        row, column = rows.setdefault(name, Row(name)), _column(results, outcome)
        row.text, row.level = row.text or outcome.text, row.level or outcome.level
        row.cells[column] = min(row.cells.get(column, outcome.status), outcome.status, key=WORST_FIRST.index)
    columns = sorted({column for row in rows.values() for column in row.cells if all(column[1:])})
    unreached = {outcome.chip for outcome in results.outcomes} - {"", *(column[0] for column in columns)}
    columns += [(chip, "", "") for chip in sorted(unreached)]
    areas: dict[str, list[Row]] = {}
    for name, row in sorted(rows.items()):
        _spread(row, columns)
        areas.setdefault(name.partition(".")[0], []).append(row)
    return Matrix(columns or [EVERYWHERE], areas)


def _spread(row: Row, columns: list[Column]) -> None:
    """Some outcomes know no revision or no transport: a rule that held, or a test that never started."""
    for partial in [column for column in row.cells if column not in columns]:
        for column in columns or [EVERYWHERE]:
            if not columns or all(known in ("", part) for known, part in zip(partial, column, strict=True)):
                status = row.cells[partial]
                if status == "not-run":  # the cases that did run say nothing about those that did not
                    row.cells[column] = min(row.cells.get(column, status), status, key=WORST_FIRST.index)
                elif partial[0] or column[1] or not columns:  # no rule held on a chip that was never reached
                    row.cells.setdefault(column, status)


def _column(results: Results, outcome: Outcome) -> Column:
    if not outcome.transport or outcome.device >= len(results.devices):
        return outcome.chip, "", ""
    return results.devices[outcome.device].hardware, outcome.transport, outcome.revision
