"""Turns input into records on a time axis."""
