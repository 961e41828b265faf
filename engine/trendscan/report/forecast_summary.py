"""`forecast` in words."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from trendscan.report.wording import (
    Summary,
    analysed,
    figure,
    percent,
    row_table,
    set_aside_values,
    settings_of,
    spec_text,
    tally,
    when,
    with_interval,
    with_status,
)

MAX_ROWS, MAX_THRESHOLDS = 11, 5


def summarise_forecast(result: xr.Dataset) -> Summary:
    settings, last = settings_of(result), result.isel(time=-1)
    year = partial(_year, first=result.time.values[0])
    units, level = result.attrs.get("units", ""), f"{100 * settings['level']:g}%"
    shown = result if last.forecast.size == 1 else result.isel(time=[-1])
    columns = {
        words: (shown[f"forecast{end}"], partial(figure, digits=4))
        for words, end in (("forecast", ""), ("from", "_lower"), ("to", "_upper"))
    }
    tables = [row_table("Single values", with_status(columns, shown), MAX_ROWS)]
    headline = "" if analysed(result).any() else "No series could be analysed."
    findings: list[str] = []
    if last.forecast.size == 1 and not headline:
        last = last.squeeze()
        value = with_interval(last, "forecast", partial(figure, digits=4))
        headline = f"The forecast for {when(last.time.item())} is {value} {units}".strip() + "."
        findings += filter(None, [set_aside_values(last)])
        if "crossing_time" in last and last.crossing_time.size <= MAX_THRESHOLDS:
            each = np.atleast_1d(settings["threshold"])
            rows = [last.isel(threshold=k) for k in range(len(each))] if len(each) > 1 else [last]
            findings += [
                _crossing(row, f"{x:g} {units}".strip(), year)
                for row, x in zip(rows, each, strict=True)
            ]
    elif (aside := result.get("set_aside", xr.DataArray(0)) > 0).any():
        findings.append(f"{tally(aside.sum(), 'series has', 'series have')} outliers set aside.")
    if "crossing_time" in result:
        ends = {"median": "", "from": "_lower", "to": "_upper"}
        crossing: dict[str, Any] = {
            words: (last[f"crossing_time{end}"], year) for words, end in ends.items()
        }
        crossing["going"] = (xr.where(last.crossing_upwards, "up", "down"), str)
        crossing[f"chance by {when(last.time.item())}"] = (last.crossing_probability, percent)
        tables.append(row_table("When the curve crosses the threshold", crossing))
    findings.append(
        f"Intervals are {level}. The forecast extends this record's own past: it knows of no "
        "cause, and expects no new break."
    )
    noise = settings["noise"] or {"kind": "AR1", "rho": settings["rho"]}
    methods = (
        f"Forecasts were averaged over the models {', '.join(result.model.values)}, by their "
        f"posterior probabilities, in {spec_text(noise)} noise. They include the noise; crossing "
        "times are those of the curve without it."
    )
    if isinstance(odds := settings["models"], dict):
        methods += f" The models' prior odds were {spec_text(odds)}."
    if settings.get("change_prior"):
        methods += f" The time of a change had the prior {spec_text(settings['change_prior'])}."
    return Summary("What comes next?", headline, findings, tables, methods)


def _year(time: Any, first: float) -> str:
    return "later" if np.isnan(time) else "already" if time < first else when(time)


def _crossing(row: xr.Dataset, threshold: str, year: Callable[[Any], str]) -> str:
    side, end = "above" if row.crossing_upwards else "below", when(row.time.item())
    if year(row.crossing_time) == "already":
        return f"The curve, without the noise, is most likely {side} {threshold} already."
    chance = (
        f"The curve, without the noise, goes {side} {threshold} by {end} with probability "
        f"{percent(row.crossing_probability)}."
    )
    if np.isnan(row.crossing_time):
        return chance
    interval = with_interval(row, "crossing_time", year).replace("later", f"after {end}")
    return f"{chance} The year in which it does is {interval}."
