import pytest

from hil.report.student import critical_value


@pytest.mark.parametrize(
    ("freedom", "tail", "tabulated"),
    [(2, 0.025, 4.303), (2, 0.0005, 31.599), (5, 0.005, 4.032), (10, 0.025, 2.228), (120, 0.0005, 3.373)],
)
def test_critical_values_match_the_table(freedom, tail, tabulated):
    assert critical_value(freedom, tail) == pytest.approx(tabulated, abs=0.0005)
