"""Child processes of the bench."""

import contextlib
import os
import signal
import subprocess
import sys


def end_process(process: subprocess.Popen[bytes]) -> None:
    """End a child that was started in a session of its own, and whatever it started."""
    if sys.platform == "win32":
        process.kill()
    elif process.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
