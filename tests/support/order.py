"""The order of the tests: long ones first, so that with -n no worker is left alone at the end."""

# Parts of the ids of tests that take over 20 s, or may for some sample. The longest come first.
LONG = (
    "test_server_everything",
    "test_personality_is_green",
    "test_planted_faults.py",
    "test_from_a_wheel",
    "test_fault_fails_only_what_it_declares",
    "test_masking.py",
    "test_each_fault_is_caught.py",
    "tests/racks/",
    "test_doc_commands.py",
    "test_official_",
    "test_perf_suite.py",
    "test_health.py",
    "test_blame.py",
    "tests/fuzz/",
)


def rank(item):
    long = next((index for index, part in enumerate(LONG) if part in item.nodeid), len(LONG))
    return long, item.get_closest_marker("slow") is None
