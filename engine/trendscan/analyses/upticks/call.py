"""Is a rise more likely than a fall?"""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.upticks.analysis import UNIFORM, UpticksAnalysis
from trendscan.grid.priors import Prior
from trendscan.runtime.options import RunOptions
from trendscan.study.variables import attrs_of
from trendscan.study.zipped import opened, run_in_parts


def upticks(
    y: Any,
    prior: Prior | dict[str, Prior] = UNIFORM,
    grid: Any = None,
    ties: str = "drop",
    threshold: Any = 0.95,
    direction: str = "either",
    extras: str | Sequence[str] = (),
    *,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The posterior of p, the chance that a value exceeds the one before it.

    posterior(p) is proportional to prior(p) p**ups (1 - p)**(n - ups). The model takes rises to
    be independent. Around a level or a trend they alternate, so it is slow to convince: use
    `compare` for a verdict.

    Args:
        y: One series or a batch.
        prior: A prior on p, whose arguments may be lists, or a dict of priors.
        grid: A number of cells from 0 to 1, or the points themselves. By default 101 cells for
            a series of up to 500 changes, doubling each time the changes quadruple.
        ties: "drop" skips an unchanged value; "down" counts it as a fall.
        threshold: The probability that a detection must pass. A list is a sweep.
        direction: What counts as a detection: "up", "down" or "either".
        extras: Any of "posterior", "interval", "history" and "first_detection".
        level: The probability inside the interval.
        frequency: "annual" averages finer dates into years; "native" keeps them.
        **options: See `RunOptions`.

    Returns:
        `n`, `ups`, `proportion`, `standard_error`, `cells` and `status` for each series, and
        `prob_above`, `prob_below` (both strict), `posterior_mean`, `posterior_sd` and
        `log_evidence` for each series and prior. "posterior" adds `p_posterior` and `p_prior`.

    Example:
        >>> result = upticks([1, 2, 3, 2, 4])
        >>> int(result.ups), int(result.n), round(float(result.posterior_mean), 3)
        (3, 4, 0.667)
    """
    settings = {"prior": prior, "grid": grid, "ties": ties, "threshold": threshold}
    settings |= {"direction": direction, "extras": extras, "level": level, "frequency": frequency}
    study, settings = opened("upticks", UpticksAnalysis, y, settings, options)
    result = run_in_parts(study, UpticksAnalysis, settings)
    if "p_posterior" in result and study.batch:
        analysis = UpticksAnalysis(study.batch.times, study.runtime, prior, grid)
        priors, masses = analysis.model.priors.axis, analysis.model.log_prior(analysis.finest)
        result["p_prior"] = (*priors.dims, "p_grid"), np.exp(masses).reshape(*priors.shape, -1)
        result["p_prior"].attrs = attrs_of("p_prior", result.attrs)
    return result
