"""`mcp-hil compare`: what changed between two runs, in the API and in performance."""

import tempfile
from pathlib import Path

from hil.api.changes import api_changes
from hil.errors import BenchError, ConfigError
from hil.report.api import api_of, varying
from hil.report.compare import compare
from hil.report.results import load_results
from hil.report.series import measured
from hil.report.tables import comparison_lines
from hil.text import printable


def compare_in_turns(flag: str, sides: list[str], arguments: list[str]) -> int:
    """`sides` are the old and the new value of the option `flag`, and `arguments` are for both."""
    from hil.plugin.turns import Turns

    turns = Turns(flag, sides)
    with tempfile.TemporaryDirectory(prefix="mcp-hil-compare-") as folder:
        code = turns.run([f"--mcp-report={folder}", *arguments])
    if isinstance(turns.error, BenchError | ConfigError):
        raise turns.error
    if turns.error:
        print(f"Nothing was compared: {printable(str(turns.error), 600)}")
    if turns.comparison is None or not turns.comparison.changes:
        return code or 1
    print(*comparison_lines(turns.comparison, every_figure=True), sep="\n")
    return int(bool(turns.comparison.having("regressed")))


def compare_runs(old_path: Path, new_path: Path) -> int:
    old, new = load_results(old_path), load_results(new_path)
    for path, results in ((old_path, old), (new_path, new)):
        if not (measured(results) or api_of(results)):
            raise ConfigError(
                f"{path}: that run measured nothing. Give one made with -m perf or -m conformance."
            )
    before, after, comparison = api_of(old), api_of(new), compare(old, new)
    if not (comparison.changes or (before and after)):
        raise ConfigError(
            f"{old_path} and {new_path} have no figure and no API in common. "
            "Make both runs with -m perf on one transport, or with -m conformance."
        )
    changes = []
    if before and after:
        changes = api_changes(before, after, varying(new))
        lines = [f"API, {'breaking' if each.breaks else 'compatible'}: {each.text}" for each in changes]
        print(*lines or ["The API is unchanged."], sep="\n")
    if comparison.changes:
        print(*comparison_lines(comparison, every_figure=True), sep="\n")
    return int(bool(comparison.having("regressed")) or any(each.breaks for each in changes))
