"""Inference on a grid: priors, likelihoods, transitions, the scan and its summaries."""
