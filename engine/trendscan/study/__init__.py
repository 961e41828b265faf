"""What every public call shares: its settings, its pass over the series, and its result."""
