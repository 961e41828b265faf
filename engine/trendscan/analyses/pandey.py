"""Pandey's published form of the constant model's evidence."""

from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.marginal.box import sample_of
from trendscan.runtime.job import Arrays
from trendscan.series.batch import Batch
from trendscan.spec import NON_NEGATIVE, POSITIVE, number, sweepable, whole
from trendscan.study.plan import Plan
from trendscan.study.study import Study
from trendscan.sweeps import Axis, Sweep


def pandey_published_log_evidence(
    y: Any = None, *, gamma: Any, alpha: Any, lam: Any, n: Any = None, rss: Any = None
) -> xr.DataArray:
    """Equations 15 to 18 of Pandey (2013), as published, for checking the paper's numbers.

        Z = (2 pi)**(-(n - 1) / 2) / (4 gamma sqrt(n)) * Gamma(s) / (rss / 2 + lam)**s

    with s = alpha + n / 2. Its prior is not normalised and its level is not held inside the box,
    so its values cannot be compared across alpha, lam or gamma: sweep `evidence` with a `Box`.

    Args:
        y: One series or a batch; or give its length `n` and residual sum of squares `rss`.
        gamma: Half the level's range.
        alpha: The variance prior's shape.
        lam: The variance prior's scale.

    Example:
        >>> z = pandey_published_log_evidence(n=10, rss=5.38975, gamma=3, alpha=1, lam=0.1)
        >>> round(float(z), 1)
        -13.3
    """
    from scipy.special import gammaln

    given = {"gamma": gamma, "alpha": alpha, "lam": lam}
    sweep = Sweep.of({k: sweepable(k, v, POSITIVE) for k, v in given.items()}, "prior_")
    gamma, alpha, lam = sweep.values.values()

    def published(n: Any, rss: Any) -> Arrays:
        shape = alpha + n / 2
        scale = (n - 1) / 2 * np.log(2 * np.pi) + np.log(4 * gamma * np.sqrt(n))
        return {"log_evidence": gammaln(shape) - shape * np.log(rss / 2 + lam) - scale}

    def from_rows(values: np.ndarray) -> Arrays:
        sample = sample_of(values)
        return published(sample.count[:, None], sample.rss[:, None])

    outputs: dict[str, tuple[Axis, ...]] = {"log_evidence": (sweep.axis,)}
    if (y is None) == (n is None and rss is None) or (n is None) != (rss is None):
        raise InputError("give either y, or both n and rss.")
    study = Study("pandey_published", given, {}, None if y is None else Batch(y))
    if y is not None:
        return study.run(Plan(outputs, from_rows, 2, must_vary=False)).log_evidence
    found = published(whole("n", n, 1, 2**53), number("rss", rss, NON_NEGATIVE))
    return study.label(outputs, found).log_evidence
