"""Firmware that began as Espressif's example is held to the ranges that it declares."""

from types import SimpleNamespace

import pytest

from suites.protocol.server import test_reference as reference


@pytest.mark.parametrize(
    ("high", "valid", "beyond"), [(10, [0, 10, 5], [-1, 101, 300]), (255, [0, 255, 127], [-1, 300])]
)
def test_the_declared_range_decides(high, valid, beyond):
    schema = {"properties": {"volume": {"type": "integer", "minimum": 0, "maximum": high}}}
    mcp = SimpleNamespace(tools=lambda: [{"name": reference.SETTINGS["volume"].tool, "inputSchema": schema}])
    setting = reference._declared(mcp, "volume")
    assert (setting.valid, setting.out_of_range) == (valid, beyond)
