import signal

import pytest

from hil.text import SECRETS

# A shell starts background jobs with Ctrl-C ignored, and the runs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_secrets_of_earlier_tests():
    SECRETS.clear()
