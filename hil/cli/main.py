"""The mcp-hil command."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from hil.errors import BenchError, ConfigError
from hil.report.folder import DEFAULT_REPORT_DIR, refuse_foreign_files

_IN_TURNS = {"--builds": "--build-dir", "--commands": "--mcp-command"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        # These hand all their arguments on, --help included.
        if arguments[:1] == ["run"]:
            return _run(arguments[1:])
        if arguments[:1] == ["init"] and arguments[1:2] not in (["-h"], ["--help"]):
            return _init(arguments[1:])
        if arguments[:1] == ["sim"]:
            return _sim(arguments[1:])
        if arguments[:1] == ["compare"] and _IN_TURNS.keys() & arguments:
            return _compare_in_turns(arguments[1:])
        if arguments[1:] and arguments[0] in ("nightly", "replay") and arguments[1] not in ("-h", "--help"):
            command, path, *options = arguments
            if path.startswith("-"):
                raise ConfigError(f"The path comes first: mcp-hil {command} PATH [OPTIONS]")
            return (_nightly if command == "nightly" else _replay)(Path(path), options)
        parsed = _parser().parse_args(arguments)
        code: int = parsed.handler(parsed)
    except ConfigError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return 4
    except BenchError as error:
        print(f"Bench trouble: {error}", file=sys.stderr)
        return 10
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mcp-hil", description="Test MCP firmware on ESP32 boards.")
    parser.add_argument("--version", action="version", version=version("pytest-mcp-hil"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run the suites; takes pytest's options")
    commands.add_parser("sim", help="start the simulated device")

    init = commands.add_parser("init", help="write a first profile from what the device offers")
    init.add_argument(
        "profile", nargs="?", help="the new file (default: device.toml); `run`'s options follow it"
    )

    replay = commands.add_parser("replay", help="send a saved fuzz case again; exit 1 if it still fails")
    replay.add_argument(
        "case", type=Path, help="a saved case, or a folder of them; `run`'s options follow it"
    )
    replay.set_defaults(handler=lambda parsed: _replay(parsed.case, []))

    nightly = commands.add_parser("nightly", help="run at nightly effort, with a kept corpus and baseline")
    nightly.add_argument("history", type=Path, help="the folder that keeps them; `run`'s options follow it")
    nightly.set_defaults(handler=lambda parsed: _nightly(parsed.history, []))

    doctor = commands.add_parser(
        "doctor", help="check ESP-IDF, the boards and the route to them; resets them"
    )
    doctor.add_argument(
        "--mcp-bench", type=Path, metavar="FILE", help="check this inventory's boards, no others"
    )
    doctor.add_argument("--port", action="append", default=[], help="check this port, no others; repeatable")
    doctor.add_argument("--write", type=Path, metavar="FILE", help="list the boards found in a new inventory")
    doctor.set_defaults(handler=_doctor)

    accept = commands.add_parser("accept", help="record a run's failures and the API in a profile")
    accept.add_argument("results", type=Path, help="results.json, or the report folder")
    accept.add_argument("profile", type=Path, help="the TOML file to create or update")
    accept.add_argument("--warnings", action="store_true", help="accept warnings too")
    accept.set_defaults(handler=_accept)

    compare = commands.add_parser("compare", help="compare two runs' API and performance; exit 1 if worse")
    compare.add_argument("old", type=Path, help="the baseline's results.json, or its report folder")
    compare.add_argument("new", type=Path, help="the same of the run to judge")
    compare.add_argument(
        "--builds", action="store_true", help="OLD and NEW are builds, to flash and measure in turns"
    )
    compare.add_argument("--commands", action="store_true", help="the same for two values of --mcp-command")
    compare.set_defaults(handler=_compare)

    report = commands.add_parser("report", help="draw one run's report again, or trends over several")
    report.add_argument("runs", type=Path, nargs="+", help="results.json files, or folders that hold them")
    report.add_argument("-o", "--output", type=Path, default=Path(), help="the folder to write to")
    report.set_defaults(handler=_report)
    return parser


def _run(arguments: list[str]) -> int:
    _write_no_bytecode()
    from hil.plugin.packaged import run_packaged

    return run_packaged(arguments)


def _init(arguments: list[str]) -> int:
    _write_no_bytecode()
    from hil.cli.init import init

    return init(arguments)


def _write_no_bytecode() -> None:
    # The installed package is never written to. The variable is for xdist's workers.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


def _nightly(folder: Path, arguments: list[str]) -> int:
    from hil.cli.nightly import History

    parser = argparse.ArgumentParser(prog="mcp-hil nightly", add_help=False, allow_abbrev=False)
    parser.add_argument("--mcp-report", type=Path, default=Path(DEFAULT_REPORT_DIR))
    report = parser.parse_known_args(arguments)[0].mcp_report.expanduser()

    def written_at() -> int | None:
        return (report / "results.json").stat().st_mtime_ns if (report / "results.json").exists() else None

    history, before = History(folder.expanduser()), written_at()
    code = _run([*history.options(), f"--mcp-report={report}", *arguments])
    if written_at() not in (before, None):
        history.add(report)
    return code


def _replay(case: Path, arguments: list[str]) -> int:
    from hil.fuzz_runner.corpus import load_corpus

    saved = load_corpus(case.expanduser())
    if not saved:
        raise ConfigError(f"{case}: there is no saved case here. Check the path.")
    for flag, found_with in (
        ("--mcp-transport", {each.transport for each in saved.values()}),
        ("--mcp-revision", {each.revision for each in saved.values()}),
    ):
        if not any(argument.partition("=")[0] == flag for argument in arguments):
            arguments = [*arguments, *(f"{flag}={value}" for value in sorted(found_with))]
    return _run(["suites/protocol/fuzz", f"--mcp-fuzz-corpus={case}", "--mcp-fuzz-budget=0", *arguments])


def _sim(arguments: list[str]) -> int:
    from hil import sim

    return sim.main(arguments)


def _doctor(parsed: argparse.Namespace) -> int:
    from hil.cli.doctor import examine

    if parsed.mcp_bench and (parsed.port or parsed.write):
        raise ConfigError("--mcp-bench names the boards, so --port and --write do not go with it. Drop one.")
    return 0 if examine(parsed.mcp_bench, parsed.port, parsed.write, print) else 10


def _accept(parsed: argparse.Namespace) -> int:
    from hil.config.profile_editor import ProfileEditor
    from hil.report.api import api_of
    from hil.report.overview import number
    from hil.report.results import load_results
    from hil.verdict.accept import accept_failures
    from hil.verdict.api_record import record_api

    results = load_results(parsed.results)
    try:
        editor = ProfileEditor(parsed.profile)
        done = accept_failures(results, editor, warnings=parsed.warnings)
        recorded = record_api(api, editor) if (api := api_of(results)) else None
        editor.save()
    except OSError as error:
        raise ConfigError(f"{parsed.profile}: cannot write it ({error.strerror}). Name another.") from None
    counts = f"{number(done.added, 'known failure')} added, {done.changed} changed, {done.removed} removed"
    print(f"{parsed.profile}: {counts}.")
    if recorded is None:
        print("The API was not recorded, as that run left out its check: run with -m conformance.")
    else:
        print(f"{recorded[0]}, beside it, records the API. Commit both.")
        for change in recorded[1]:
            print(f"  {change.text}")
    for title in done.refused:
        print(f"Not accepted, as no entry could excuse this cause alone: {title}")
    print(f"Use it with --mcp-profile={parsed.profile}")
    return 0


def _compare(parsed: argparse.Namespace) -> int:
    from hil.cli.compare import compare_runs

    return compare_runs(parsed.old, parsed.new)


def _compare_in_turns(arguments: list[str]) -> int:
    _write_no_bytecode()
    from hil.cli.compare import compare_in_turns

    parser = argparse.ArgumentParser(prog="mcp-hil compare", allow_abbrev=False)
    either = parser.add_mutually_exclusive_group()
    for name in _IN_TURNS:
        either.add_argument(name, nargs=2, metavar=("OLD", "NEW"), help="`run`'s options follow them")
    parsed, options = parser.parse_known_args(arguments)
    name = "--builds" if parsed.builds else "--commands"
    return compare_in_turns(_IN_TURNS[name], parsed.builds or parsed.commands, options)


def _report(parsed: argparse.Namespace) -> int:
    from hil.report.page import write_reports
    from hil.report.trends import load_runs, write_trends
    from hil.verdict.causes import with_causes

    runs, folder = load_runs(parsed.runs), parsed.output
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if len(runs) > 1:
            write_trends(runs, page := folder / "trends.html")
        else:
            refuse_foreign_files(folder, "--output")
            write_reports(with_causes(runs[0]), folder)
            page = folder / "report.html"
    except OSError as error:
        raise ConfigError(f"--output: cannot write to {folder} ({error.strerror}). Name another.") from None
    print(f"Report: {page}")
    return 0
