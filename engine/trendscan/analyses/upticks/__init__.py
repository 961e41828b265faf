"""The chance of a rise."""
