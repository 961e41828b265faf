"""`pool` in words."""

from typing import Any

import numpy as np
import xarray as xr

from trendscan.models.trends import MODELS
from trendscan.report.headline import CHANGE_NOT_LINE, evidence_words
from trendscan.report.wording import (
    Summary,
    factor,
    figure,
    per_decade,
    row_table,
    settings_of,
    spec_text,
    tally,
    tenfold,
    units_of_change,
    with_interval,
)

MAX_ROWS = 1000


def regional_sentence(result: xr.Dataset, prefix: str = "") -> str:
    """From `pool`'s outputs, or from `analyse`'s that start with a prefix."""
    names = ("trend", "trend_lower", "trend_upper", "log_trend_factor", "verdict", "verdict_holds")
    trend, lower, upper, log_factor, verdict, holds = (result[prefix + n].item() for n in names)
    doubt = ", but that verdict does not hold under a prior of slower noise" * (not holds)
    sentence = (
        f"regional trend is {tenfold(trend)} {per_decade(result)} "
        f"({100 * settings_of(result)['level']:g}% interval {tenfold(lower)} to {tenfold(upper)}): "
        f"{evidence_words(log_factor)}{doubt}."
    )
    if verdict == "no trend":
        return f"{sentence} That rules out only a trend outside the interval."
    if verdict == "trend" and lower < 0 < upper:
        return f"{sentence} {CHANGE_NOT_LINE}"
    if verdict != "trend" and not lower < 0 < upper:
        return f"{sentence} The interval excludes 0, but drifting noise alone could have made that."
    return sentence


def _effect(result: xr.Dataset, name: str) -> str:
    """For a round amount of the property, which makes the effect about as large as the spread."""
    row = result.sel(property=name)
    size = max(abs(row.effect_lower.item()), abs(row.effect_upper.item()))
    amount = 10.0 ** np.round(np.log10(row.slope_sd_upper.item() / size))
    shown = with_interval(row, "effect", lambda x: tenfold(amount * x))
    return (
        f"Each {figure(amount)} more of {name} adds {shown} {per_decade(result)} to a station's "
        f"trend. The regional trend is that at the mean, {figure(row.property_mean)}."
    )


def summarise_pool(result: xr.Dataset) -> Summary:
    used, units, settings = result.status == "ok", units_of_change(result), settings_of(result)
    count, present = int(used.sum()), result.stations[result.stations > 0]
    properties = result["property"].values.tolist() if "effect" in result else []
    shapes = ", ".join(
        f"{factor(one.item())} for {MODELS[one.model.item()].words}"
        for one in result.log_bayes_factor
    )
    findings = [
        f"Against no change, the Bayes factor is {shapes}.",
        f"It pools {count:,} series, weighted {result.attrs['weighting']}, of which "
        f"{int(present.min()):,} to {int(present.max()):,} have a value at any one time.",
        *(_effect(result, name) for name in properties),
        f"The series' own trends spread about {'that' if len(properties) else 'it'} with an sd of "
        f"{with_interval(result, 'slope_sd', tenfold)} {per_decade(result)}.",
        f"They share a year effect with an sd of {figure(result.shared_sd)} {units}, which more "
        f"series do not average out. Each has noise of its own, with an sd of "
        f"{figure(result.station_sd)}.",
    ]
    if aside := int((result.set_aside > 0).sum()):
        findings.append(f"{tally(aside, 'series has', 'series have')} gross outliers set aside.")
    if count < used.size:
        reasons = zip(
            *np.unique(result.status.values[~used.values], return_counts=True), strict=True
        )
        findings.append(f"Left out: {', '.join(f'{n:,} {reason}' for reason, n in reasons)}.")
    ends = {"trend": "station_trend", "from": "station_trend_lower", "to": "station_trend_upper"}
    ends["unpooled"] = "unpooled_trend"
    columns: dict[str, Any] = {words: (result[name], tenfold) for words, name in ends.items()}
    order = np.argsort(result.station_trend.values.ravel(), kind="stable")[:count]
    table = row_table("Series, by their trends", columns, MAX_ROWS if used.ndim == 1 else 30, order)
    table.note = (
        f"In {per_decade(result)}, shrunk towards the region's. Unpooled is not shrunk, but is "
        f"also free of the shared weather, unlike a series' trend in `analyse`. {table.note}"
    )
    methods = (
        "A hierarchical model gave each series a level with a flat prior and a Normal slope, and "
        "AR(1) noise with one variance and one estimated correlation. All series shared a year "
        f"effect of {spec_text(settings['noise'])} noise. Its parameters and the spread of the "
        "slopes were integrated out. The trend is the slopes' mean, under a flat prior. The Bayes "
        "factor is the mean of those of a shared line, step and hinge against no change, with "
        "Zellner-Siow priors of scale 0.354; above 3 is called a trend, and below 1/3 no trend."
    )
    headline = f"The {regional_sentence(result)}"
    return Summary("Is there a regional trend?", headline, findings, [table], methods)
