"""One answer for a network of stations."""
