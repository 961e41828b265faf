"""What comes next, if the models hold?"""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.compare.comparison import Comparison
from trendscan.errors import InputError
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import Domain, number
from trendscan.study.adjustments import Adjustments
from trendscan.study.parts import DEFAULT_MODELS, Models, Noises
from trendscan.study.zipped import opened, run_in_parts

MAX_STEPS = 100_000
YEAR = Domain("a number on y's time axis, which for dates is in years", np.isfinite)


def forecast(
    y: Any,
    until: float,
    models: Models = DEFAULT_MODELS,
    rho: Any = None,
    scale: Any = DEFAULT_SCALE,
    *,
    threshold: Any = None,
    noise: Noises = None,
    min_segment: Any = None,
    outliers: str = "aside",
    change_prior: Any = None,
    covariates: Any = None,
    lag: Any = 0,
    errors: Any = None,
    ensemble: str | bool | None = None,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Predict values up to the time `until`, averaged over the models of `compare`.

    Each model continues its last segment, and the noise is predicted from the residuals. No model
    expects a new change point. Covariates take their values at the later times where they have
    any, and otherwise their mean, from the time `attrs["covariates_held_from"]`. Forecasts leave
    out stated errors. The other arguments are those of `compare`.

    Returns:
        `forecast` (the mean), `forecast_lower` and `forecast_upper` over `time`, with `compare`'s
        outputs. With a `threshold` or a list of them, in y's units: the `crossing_probability`
        that the curve itself has passed it by each time, going away from y's mean
        (`crossing_upwards` or not); and the median `crossing_time` with its interval. Each is NaN
        if it is later than `until`, and y's last time if it has come already.

    Example:
        >>> import trendscan as ts
        >>> forecast(ts.load("nile"), until=1973).time.values
        array([1971, 1972, 1973])
    """
    settings = {"until": until, "models": models, "noise": noise, "rho": rho, "scale": scale}
    settings |= {"threshold": threshold, "min_segment": min_segment, "outliers": outliers}
    settings |= {"change_prior": change_prior, "level": level, "frequency": frequency}
    settings |= {"covariates": covariates, "lag": lag, "errors": errors, "ensemble": ensemble}
    study, settings = opened("forecast", Comparison, y, settings, options)
    assert study.adjustments is not None
    result = run_in_parts(study, partial(_forecasting, study.adjustments), settings)
    if given := study.adjustments.covariates:
        unknown = np.isnan(given.at(result.time.values)).any((0, 2))
        if unknown.any():
            result.attrs["covariates_held_from"] = result.time.values[unknown][0].item()
    return result


def _forecasting(
    adjustments: Adjustments, times: TimeAxis, runtime: Runtime, until: float, **settings: Any
) -> Comparison:
    last, step = times.values[-1], times.step
    steps = np.floor((number("until", until, YEAR) - last) / step + 1e-6)
    if not 1 <= steps <= MAX_STEPS:
        raise InputError(
            f"until is {until:g}, and y ends at {last:g}; give a time from {last + step:g} "
            f"to {last + MAX_STEPS * step:g}."
        )
    later = times.continued(len(times) + int(steps))[len(times) :]
    covariates = adjustments.later(times, later)
    return Comparison(times, runtime, at=later, later_covariates=covariates, **settings)
