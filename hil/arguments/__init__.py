"""Generating tool arguments from JSON Schemas."""
