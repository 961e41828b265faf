"""Studies over simulated and resampled series."""
