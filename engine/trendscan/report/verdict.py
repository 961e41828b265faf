"""`analyse` in words."""

import math
from typing import Any

import numpy as np
import xarray as xr

from trendscan.models.trends import MODELS
from trendscan.report.wording import (
    Summary,
    Table,
    factor,
    figure,
    per_year,
    percent,
    row_table,
    settings_of,
    tally,
    when,
    with_interval,
)

MAX_ROWS = 1000
METHODS = (
    "Constant, linear, hinge and step models were compared by their marginal likelihoods, after "
    "Dose and Menzel (2004), with equal prior probabilities for the models and for the change "
    "points, each segment holding at least three values. The noise was AR(1) on the real time "
    "axis, "
    "with its correlation integrated over Uniform(0, 1). The level had a flat prior, the variance "
    "1/variance, and the other coefficients a Zellner-Siow prior of scale 0.354. The Bayes factor "
    "for a trend is the mean of the three changing models' against the constant one; above 3 is "
    "called a trend, and below 1/3 no trend. Curves and rates are averaged over the models, with "
    "{level} equal-tailed credible intervals. Least squares, Mann-Kendall and the up-tick test "
    "assume independence, and are given for comparison only."
)


def _strength(log_factor: float) -> str:
    size = abs(log_factor)
    grade = (
        "Very strong" if size > math.log(100) else "Strong" if size > math.log(10) else "Moderate"
    )
    if log_factor > math.log(3):
        return f"{grade} evidence of a trend: a Bayes factor of {factor(log_factor)} to 1."
    if log_factor < -math.log(3):
        return f"{grade} evidence of no trend: a Bayes factor of {factor(-log_factor)} to 1."
    return (
        f"Inconclusive: the Bayes factor for a trend is {factor(log_factor)}, so this record "
        "cannot tell a trend from drifting noise."
    )


def summarise_analyse(result: xr.Dataset) -> Summary:
    level = f"{100 * settings_of(result)['level']:g}%"
    summary = (
        _one(result.squeeze(), level)
        if result.verdict.size == 1 and result.verdict.values.all()
        else _many(result)
    )
    summary.methods = METHODS.format(level=level) + summary.methods
    return summary


def _one(result: xr.Dataset, level: str) -> Summary:
    row: dict[Any, Any] = {name: variable.values for name, variable in result.variables.items()}
    best, rate = str(row["best_model"]), per_year(result)
    shape = f"The most probable model is {MODELS[best].words} ({percent(row['probability'].max())})"
    if best in ("hinge", "step"):
        shape += f", in {with_interval(row, 'change_point', when)}"
    swept = " to ".join(
        map(factor, (row["swept_log_trend_factor"].min(), row["swept_log_trend_factor"].max()))
    )
    findings = [
        f"{shape}.",
        f"{_rate(row, rate)} Intervals are {level}.",
        f"The verdict {'holds for every' if row['verdict_holds'] else 'changes with the'} prior "
        f"scale from {row['scale'][0]:.2g} to {row['scale'][-1]:.2g}: Bayes factors of {swept}.",
        f"The noise's memory, rho, is {with_interval(row, 'rho', lambda x: f'{x:.2f}')}. Assuming "
        f"white noise would give a Bayes factor of {factor(row['white_noise_log_trend_factor'])}.",
        _fit(row),
    ]
    if row["status"] == "exact fit":
        del findings[-2]  # there is no noise to have a memory
    models = [
        [name, percent(p), factor(b)]
        for name, p, b in zip(
            row["model"], row["probability"], row["log_bayes_factor"], strict=True
        )
    ]
    rises = f"{row['upticks_ups']} rises in {row['upticks_n']} changes"
    tests = [
        [
            "Least squares",
            f"slope {with_interval(row, 'least_squares_slope')}",
            _p(row["least_squares_p_value"]),
        ],
        [
            "Mann-Kendall",
            f"Sen's slope {figure(row['sen_slope'])}",
            _p(row["mann_kendall_p_value"]),
        ],
        ["Up-ticks", rises, f"P(p > 0.5) = {figure(row['upticks_prob_above'])}"],
    ]
    tables = [
        Table("Models", ["model", "probability", "Bayes factor against constant"], models),
        Table(
            "Tests that assume independent noise",
            ["test", "estimate", "result"],
            tests,
            f"Slopes are in {rate}.",
        ),
    ]
    return Summary("Is there a trend?", _strength(float(row["log_trend_factor"])), findings, tables)


