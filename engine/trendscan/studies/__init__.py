"""The public analyses. Each checks its input, runs jobs, and labels the arrays."""
