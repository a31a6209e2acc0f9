"""Makes `python -m hil.sim` a fork of this process, since its imports take longer than most tests do."""

import gc
import logging
import os
import signal
import subprocess
import sys
import traceback

COMMAND = [sys.executable, "-m", "hil.sim"]


class _Popen(subprocess.Popen):
    def __init__(self, args, *more, **options):
        if isinstance(args, list | tuple) and list(args[:3]) == COMMAND:
            from hil.sim.faults import all_faults

            all_faults()  # imports all of the simulator
            # Called in the child once it has its pipes, and never returns, so nothing is executed.
            options["preexec_fn"] = lambda: _simulate([*map(str, args[3:])])
        super().__init__(args, *more, **options)


def install():
    subprocess.Popen = _Popen


def _simulate(arguments):
    code = 1
    try:
        gc.freeze()  # or the parent's garbage would close descriptors whose numbers are in use again
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Popen takes this for the exec, and returns
        sys.stdout, sys.stderr = (os.fdopen(number, "w", buffering=1) for number in (1, 2))
        logging.root.handlers.clear()
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        code = sys.modules["hil.sim"].main(arguments)
    except SystemExit as stop:
        code = stop.code
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)
