"""One answer from an ensemble whose members are versions of one record.

A member's errors last for decades, so they cannot be added to the noise time by time. Instead each
member is analysed, and their posteriors are given equal weight, as in multiple imputation (Rubin
1987). What is no posterior, such as a check of fit, is that of the ensemble's mean.
"""

import re
from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.series.batch import Batch
from trendscan.spec import choice
from trendscan.sweeps import Axis

REALIZATION = re.compile(r"reali[sz]ation[\W_]*\d*", re.IGNORECASE)
TIMES = ("change_point", "second_change_point", "crossing_time")
AVERAGED = ("_posterior", "prob_above", "prob_below", "posterior_mean", "_probability")
CENTRES = {"interval": "posterior_mean", "rho": "rho_mean"}


def ensemble_dim(batch: Batch, ensemble: Any) -> str | bool:
    """The members' dimension, or False.

    By default it, or each member, is called a realization, and the members share their weather.
    """
    dims = batch.axis.dims
    if ensemble is None:
        named = (dim for dim in dims if _is_of_realizations(dim, batch.axis))
        return next((dim for dim in named if _move_together(batch, dim)), False)
    if ensemble is False:
        return False
    if not dims or (ensemble is True and len(dims) > 1):
        raise InputError(
            f"ensemble is {ensemble!r}, and y has the dimensions {dims} besides time; give the "
            "members as a batch, and name their dimension."
        )
    return dims[0] if ensemble is True else choice("ensemble", ensemble, dims)


def _is_of_realizations(dim: str, axis: Axis) -> bool:
    labels = xr.as_variable(axis.coords[dim]).values if dim in axis.coords else [dim]
    named = REALIZATION.fullmatch(dim) or all(REALIZATION.fullmatch(str(k)) for k in labels)
    return bool(named) and axis.shape[axis.dims.index(dim)] > 1


def _move_together(batch: Batch, dim: str) -> bool:
    """Whether their changes from time to time correlate by over a half. A model's runs do not."""
    position = batch.axis.dims.index(dim)
    changes = np.moveaxis(np.diff(batch.values()).reshape(*batch.axis.shape, -1), position, 0)
    first, second = np.nan_to_num([changes[1:] + 0 * changes[:-1], changes[:-1] + 0 * changes[1:]])
    return bool(4 * np.vdot(first, second) >= np.vdot(first, first) + np.vdot(second, second))


def mean_of_members(batch: Batch, dim: str) -> Batch:
    """At the times that every member has, since a changing membership would make steps."""
    axis, position = batch.axis, batch.axis.dims.index(dim)
    values = batch.values().reshape(*axis.shape, -1)
    present = ~np.isnan(values).all(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        mean = np.where(present, values, 0).sum(position) / present.sum(position)
    coords = {k: v for k, v in axis.coords.items() if dim not in xr.as_variable(v).dims}
    others = Axis(tuple(name for name in axis.dims if name != dim), mean.shape[:-1], coords)
    found = batch.with_values(mean, others)
    if batch.errors.ndim > 1:
        found.errors = np.sqrt((batch.errors**2).mean(position))
    return found


def merged(of_mean: xr.Dataset, members: xr.Dataset, dim: str, level: float) -> xr.Dataset:
    from scipy.special import ndtri

    members = members.drop_vars([k for k, v in members.coords.items() if dim in v.dims])
    found: dict[str, xr.DataArray] = {}
    for name in (str(name) for name in of_mean.data_vars if name in members):
        own, stem = members[name], name.removesuffix("_lower").removesuffix("_upper")
        if name.startswith(("least_squares", "lag_")):
            continue
        if stem in TIMES:  # NaN is later than every time
            share = 0.5 + level / 2 * (name.endswith("_upper") - name.endswith("_lower"))
            time = own.fillna(np.inf).quantile(share, dim, method="nearest", skipna=False)
            found[name] = time.drop_vars("quantile").where(np.isfinite(time.values))
        elif stem != name:
            centre = members[stem if stem in members else CENTRES[stem]]
            within, between = abs(own - centre).mean(dim), ndtri(0.5 + level / 2) * centre.std(dim)
            side = 1 if name.endswith("_upper") else -1
            found[name] = own.mean(dim) + side * (np.hypot(within, between) - within)
        elif f"{name}_lower" in members or name == "rho_mean" or name.endswith(AVERAGED):
            found[name] = own.mean(dim)
        elif name == "posterior_sd":
            found[name] = ((own**2).mean(dim) + members.posterior_mean.var(dim)) ** 0.5
        elif name.endswith(("log_trend_factor", "log_bayes_factor")):
            found[name] = _log_factor(own, dim)
    if "probability" in members:
        odds: Any = np.exp(found["log_bayes_factor"] - found["log_bayes_factor"].max("model"))
        found["probability"] = odds / odds.sum("model", skipna=False)
    for name in {"rho_lower", "rho_upper"} & found.keys():
        found[name] = found[name].clip(0, 1)
    laid_out = {k: of_mean[k].copy(data=a.transpose(*of_mean[k].dims)) for k, a in found.items()}
    return of_mean.assign(laid_out).assign_attrs(members=members.sizes[dim])


def _log_factor(own: xr.DataArray, dim: str) -> xr.DataArray:
    """The Bayes factor that gives the members' mean probability of a trend, from even odds."""

    def log_sum(terms: xr.DataArray, over: str) -> xr.DataArray:
        return terms.fillna(-np.inf).reduce(np.logaddexp.reduce, over)

    trend = own
    if "model" in own.dims:
        changing = own.drop_sel(model="constant", errors="ignore")
        trend = log_sum(changing, "model") - np.log(max(changing.sizes["model"], 1))
    log_null = -xr.apply_ufunc(np.logaddexp, 0, trend).where(own.notnull())
    with np.errstate(invalid="ignore"):
        return log_sum(own + log_null, dim) - log_sum(log_null, dim)
