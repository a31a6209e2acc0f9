"""Hardware-in-the-loop tests for MCP firmware on ESP32 boards.

`mcp-hil run` imports this before pytest starts, which pytest would warn of but for PYTEST_DONT_REWRITE.
"""
