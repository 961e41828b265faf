"""Detectors' statistics for every record length at once, and the Monte Carlo kernels."""
