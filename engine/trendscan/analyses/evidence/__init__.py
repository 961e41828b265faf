"""Evidence under proper priors."""
