"""Is there a trend, when did it change, and how fast is it now?"""

from collections.abc import Sequence
from typing import Any, Unpack

import xarray as xr

from trendscan.analyses.compare.comparison import Comparison
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.options import RunOptions
from trendscan.study.parts import DEFAULT_MODELS, Models, Noises
from trendscan.study.zipped import opened, run_in_parts


def compare(
    y: Any,
    models: Models = DEFAULT_MODELS,
    rho: Any = None,
    scale: Any = DEFAULT_SCALE,
    extras: str | Sequence[str] = (),
    *,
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
    """Compare trend models in noise with memory (after Dose and Menzel 2004).

    The level has a flat prior, the variance 1/variance, and the other coefficients the
    Zellner-Siow prior. By default change points are equally likely, and so are the models. The
    answer does not depend on the units or origin of the values or of time.

    Args:
        y: One series or a batch.
        models: Any of "constant", "linear", "hinge", "step" and "smooth"; for up to 1,000 values,
            "hinge2" and "step2", which have two change points; or a `TrendModel` of your own.
            A dict gives each its prior odds, and a list of those is a sweep.
        rho: Stands for `noise=AR1(rho)`.
        scale: The prior's scale for effects, in noise sd per sd of the column. A list is a sweep.
        extras: Any of "trend" (the whole record's linear rate), "change_point", "change_size" (a
            hinge's two rates and a step's size), "rho", and the model-averaged "fit" and "rate".
        noise: From `ts.noise`; by default `ARMA()`. Its lists are sweeps; a dict compares noises.
            An argument that is a prior from `ts.priors` is integrated over.
        min_segment: The fewest values between changes. By default a tenth of the record, and at
            least 5 where there is room. A list is a sweep.
        outliers: "aside" leaves out up to three gross outliers, and "keep" none.
        change_prior: A prior on the time of any change, or a dict of them. Its lists are sweeps.
        covariates: Series whose effects are fitted with every model: a DataArray, a pandas object,
            a dict or an array, as [time] or [time, covariate]. They are matched to y by time.
        lag: How many of its own steps later a covariate acts, or a dict of these by name. A list
            is a sweep.
        errors: Standard errors that add to the noise: a number, or one for each time or value.
        ensemble: The dimension whose members are versions of one record, and get one answer; or
            False. By default it is any that is called, or whose members are called, realizations.
        level: The probability inside intervals and bands.
        frequency: "annual" averages regular, finer dates into years or seasons; "native" keeps
            them, less their seasonal cycle.
        **options: See `RunOptions`.

    Returns:
        `log_bayes_factor` (against the constant model) and `probability` over `model`; `status`;
        and the number of values `set_aside`, with each `set_aside_time` and `set_aside_value`.
        With covariates: each `coefficient` beside a line, with its interval; the `adjusted` values
        of one series; and the `lag_probability` over any sweep of lags.

    Example:
        >>> import trendscan as ts
        >>> result = compare(ts.load("nile"), extras="change_point").sel(model="step")
        >>> round(float(result.log_bayes_factor), 1), int(result.change_point)
        (5.8, 1899)
    """
    settings = {"models": models, "noise": noise, "rho": rho, "scale": scale, "extras": extras}
    settings |= {
        "min_segment": min_segment,
        "outliers": outliers,
        "change_prior": change_prior,
        "level": level,
        "frequency": frequency,
    }
    settings |= {"covariates": covariates, "lag": lag, "errors": errors, "ensemble": ensemble}
    study, settings = opened("compare", Comparison, y, settings, options)
    return run_in_parts(study, Comparison, settings)
