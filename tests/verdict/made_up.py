"""Outcomes as a run would leave them."""

from hil.config.profile import load_profile
from hil.config.profile_editor import ProfileEditor
from hil.report.results import Outcome, Results, Tested
from hil.verdict.accept import accept_failures
from hil.verdict.causes import rank
from hil.verdict.known_failures import apply_known
from hil.verdict.marks import cite
from hil.verdict.renames import with_new_names
from hil.verdict.review import review

PANIC = "panic: Guru Meditation Error: Core  0 panic'ed (LoadProhibited). Exception was unhandled."
ROUTE = {"transport": "streamable-http", "revision": "2025-11-25"}


def check(requirement, case, *findings, broke=None, sent=None, **more):
    fields = {"status": "failed" if findings else "passed", "traffic": [("sent", sent)] if sent else []}
    outcome = Outcome(requirement=requirement, case=case, findings=findings, **ROUTE | fields | more)
    if findings:
        outcome.broke = broke or requirement
        cite(outcome, outcome.broke)
    return outcome


def rule(requirement, case, finding, subject=None, seen_in="first", **more):
    subjects = [subject] if subject else []
    return check(requirement, case, finding, rule=True, seen_in=seen_in, subjects=subjects, **more)


def fuzzed(requirement, label, text, **more):
    finding = text if requirement == "fuzz.invalid-refused" else f"{label}: {text}"
    return rule(requirement, label, finding, seen_in="generated_inputs", **more)


def crash(case, *frames, finding=PANIC, **more):
    return check("robustness.odd-input", case, finding, broke="robustness.no-crash", backtrace=frames, **more)


def run_of(*outcomes, profile=None, **tested):
    """Judged against the profile at this path, if there is one."""
    known = load_profile(str(profile)).known_failures if profile else ()
    device = Tested(kind="url", **tested)
    results = Results(tool_version="0", started="", devices=[device], profile=profile and str(profile))
    results.outcomes = [outcome.model_copy(deep=True) for outcome in outcomes]
    for outcome in results.outcomes:
        apply_known(outcome, with_new_names(known, device.renamed_tools, device.renamed_arguments))
    results.causes = rank(results, review(known, results.outcomes, results.devices))
    results.exit_code = int(bool(results.having("failed", "fixed")))
    return results


def accept(path, *outcomes, **more):
    editor = ProfileEditor(path)
    done = accept_failures(run_of(*outcomes, **more), editor, warnings=False)
    editor.save()
    return done


def wrong_id(subject):
    return rule("jsonrpc.response-id", "number id in a result", "A request's id came back changed.", subject)


def wrong_type(*tools, case="bad[type]"):
    return check("tools.validate-input", case, *(f"{tool} accepted n as a string." for tool in tools))


def statuses(profile, *outcomes, **more):
    return [cause.status for cause in run_of(*outcomes, profile=profile, **more).causes]
