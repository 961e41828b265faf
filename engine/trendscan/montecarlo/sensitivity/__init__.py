"""Sweeps of priors over replicates."""