def _p(value: Any) -> str:
    return "p < 1e-30" if value < 1e-30 else f"p = {figure(value, 2)}"


def _rate(row: dict[str, Any], units: str) -> str:
    """Level models put a spike at 0, which can hold the whole interval but not the mean."""
    if row["current_rate_lower"] == row["current_rate_upper"] == 0:
        level = row["probability"][np.isin(row["model"], ("constant", "step"))].sum()
        return f"The rate now is most likely 0: the models that end flat have {percent(level)}."
    shown = with_interval(row, "current_rate")
    return f"The rate now, averaged over the models, is {shown} {units}."


def _fit(row: dict[str, Any]) -> str:
    if row["status"] == "exact fit":
        return "A model fits exactly, so the Bayes factors are limited only by rounding."
    if row["fits"]:
        return "Check of fit: no gross outlier or cycle."
    outlier = row["outlier_p_value"] < row["cycle_p_value"]
    cause = (
        f"the value at {when(row['outlier_time'])} is an outlier"
        if outlier
        else f"there is a cycle of about {figure(row['cycle_period'], 2)} years"
    )
    chance = _p(min(row["outlier_p_value"], row["cycle_p_value"]))
    return (
        f"Check of fit: even the best model fits poorly, as {cause} ({chance}). Treat the "
        "verdict with care."
    )


def _many(result: xr.Dataset) -> Summary:
    verdict, rate = result.verdict, result.current_rate
    count = {
        name: int((verdict == name).sum()) for name in ("trend", "inconclusive", "no trend", "")
    }
    flagged, analysed = verdict == "trend", verdict.size - count[""]
    direction, findings = result.least_squares_slope, []
    if analysed:
        findings.append(
            f"{tally(count['inconclusive'], 'is', 'are')} inconclusive, and "
            f"{tally(count['no trend'], 'shows', 'show')} evidence of no trend."
        )
    if count["trend"]:
        rising, falling = ((flagged & (sign * direction > 0)).sum() for sign in (1, -1))
        findings += [
            f"Of those with a trend, {tally(rising, 'rises', 'rise')} overall and "
            f"{tally(falling, 'falls', 'fall')}. The expected share of false discoveries "
            f"among them is {percent(result.false_discovery_share)}.",
            "The verdict holds at every prior scale for "
            f"{int((flagged & result.verdict_holds).sum()):,} of them.",
        ]
    if analysed:
        findings.append(
            "Mann-Kendall, which ignores autocorrelation, flags "
            f"{int((result.mann_kendall_p_value < 0.05).sum()):,} at the 5% level. "
            f"{tally(((verdict != '') & ~result.fits).sum(), 'fails', 'fail')} the check of fit."
        )
    if count[""]:
        reasons = zip(
            *np.unique(result.status.values[verdict.values == ""], return_counts=True), strict=True
        )
        findings.append(
            f"Not analysed: {', '.join(f'{number:,} {reason}' for reason, number in reasons)}."
        )
    doubtful = (verdict != "") & (~result.fits | (result.status != "ok"))
    changed = result.best_model.isin(["hinge", "step"])
    columns = {
        "n": (result.n.where(verdict != ""), figure),
        "verdict": (
            verdict.where(verdict != "", result.status) + xr.where(doubtful, " (!)", ""),
            str,
        ),
        "BF": (result.log_trend_factor, factor),
        "model": (result.best_model, str),
        "change": (result.change_point.where(changed), when),
        "rate now": (rate, lambda value: figure(value, 2)),
        "Sen": (result.sen_slope, lambda value: figure(value, 2)),
        "MK p": (result.mann_kendall_p_value, lambda value: figure(value, 1)),
    }
    order = np.argsort(-result.log_trend_factor.values.ravel(), kind="stable")
    table = row_table(
        "Series, by strength of evidence", columns, MAX_ROWS if verdict.ndim == 1 else 30, order
    )
    table.note = (
        f"BF is the Bayes factor for a trend. Rates and Sen's slopes are in {per_year(result)}. "
        + "(!) An outlier, a cycle or an exact fit: look at that series alone. "
        * bool(doubtful.any())
        + table.note
    )
    methods = (
        " The expected share of false discoveries is the mean posterior probability of no trend "
        "among the flagged series, with the share of trendless series estimated from the batch."
    )
    headline = (
        f"{count['trend']:,} of {analysed:,} series show{'s' * (count['trend'] == 1)} a trend, "
        "with a Bayes factor above 3."
        if analysed
        else "No series could be analysed."
    )
    return Summary("Which series have a trend?", headline, findings, [table], methods)
