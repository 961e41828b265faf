"""`analyse` in words."""

from typing import Any

import numpy as np
import xarray as xr

from trendscan.analyses.verdicts import CONVINCING
from trendscan.models.trends import MODELS
from trendscan.report.headline import has_more_changes, headline
from trendscan.report.methods import comparison_methods
from trendscan.report.pool_summary import regional_sentence
from trendscan.report.wording import (
    Summary,
    Table,
    factor,
    figure,
    headline_rate,
    per_decade,
    percent,
    row_table,
    set_aside_values,
    settings_of,
    tally,
    tenfold,
    units_of_change,
    when,
    with_interval,
)

MAX_ROWS = 1000


def summarise_analyse(result: xr.Dataset) -> Summary:
    level = f"{100 * settings_of(result)['level']:g}%"
    summary = (
        _one(result.squeeze(result.verdict.dims), level)
        if result.verdict.size == 1 and result.verdict.values.all()
        else _many(result)
    )
    sampling = result.attrs.get("frequency", "")
    summary.methods = (
        comparison_methods(settings_of(result), result.model.values.tolist(), sampling)
        + summary.methods
    )
    return summary


def _one(result: xr.Dataset, level: str) -> Summary:
    row: dict[Any, Any] = {name: variable.values for name, variable in result.variables.items()}
    rate, aside = per_decade(result), set_aside_values(result)
    now = "at the last time used" if "coverage" in result.attrs else "now"
    findings = [_shape(row, rate, units_of_change(result)), _rate(row, rate, now)]
    findings += [*_bend(row), _priors(row)]
    if aside:
        findings.insert(
            0,
            f"{aside} With every value kept, the verdict is '{row['kept_verdict']}', with a Bayes "
            f"factor for a trend of {factor(row['kept_log_trend_factor'])}.",
        )
    if "rho" in row and row["status"] != "exact fit":
        memory = with_interval(row, "rho", lambda x: f"{x:.2f}")
        findings.append(
            f"The noise's lag-one correlation is {memory}. Assuming white noise would give a "
            f"Bayes factor of {factor(row['white_noise_log_trend_factor'])}."
        )
    findings.append(_fit(row))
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
            f"slope {with_interval(row, 'least_squares_slope', tenfold)}",
            _p(row["least_squares_p_value"]),
        ],
        [
            "Mann-Kendall",
            f"Sen's slope {tenfold(row['sen_slope'])}",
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
    return Summary("Is there a trend?", headline(result, row, level), findings, tables)


def _shape(row: dict[str, Any], rate: str, units: str) -> str:
    best = str(row["best_model"])
    words = MODELS[best].words if best in MODELS else best
    among = "" if "constant" in row["model"] else " of those given, which leave out the constant,"
    shape = f"The most probable model{among} is {words} ({percent(row['probability'].max())})"
    if best in MODELS and MODELS[best].CHANGES:
        shape += f", in {with_interval(row, 'change_point', when)}"
    if best == "hinge" and "rate_before" in row:
        before, after = (
            with_interval(row, f"rate_{side}", tenfold) for side in ("before", "after")
        )
        return f"{shape}. Its rate is {before} {rate} before, and {after} after."
    if best == "step" and "step_size" in row:
        return f"{shape}. Its size is {with_interval(row, 'step_size')} {units}."
    return f"{shape}."


def _bend(row: dict[str, Any]) -> list[str]:
    """Whether a trend has quickened or slowed, unless a step explains it best."""
    factors = dict(zip(row["model"], row["log_bayes_factor"], strict=True))
    bends = [factors[name] for name in ("hinge", "smooth") if name in factors]
    is_curve = row["verdict"] == "trend" and row["best_model"] in ("linear", "hinge", "smooth")
    if not (is_curve and bends and "linear" in factors):
        return []
    log_factor = np.logaddexp.reduce(bends) - np.log(len(bends)) - factors["linear"]
    shown = f"a bend has a Bayes factor of {factor(log_factor)} against a straight line"
    if log_factor > CONVINCING:
        return [f"There is evidence that the rate has changed: {shown}."]
    return [f"No change of rate is shown: {shown}. A recent or slight one would not show yet."]


def _priors(row: dict[str, Any]) -> str:
    swept = row["swept_log_trend_factor"]
    found = (
        f"The Bayes factor for a trend is {factor(swept.min())} to {factor(swept.max())} at prior "
        f"scales from {row['scale'][0]:.2g} to {row['scale'][-1]:.2g}"
    )
    if "slower_noise_log_trend_factor" in row:
        found += f", and {factor(row['slower_noise_log_trend_factor'])} in slower noise"
    stands = "is the same under other priors" if row["verdict_holds"] else "depends on the prior"
    return f"The verdict {stands}. {found}."


def _p(value: Any) -> str:
    return "p < 1e-30" if value < 1e-30 else f"p = {figure(value, 2)}"


def _rate(row: dict[str, Any], units: str, now: str) -> str:
    """Level models put a spike at 0, which can hold the whole interval but not the mean."""
    if row["current_rate_lower"] == row["current_rate_upper"] == 0:
        level = row["probability"][np.isin(row["model"], ("constant", "step"))].sum()
        return f"The rate {now} is most likely 0: the models that end flat have {percent(level)}."
    shown = with_interval(row, "current_rate", tenfold)
    return f"The rate {now}, averaged over the models, is {shown} {units}."


def _fit(row: dict[str, Any]) -> str:
    if row["status"] == "exact fit":
        return "A model fits exactly, so the Bayes factors are limited only by rounding."
    if row["fits"]:
        return f"Check of fit: no {'further ' * bool(row.get('set_aside'))}outlier or cycle."
    if has_more_changes(row):
        return (
            f"Check of fit: the record has more changes than any of the models allows "
            f"({_p(row['changes_p_value'])}). `trendscan segments` finds them."
        )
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


def _short(rate: Any) -> str:
    return figure(10 * rate, 2)


def _times(times: np.ndarray) -> np.ndarray:
    return np.array(" ".join(when(time) for time in times if not np.isnan(time)), object)


def _many(result: xr.Dataset) -> Summary:
    verdict, (rate, rate_words) = result.verdict, headline_rate(result)
    count = {
        name: int((verdict == name).sum()) for name in ("trend", "inconclusive", "no trend", "")
    }
    flagged, analysed = verdict == "trend", verdict.size - count[""]
    direction, findings = result.get("trend", result.least_squares_slope), []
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
        ]
    if "field_p_value" in result and analysed > 1 and result.field_p_value.notnull():
        chance = result.field_p_value.item()
        findings.append(
            f"Taken together, and allowing for their correlation, the series' linear trends are "
            f"{'more than' if chance < 0.05 else 'no more than'} chance would give (field "
            f"significance {_p(max(chance, 1e-4)).replace('= 0.0001', '< 0.0001')})."
        )
    if analysed:
        findings.append(
            "Mann-Kendall, which ignores autocorrelation, flags "
            f"{int((result.mann_kendall_p_value < 0.05).sum()):,} at the 5% level. "
            f"{tally(((verdict != '') & ~result.fits).sum(), 'fails', 'fail')} the check of fit."
        )
    aside = result.get("set_aside", 0 * result.n) > 0
    if aside.any():
        findings.append(
            f"{tally(aside.sum(), 'has', 'have')} gross outliers set aside; keeping them would "
            f"change the verdict of {int((result.kept_verdict != verdict).sum()):,}."
        )
    if count[""]:
        reasons = zip(
            *np.unique(result.status.values[verdict.values == ""], return_counts=True), strict=True
        )
        findings.append(
            f"Not analysed: {', '.join(f'{number:,} {reason}' for reason, number in reasons)}."
        )
    doubtful = (verdict != "") & (~result.fits | (result.status != "ok"))
    marks = xr.where(doubtful, " (!)", "") + xr.where(flagged & ~result.verdict_holds, " (?)", "")
    changed = result.best_model.isin(["hinge", "step"])
    columns = {
        "n": (result.n.where(verdict != ""), figure),
        "verdict": (
            verdict.where(verdict != "", result.status) + marks,
            str,
        ),
        "BF": (result.log_trend_factor, factor),
        "model": (result.best_model, str),
        "change": (result.get("change_point", np.nan * result.n).where(changed), when),
        rate_words: (result[rate], _short),
        "from": (result[f"{rate}_lower"], _short),
        "to": (result[f"{rate}_upper"], _short),
    }
    if aside.any():
        named = result.set_aside_time.where(aside)
        times = np.apply_along_axis(_times, -1, named.transpose(..., "outlier").values)
        columns["set aside"] = (verdict.copy(data=times), str)
    order = np.argsort(-result.log_trend_factor.values.ravel(), kind="stable")
    table = row_table(
        "Series, by strength of evidence", columns, MAX_ROWS if verdict.ndim == 1 else 30, order
    )
    table.note = (
        f"BF is the Bayes factor for a trend. The {rate_words} and its interval are in "
        f"{per_decade(result)}. "
        + "(?) The verdict depends on the prior. " * bool((flagged & ~result.verdict_holds).any())
        + "(!) An outlier, a cycle, several changes or an exact fit: look at that series alone. "
        * bool(doubtful.any())
        + table.note
    )
    methods = (
        " The expected share of false discoveries is the mean posterior probability of no trend "
        "among the flagged series, with the share of trendless series estimated from the batch, "
        "whose series counted for less the more their noise was correlated."
    )
    shaky = int((flagged & ~result.verdict_holds).sum())
    first = (
        f"{count['trend']:,} of {analysed:,} series show{'s' * (count['trend'] == 1)} a trend, "
        "with a Bayes factor above 3"
        + f", but for {shaky:,} of them that does not hold under other priors" * bool(shaky)
        + "."
        if analysed
        else "No series could be analysed."
    )
    if "regional_trend" in result:
        findings.insert(0, first)
        pooled = result.regional_series.item()
        which = "Taken as one network" if pooled == analysed else f"From a random {pooled:,} series"
        first = f"{which}, the {regional_sentence(result, 'regional_')}"
        methods += " The regional answer is that of the hierarchical model in `pool`."
    return Summary("Which series have a trend?", first, findings, [table], methods)
