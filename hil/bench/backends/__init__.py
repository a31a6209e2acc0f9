"""The ways to start, reset and hear a device."""
