"""The seasonal cycle, fitted together with a line, only as far as the dates determine it."""

import numpy as np

HARMONICS = 6  # span every monthly mean
VALUES_PER_HARMONIC = 12  # unless the same dates recur each year
SHORTEST_SPAN = 1.9  # years, below which a cycle cannot be told from a trend
SMOOTHED = 5  # values in the running median that scatter is measured from


def without_cycle(time: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Rows [series, time] less their cycle, about the mean of the dates that were sampled.

    Fitting a cycle takes up some of the noise, and makes the slope less certain. The scatter that
    remains is widened to match, so that an analysis of the result is as sure as the joint fit.
    """
    from scipy.ndimage import median_filter

    count, centred = len(time), time - time.mean()
    recurring = count >= max(2 * len(np.unique((time % 1).round(6))), VALUES_PER_HARMONIC)
    most = HARMONICS if recurring else min(HARMONICS, count // VALUES_PER_HARMONIC)
    numbers = np.arange(1, most + 1)
    if not len(numbers):
        return values
    angles = 2 * np.pi * np.outer(time % 1, numbers)
    waves = np.c_[np.cos(angles), np.sin(angles)]
    # Dates in one season, or in a few months, tell only some combinations of the waves apart.
    basis, sizes, _ = np.linalg.svd(waves - waves.mean(0), full_matrices=False)
    basis = basis[:, sizes > 1e-3 * np.sqrt(count)]
    line = centred / np.linalg.norm(centred)
    own = line - basis @ (line @ basis)
    deviations = values - values[:, :1]
    deviations -= deviations.mean(1, keepdims=True)
    trend = np.outer(deviations @ own / (own @ own), line)
    cycle = (deviations - trend) @ basis @ basis.T

    residuals = deviations - trend - cycle
    scatter = residuals - median_filter(residuals, (1, SMOOTHED), mode="mirror")
    scatter -= scatter.mean(1, keepdims=True) + np.outer(scatter @ line, line)
    widening = np.sqrt((count - 2) / (count - 2 - basis.shape[1]) / (own @ own)) - 1
    return values - cycle + widening * scatter / (1 - 1 / SMOOTHED)
