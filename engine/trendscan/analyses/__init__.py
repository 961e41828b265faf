"""One public call each."""
