"""Power studies in words."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from trendscan.models.trends import MODELS
from trendscan.report.wording import (
    Summary,
    Table,
    figure,
    per_year,
    percent,
    row_table,
    settings_of,
    spaced,
    spec_text,
    spoken,
    tally,
    with_interval,
)

MOST_SPELT_OUT = 3
CAUTIOUS, EXCESSIVE = 0.01, 0.075  # false-alarm rates


def _with_error(
    result: xr.Dataset, name: str, error: str, show: Callable[[Any], str]
) -> tuple[xr.DataArray, Any]:
    """A column of estimates with their errors, as text."""

    def both(value: float, spread: float) -> str:
        if np.isnan(value):
            return "not reached"
        if np.isnan(spread):
            return f"{show(value)} or less"
        spread = spread if show is percent else float(f"{spread:.1g}")
        return f"{show(value)} ± {show(spread)}" if spread else show(value)

    return xr.apply_ufunc(np.vectorize(both, [object]), result[name], result[error]), str


def _verdict(result: xr.Dataset, target: str) -> str:
    low, high = percent(result.power.min()), percent(result.power.max())
    spread = f"The power is {low}." if low == high else f"Power ranges from {low} to {high}."
    if "years_needed" not in result:
        lengths = np.ravel(settings_of(result)["n"])
        known = len(lengths) == 1 and lengths[0] is not None
        return f"{spread[:-1]} with a record of {lengths[0]} years." if known else spread
    years, longest = result.years_needed, int(result.n[-1])
    if years.isnull().all():
        if "years_needed_lower" in result and years.size == 1:
            spread = (
                f"Over 90% of the noises that the record allows, it takes {_range(result).item()}."
            )
        return f"No record of up to {longest} years gives {target}. {spread}"
    low, high = figure(years.min()), figure(years.max())
    verdict = f"{target} takes {low if low == high else f'{low} to {high}'} years"
    quoted = years
    if years.dims == ("stations",):
        quoted = years.dropna("stations").sortby("stations")[-1]
        network = tally(quoted.stations.item(), "station", "stations")
        verdict = f"With {network}, {target} takes {figure(quoted)} years"
    if (quoted == result.n[0]).all():
        verdict += " or fewer, the least tried"
    if short := int(years.isnull().sum()):
        verdict += f"; in {short} of the {years.size} settings, {longest} years are too few"
    if "years_needed_lower" in result and years.size == 1:
        verdict += f" (90% range {_range(result).item()}, since the noise is uncertain)"
    return f"{verdict}."


def _range(result: xr.Dataset, name: str = "years_needed") -> xr.DataArray:
    """Of an answer, over the middle 90% of the noises that the record allows."""
    beyond = f"over {result.n[-1].item()}" if name == "years_needed" else "beyond the sweep"

    def words(low: float, high: float) -> str:
        low_end, high_end = (beyond if np.isnan(n) else figure(n) for n in (low, high))
        return low_end if low_end == high_end else f"{low_end} to {high_end}"

    ends = result[f"{name}_lower"], result[f"{name}_upper"]
    return xr.apply_ufunc(np.vectorize(words, [object]), *ends)


def _answers(result: xr.Dataset, target: str) -> list[Table]:
    tables = []
    if "years_needed" in result:
        years = result.years_needed.fillna(result.n[-1].item())
        then = result.false_alarm_rate.sel(n=years, method="backfill").drop_vars("n")
        columns = {
            "years": _with_error(result, "years_needed", "years_needed_error", figure),
            "false alarms then": (then, percent),
        }
        if "years_needed_lower" in result:
            columns["90% range over noises"] = (_range(result), str)
        tables.append(row_table(f"Years needed for {target}", columns, 60))
    for name in map(str, result.data_vars):
        if name == "stations_needed":
            columns = {
                "stations": _with_error(_thinned(result, name), name, f"{name}_error", figure)
            }
            tables.append(row_table(f"Stations needed for {target}", columns, 60))
            tables[-1].note = "Interpolated between the swept values; --output saves every length."
        if name.startswith("detectable_") and not name.endswith(("_error", "_lower", "_upper")):
            columns = {"size": _with_error(_thinned(result, name), name, f"{name}_error", figure)}
            if f"{name}_lower" in result:
                columns["90% range over noises"] = (_range(_thinned(result, name), name), str)
            words = re.sub(r" (.+) (rising|falling)$", r" \2 \1", spoken(name))
            tables.append(row_table(f"Smallest {words} at {target}", columns, 60))
            tables[-1].note = "Interpolated between the swept values; --output saves every length."
    return tables


def _thinned(result: xr.Dataset, name: str) -> xr.Dataset:
    """A few record lengths, the same for every setting, so that the rows can be compared."""
    if not (lengths := result.sizes.get("n")):
        return result
    return result.isel(n=spaced(lengths, int(np.clip(24 * lengths // result[name].size, 3, 8))))


def _rates(result: xr.Dataset) -> Table:
    size, result = result.power.size, _thinned(result, "power")
    pairs = {
        "power": ("power", "standard_error"),
        "false alarms": ("false_alarm_rate", "false_alarm_error"),
        "stopped by then": ("stopped_by", "stopped_by_error"),
        "misled by then": ("misleading_rate", "misleading_error"),
    }
    columns = {
        title: _with_error(result, name, error, percent)
        for title, (name, error) in pairs.items()
        if name in result
    }
    table = row_table("Power and false alarms", columns, 60 if "n" in result.dims else 120)
    if len(table.rows) < size:
        table.note = f"{len(table.rows):,} of {size:,} rows; --output saves them all."
    return table


def _briefly(described: dict[str, Any], plural: str) -> str:
    """The methods paragraph spells out a long dict."""
    if isinstance(described.get("kind"), str) or len(described) <= MOST_SPELT_OUT:
        return spec_text(described)
    return f"{len(described)} {plural}: {'; '.join(described)}"


def _simulated(result: xr.Dataset) -> list[str]:
    """What was drawn and how it was tested, so that a slip in either shows."""
    settings, facts = settings_of(result), result.attrs
    source, rate = settings["source"], settings["false_alarm"]
    calibrated = f", with its threshold set to {100 * rate:g}% false alarms" if rate else ""
    tested = f"Tested by {_briefly(settings['detector'], 'detectors')}{calibrated}."
    if "record_values" not in facts:
        drawn = _briefly(source, "sources")
        return [f"Simulated {drawn}{', with slopes per year' * ('slope' in drawn)}. {tested}"]
    count, gaps, trend = facts["record_values"], facts["record_gaps"], source["trend"]
    named = {
        "keep": f"the record's fitted curve, {MODELS[facts['record_model']].words},",
        "remove": "no trend",
    }
    curve = named.get(str(trend)) or f"a trend of {spec_text(trend)} {per_year(result)}"
    if "record_sd_lower" in facts:
        sd, rho = (
            with_interval(facts, f"record_{n}", partial(figure, digits=2)) for n in ("sd", "rho")
        )
        findings = [
            f"Simulated {curve} in the noises that the record's {count:,} values allow: sd {sd} "
            f"and lag-one correlation {rho}, with 90% ranges. {tested}",
            "Each series has one of those noises, so the power is their average. The errors after "
            "± are those of the simulation alone.",
        ]
    else:
        findings = [
            f"Simulated {curve} in the record's own residuals (sd {figure(facts['record_sd'])}, "
            f"rho {facts['record_rho']:.2f}). {tested}",
            f"These {count:,} residuals are taken for the true noise, and the errors below are "
            "those of the simulation alone. Bootstrap(data, noise=ARMA) adds the noise's own.",
        ]
    if gaps and source.get("gaps") is not False:
        findings.append(
            f"The record's {tally(gaps, 'gap is', 'gaps are')} copied into every series, and "
            "repeated in longer ones. --from and --to can leave out a sparse stretch."
        )
    return findings


def summarise_power(result: xr.Dataset) -> Summary:
    settings, alarms = settings_of(result), result.false_alarm_rate
    target, rate = f"{100 * settings['target']:g}% power", settings["false_alarm"]
    low, high = percent(alarms.min()), percent(alarms.max())
    span = f"are {low}" if low == high else f"range from {low} to {high}"
    findings = [*_simulated(result), f"Without the trend, false alarms {span}."]
    if alarms.max() > EXCESSIVE and rate is None:
        findings.append(
            "Power means little at that false-alarm rate; --false-alarm 0.05 calibrates each "
            "threshold."
        )
    if alarms.max() < CAUTIOUS and rate is None:
        findings.append("That is a cautious test; --false-alarm 0.05 gives the power at 5%.")
    calibration = (
        f"Thresholds were set to a false-alarm rate of {rate} on separate draws. " if rate else ""
    )
    methods = (
        f"{settings['replicates']:,} series per setting were drawn from "
        f"{spec_text(settings['source'])} with seed {result.attrs['seed']}, and tested by "
        f"{spec_text(settings['detector'])}. False alarms are detections in the same draws "
        f"without the trend. {calibration}Errors are Monte Carlo standard errors, with an "
        "allowance for any interpolation."
    )
    tables = [*_answers(result, target), _rates(result)]
    return Summary(
        "How long a record would it take?", _verdict(result, target), findings, tables, methods
    )
