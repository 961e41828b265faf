"""Covariates, stated errors and ensembles in words."""

from typing import Any

import numpy as np
import xarray as xr

from trendscan.report.wording import (
    Summary,
    figure,
    peak,
    percent,
    place,
    row_table,
    settings_of,
    tenfold,
    units_of_change,
    with_interval,
)

MAX_LAG_ROWS = 25


def _lags(result: xr.Dataset) -> list[str]:
    """The dimensions of a sweep of lags, if it has one series' answers and no other sweep."""
    dims = [*map(str, result.lag_probability.dims)] if "lag_probability" in result else []
    return dims if all(dim == "lag" or dim.endswith("_lag") for dim in dims) else []


def at_likeliest_lag(result: xr.Dataset) -> xr.Dataset:
    return result.isel(peak(result.lag_probability)) if _lags(result) else result


def add_adjustments(summary: Summary, result: xr.Dataset) -> None:
    """`summary` is that of the result `at_likeliest_lag`."""
    settings, notes = settings_of(result), []
    if given := settings.get("covariates"):
        names = " and ".join(given["names"])
        if summary.verdict[:1].isalpha():
            first = summary.verdict[0].lower() + summary.verdict[1:]
            held = result.attrs.get("covariates_held_from")
            how = "allowed for" if held is None else f"held at the mean from {held:.6g}"
            summary.verdict = f"With {names} {how}, {first}"
        notes += _coefficients(at_likeliest_lag(result), given["names"])
        summary.methods += (
            " Covariates were fitted with every model, under flat priors, and curves are those at "
            "their mean. Their coefficients are those beside a line."
        )
    if _lags(result):
        best = peak(result.lag_probability)
        notes.append(
            f"These figures are at the most probable {place(result, best)}, in the covariate's own "
            f"steps, which has {percent(result.lag_probability.max())} among those tried."
        )
        columns: dict[str, Any] = {"probability": (result.lag_probability, percent)}
        if "trend" in result:
            columns |= {"trend a decade": (result.trend, tenfold), "verdict": (result.verdict, str)}
        summary.tables.append(row_table("Lags", columns, MAX_LAG_ROWS))
    if given and "forecast" in result:
        held = result.attrs.get("covariates_held_from")
        notes.append(
            "The forecast takes the covariates' later values as given."
            if held is None
            else f"From {held:.6g}, covariates that have no value are held at their mean, so the "
            "intervals leave out their swings."
        )
    if settings.get("errors"):
        notes.append("The stated standard errors were added to the noise, as independent ones.")
    if members := result.attrs.get("members"):
        notes.append(
            f"This is one answer for an ensemble of {members:,} members, and its intervals include "
            "their spread. --no-ensemble analyses each alone."
        )
        summary.methods += " Each member was analysed, and their posteriors weighed equally."
    summary.findings[:0] = notes


def _coefficients(result: xr.Dataset, names: list[str]) -> list[str]:
    if "coefficient" not in result:
        return []
    each = [result.isel(covariate=number) for number in range(len(names))]
    if result.coefficient.size > len(names):
        return [
            f"The median effect of a unit of {name} is {figure(one.coefficient.median())} "
            f"{units_of_change(result)}."
            for name, one in zip(names, each, strict=True)
            if np.isfinite(one.coefficient).any()
        ]
    return [
        f"A unit of {name} adds {with_interval(one, 'coefficient')} {units_of_change(result)}."
        for name, one in zip(names, each, strict=True)
    ]
