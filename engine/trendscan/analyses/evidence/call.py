"""The evidence for one model under proper priors, over whole grids of hyperparameters."""

from collections.abc import Sequence
from typing import Any, Unpack

import xarray as xr

from trendscan.analyses.evidence.analysis import Evidence
from trendscan.runtime.options import RunOptions
from trendscan.study.zipped import opened, run_in_parts


def evidence(
    y: Any,
    model: str = "constant",
    prior: Any = None,
    rho: Any = 0.0,
    extras: str | Sequence[str] = (),
    *,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """ln Z, the log probability density of the data under one model and each prior.

    Args:
        y: One series or a batch.
        model: "constant", "linear", "hinge" or "step". Change points are equally likely.
        prior: A `Box` (constant model in white noise only) or a `Conjugate`, whose arguments may
            be lists; or a dict of them. By default `Box()` where it applies, else `Conjugate()`.
        rho: The noise's known correlation across the median gap. A list is a sweep.
        extras: "moments" adds each parameter's posterior `<name>_mean` and `<name>_variance`.
        frequency: As in `compare`.
        **options: See `RunOptions`.

    Returns:
        `log_evidence` and `status`.

    Example:
        >>> import trendscan as ts
        >>> result = evidence([25.1, 25.9, 24.8, 25.6], prior=ts.priors.Box(25, [1, 3], 2, 1))
        >>> result.log_evidence.values.round(2)
        array([-4.07, -5.13])
    """
    settings = {"model": model, "prior": prior, "rho": rho, "extras": extras}
    study, settings = opened("evidence", Evidence, y, settings | {"frequency": frequency}, options)
    return run_in_parts(study, Evidence, settings)
