"""How fast, under a prior in the data's own units?"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.slope.analysis import EXTRAS, Slope
from trendscan.grid.cells import cells_around
from trendscan.grid.priors import Prior
from trendscan.runtime.options import RunOptions
from trendscan.spec import choices
from trendscan.study.parts import Noises
from trendscan.study.zipped import opened, run_in_parts

DISPLAY_CELLS = 401


def slope(
    y: Any,
    prior: Prior | dict[str, Prior] | None = None,
    grid: Any = None,
    rho: Any = None,
    extras: str | Sequence[str] = (),
    *,
    noise: Noises = None,
    outliers: str = "aside",
    epsilon: float = 0.1,
    covariates: Any = None,
    lag: Any = 0,
    errors: Any = None,
    ensemble: str | bool | None = None,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The posterior of the linear rate, and its Bayes factor against no trend.

    The likelihood of a rate b is the constant model's marginal likelihood of y - b t, with the
    level, variance and noise integrated out as in `compare`. All the priors share it.

    Args:
        y: One series or a batch.
        prior: A prior on the rate in y's units per year, whose arguments may be lists; or a dict
            of priors. By default, Cauchy(0, 0.35 sd(y) / sd(time)) for each series.
        grid: Increasing rates, to which the prior is then confined. By default each series has
            4,096 uneven cells that resolve both its likelihood and the priors.
        rho: As in `compare`.
        extras: "interval"; "posterior" (on `grid`, or on 401 even cells that cover it); and
            "bounds", which are limits on the answer over whole classes of priors.
        noise: As in `compare`.
        outliers: As in `compare`, and so are `covariates`, `lag`, `errors` and `ensemble`.
        epsilon: For "bounds", the share of each prior that may be anything at all.
        level: The probability inside the interval.
        frequency: As in `compare`.
        **options: See `RunOptions`.

    Returns:
        `log_bayes_factor`, `prob_above` and `prob_below` 0, `posterior_mean`, `posterior_sd`
        and `status`.

    Example:
        >>> import trendscan as ts
        >>> result = slope(ts.load("nile"), prior=ts.priors.Normal(0, [1, 5]))
        >>> result.posterior_mean.values.round(1)
        array([-1.3, -2.7])
    """
    settings = {"prior": prior, "grid": grid, "rho": rho, "extras": extras, "level": level}
    settings |= {"noise": noise, "outliers": outliers, "epsilon": epsilon, "frequency": frequency}
    settings |= {"covariates": covariates, "lag": lag, "errors": errors, "ensemble": ensemble}
    study, settings = opened("slope", Slope, y, settings, options)
    analysis = partial(Slope)
    if "posterior" in choices("extras", extras, EXTRAS) and grid is None:
        ends = run_in_parts(study, analysis, settings | {"extras": "interval", "level": 1 - 1e-4})
        low, high = float(ends.interval_lower.min()), float(ends.interval_upper.max())
        margin = 0.05 * max(high - low, 1e-6 * abs(high))
        low, high = (low - margin, high + margin) if margin > 0 else (-1, 1)
        analysis = partial(analysis, display=cells_around(np.linspace(low, high, DISPLAY_CELLS)))
    return run_in_parts(study, analysis, settings)
