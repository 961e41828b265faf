"""The posterior of a linear rate."""
