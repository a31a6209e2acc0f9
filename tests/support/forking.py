"""Starts the simulator, and xdist's workers, as forks of this process, which saves their imports."""

import functools
import gc
import logging
import os
import signal
import subprocess
import sys
import traceback

from execnet.gateway_io import popen_bootstrapline


class _Popen(subprocess.Popen):
    forks_workers = False

    def __init__(self, args, *more, **options):
        words = [*map(str, args)] if isinstance(args, list | tuple) else []
        main = None
        if words[:3] == [sys.executable, "-m", "hil.sim"]:
            from hil.sim.faults import all_faults

            all_faults()  # imports all of the simulator
            main = functools.partial(sys.modules["hil.sim"].main, words[3:])
        elif self.forks_workers and words[-1:] == [popen_bootstrapline]:
            main = _worker
        if main:
            # Called in the child once it has its pipes, and never returns, so nothing is executed.
            options["preexec_fn"] = lambda: _become(main)
        super().__init__(args, *more, **options)


def install(*, workers=False):
    """`workers` is for a process that has imported no test file."""
    subprocess.Popen, _Popen.forks_workers = _Popen, workers


def _worker():
    sys.meta_path[:] = [finder for finder in sys.meta_path if not hasattr(finder, "mark_rewrite")]
    exec(popen_bootstrapline, {"__name__": "__main__"})
    return 0


def _become(main):
    code = 1
    try:
        gc.freeze()  # or the parent's garbage would close descriptors whose numbers are in use again
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Popen takes this for the exec, and returns
        sys.stdin, sys.stdout, sys.stderr = (
            os.fdopen(number, mode, buffering=1, closefd=False) for number, mode in enumerate("rww")
        )
        logging.root.handlers.clear()
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        code = main()
    except SystemExit as stop:
        code = stop.code
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)
