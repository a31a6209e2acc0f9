"""What the process that runs are forked from does once."""

import gc
import importlib
import pkgutil
import sys
from dataclasses import replace

from _pytest.config import default_plugins

import hil
import suites
from hil import transports
from hil.data import ROOT
from hil.device import late_crashes
from hil.report.page import load_template
from hil.wire.requirements import catalogue
from hil.wire.revisions import REVISIONS
from hil.wire.schemas import result_problems
from suites.perf.support import workload
from tests.support import forking
from tests.support.sampling import EVERYTHING

sys.dont_write_bytecode = False  # or each run would rewrite the assertions of its test files again
for name in (
    "pytest",
    "pytest_embedded.plugin",
    "xdist.plugin",
    "xdist.looponfail",
    "pdb",
    "cryptography.hazmat.backends.openssl",
    "encodings.idna",
    *(f"_pytest.{plugin}" for plugin in default_plugins),
    "tests.support.runs",
):
    importlib.import_module(name)
for package in (hil, suites):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        # pytest imports test files itself, to rewrite their assertions.
        if not module.name.rpartition(".")[2].startswith(("test_", "conftest", "__main__")):
            importlib.import_module(module.name)
late_crashes.USUAL_WATCHDOG_S = 1.0  # each run on a mock board waits for it
if not EVERYTHING:  # as many calls as a device that answers in 5 ms gets
    workload.QUICK = replace(workload.QUICK, slice_calls=20)
transports._installed.cache_clear()  # a run may bring transports of its own
catalogue()
for revision in REVISIONS:
    result_problems(revision, "ping", {})
templates = ROOT / "hil/report/templates"
for template in templates.rglob("*.*"):
    load_template(template.relative_to(templates).as_posix())
forking.install(workers=True)
gc.freeze()
