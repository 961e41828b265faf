"""What comes next, if the models hold?"""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.options import RunOptions
from trendscan.spec import Domain, number
from trendscan.studies.compare import DEFAULT_MODELS, Comparison
from trendscan.studies.series import Batch, continued, sampling_step
from trendscan.studies.study import Study
from trendscan.studies.zipped import run_in_parts

MAX_STEPS = 100_000
YEAR = Domain("a number on y's time axis, which for dates is in years", np.isfinite)


def forecast(
    y: Any,
    until: float,
    models: Sequence[str] = DEFAULT_MODELS,
    rho: Any = None,
    scale: Any = DEFAULT_SCALE,
    *,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Predict values up to the time `until`, averaged over the models of `compare`.

    Each model continues its last segment, and the last residual fades as rho**steps. No model
    expects a new change point. The other arguments are those of `compare`.

    Returns:
        `forecast` (the mean), `forecast_lower` and `forecast_upper` over `time`, with `compare`'s
        outputs.

    Example:
        >>> import trendscan as ts
        >>> forecast(ts.load("nile"), until=1973).time.values
        array([1971, 1972, 1973])
    """
    settings = {"models": models, "rho": rho, "scale": scale, "level": level}
    batch = Batch(y, frequency)
    study = Study("forecast", {**settings, "until": until, "frequency": frequency}, options, batch)
    last, step = batch.time[-1], sampling_step(batch.time)
    steps = np.floor((number("until", until, YEAR) - last) / step + 1e-6)
    if not 1 <= steps <= MAX_STEPS:
        raise InputError(
            f"until is {until:g}, and y ends at {last:g}; give a time from {last + step:g} "
            f"to {last + MAX_STEPS * step:g}."
        )
    times = continued(batch.time[-1:], int(steps) + 1, step)[1:]

    def forecasting(**given: Any) -> Comparison:
        comparison = Comparison(batch.time, study.runtime, **given)
        comparison.curves, comparison.at = ("forecast",), times
        return comparison

    return run_in_parts(study, forecasting, settings)
