"""Which faults the matrices hold, and the runs that show them."""

import hashlib

from hil.sim.faults import all_faults
from hil.sim.personalities import PERSONALITIES
from hil.wire.requirements import catalogue
from hil.wire.revisions import LAST_HANDSHAKE, STATELESS
from tests.support.sampling import EVERYTHING
from tests.support.suite_index import files_by_requirement

# Those need a baseline, a profile or a seed, and have tests of their own in tests/perf and tests/fuzz.
FAULTS = [fault for fault in all_faults() if not fault.breaks[0].startswith(("perf.", "fuzz.", "api."))]
SERVER_FAULTS = [f for f in FAULTS if not (f.seen_by or f.breaks)[0].startswith(("client.", "service."))]
_OF_SERVERS = {fault.name for fault in SERVER_FAULTS}
# With 300 ms for each reply, a run takes minutes.
AFFORDABLE = [name for name in PERSONALITIES if EVERYTHING or name != "slow"]
BY_NAME = {fault.name: fault for fault in FAULTS}


def revision_for(fault):
    if fault.revision or fault.name not in _OF_SERVERS:
        return fault.revision or "newest"
    return LAST_HANDSHAKE if LAST_HANDSHAKE in catalogue()[fault.breaks[0]].revisions else STATELESS


def setting_of(fault):
    """Faults with the same setting can be in one run."""
    return fault.variant, revision_for(fault), fault.transport


def checks_for(*faults):
    """The arguments that select the checks which show these faults."""
    named = dict.fromkeys(name for fault in faults for name in (*fault.breaks, *fault.seen_by))
    checked = [name for name in named if name in files_by_requirement()]
    assert checked, "No check is tied to what it breaks: name one that provokes it in seen_by."
    files = dict.fromkeys(path for name in checked for path in files_by_requirement()[name])
    effort = "quick" if "service.sequences" in checked else "nightly"  # at night, it shrinks for two minutes
    return [*files, "-k", " or ".join(checked), f"--mcp-effort={effort}"]


def device_with(*faults, revision=None):
    variant, usual_revision, transport = setting_of(faults[0])
    arguments = [f"--mcp-sim-fault={fault.name}" for fault in faults]
    timeout = max(fault.timeout or 2 for fault in faults)
    arguments += [f"--mcp-timeout={timeout}", f"--mcp-revision={revision or usual_revision}"]
    arguments += [f"--mcp-firmware=mcp_server:{variant}"] if variant else []
    return arguments + ([f"--mcp-transport={transport}"] if transport else [])


def whole_suite_with(*faults):
    """The quick conformance suite, on the one firmware, revision and transport that the faults are for."""
    variant, _, transport = setting_of(faults[0])
    arguments = ["suites/protocol/server", "suites/transports", *device_with(*faults)]
    named = [name for fault in faults for name in (*fault.breaks, *fault.seen_by)]
    folders = {path.parent.name for name in named for path in files_by_requirement().get(name, ())}
    if not transport and "transports" not in folders:  # some there need two
        arguments.append(f"--mcp-transport={(transport := 'streamable-http')}")
    if not variant and transport not in (None, "sse") and "auth" not in folders:
        arguments.append("--mcp-firmware=mcp_server")  # or a second one is started for the checks of tokens
    return arguments


def seeded_rank(*names):
    """An order that looks random, and that a new fault changes only where it takes a place itself."""
    return hashlib.sha256(" ".join(names).encode()).digest()
