"""Detection power, by simulation."""
