"""The parts of a regression, one file each."""
