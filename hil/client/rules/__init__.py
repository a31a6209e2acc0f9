"""The rules that are applied to every message from the device."""
