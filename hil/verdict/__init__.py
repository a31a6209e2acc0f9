"""Turning what tests saw into results."""
