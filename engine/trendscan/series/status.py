"""Why a series has no answer, or one that needs care."""

from enum import IntEnum

import numpy as np


class Status(IntEnum):
    OK = 0
    EXACT_FIT = 1
    IMPOSSIBLE = 2
    EMPTY = 3
    TOO_SHORT = 4
    CONSTANT = 5
    NOISE_UNDEFINED = 6
    COLLINEAR = 7
    TOO_MANY_CHANGES = 8
    LEFT_OUT = 9
    NO_VARIANCE = 10
    TOO_LARGE = 11


STATUS_TEXT = np.array(
    [
        "ok",
        "exact fit",
        "impossible under a prior",
        "empty",
        "too short",
        "constant",
        "noise undefined",
        "covariates collinear",
        "too many changes",
        "no weight or property",
        "no valid variance",
        "too large",
    ]
)
LARGEST = 1e300  # beyond which a sum of the values could overflow
UNDEFINED_NOISE = (
    "noise gives no valid correlations at y's times; give another noise, or evenly spaced times."
)
COLLINEAR = (
    "at y's times a covariate is constant, a straight line or a sum of the others, so its effect "
    "cannot be told from theirs or from a trend; leave it out."
)


def screen(values: np.ndarray, shortest: int, must_vary: bool) -> np.ndarray:
    """The status of each row before any analysis."""
    count = values.shape[1] - np.count_nonzero(np.isnan(values), 1)
    status = np.zeros(len(values), np.int8)
    if must_vary:
        first, last = values[:, 0], values[:, -1]
        doubtful = np.flatnonzero(~((first < last) | (first > last)))
        low, high = (end.reduce(values[doubtful], 1) for end in (np.fmin, np.fmax))
        status[doubtful[low == high]] = Status.CONSTANT
    # Three equal values are better described as constant than as too few.
    status[(count < shortest) & ((status == 0) | (count < 3))] = Status.TOO_SHORT
    status[count < min(shortest, 1)] = Status.EMPTY
    if (
        max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0))
        > LARGEST
    ):
        status[(np.abs(values) > LARGEST).any(1)] = Status.TOO_LARGE
    return status


def fit_status(exact: np.ndarray, log_likelihoods: np.ndarray) -> np.ndarray:
    """The status of each row after a regression."""
    undefined = np.isnan(log_likelihoods).any(1)
    return np.where(undefined, Status.NOISE_UNDEFINED, exact.any(1) * Status.EXACT_FIT)


def refusal(status: int, shortest: int) -> str | None:
    """The error for a series that is analysed alone."""
    reasons: dict[int, str] = {
        Status.EMPTY: "y is empty: every value is missing; give a series with values.",
        Status.TOO_SHORT: f"y is too short; this analysis needs {shortest} usable values or more.",
        Status.CONSTANT: "y is constant: every value is the same; give a series that varies.",
        Status.NOISE_UNDEFINED: UNDEFINED_NOISE,
        Status.COLLINEAR: COLLINEAR,
        Status.TOO_LARGE: f"y has a value beyond {LARGEST:g}; rescale it, or mark it NaN.",
    }
    return reasons.get(status)
