"""Observation models for `track`."""

from trendscan.grid.likelihoods import (
    AR1,
    Bernoulli,
    Binomial,
    Custom,
    Gaussian,
    GaussianErrors,
    Laplace,
    Poisson,
    StudentT,
)

__all__ = [
    "AR1",
    "Bernoulli",
    "Binomial",
    "Custom",
    "Gaussian",
    "GaussianErrors",
    "Laplace",
    "Poisson",
    "StudentT",
]
