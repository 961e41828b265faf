"""`segments` in words."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from trendscan.report.wording import (
    Summary,
    Table,
    analysed,
    figure,
    per_decade,
    percent,
    row_table,
    set_aside_values,
    settings_of,
    spec_text,
    tally,
    tenfold,
    when,
    with_interval,
    with_status,
)

NEAR = 2  # times on each side of a change
SURE, SURE_DATE = 0.9, 0.7
SHAPES = {"either": "a level or a line, with even odds", "level": "a level", "line": "a line"}


def summarise_segments(result: xr.Dataset) -> Summary:
    settings = settings_of(result)
    alone = result.changes.size == 1 and analysed(result).all()
    summary = _one(result.squeeze(result.changes.dims)) if alone else _many(result)
    memory = "integrated out" if settings["rho"] is None else f"fixed at {settings['rho']:g}"
    summary.methods = (
        "The posterior was summed exactly over every way of cutting the record into segments "
        f"(Fearnhead 2006), each {SHAPES[settings['shape']]}. The noise was AR(1) within segments, "
        f"with its correlation {memory}, and "
        + ("one variance. " if settings["variance"] == "common" else "a variance for each. ")
        + "A record without a change, and the final fit, were allowed ARMA(1, 1) noise. "
        * (settings["rho"] is None)
        + "The prior on the number of changes was about Poisson with mean "
        f"{spec_text(settings['expected_changes'])}, with ten times the weight on none. Levels and "
        f"rates, with their {100 * settings['level']:g}% intervals, take the cutting as given."
    )
    return summary


def _one(result: xr.Dataset) -> Summary:
    count, chances = int(result.changes), result.changes_posterior.values
    starts = result.segment_start.values[1 : count + 1]
    number = tally(count, "change", "changes") if count else "no change"
    dates = f", in {', '.join(map(when, starts))}" * (0 < count <= 8)
    verdict = f"The record most probably has {number} ({percent(chances[count])}){dates}."
    if count and chances[0] > 1 - SURE:
        verdict += f" It may well have none ({percent(chances[0])})."
    elif not count and chances[0] < SURE:
        verdict += f" One or more remain possible ({percent(1 - chances[0])})."
    if not count and result.segment_line_probability[0] > 0.5:
        verdict += " It is one sloping line; `trendscan analyse` gives the verdict on that trend."
    findings = [*filter(None, [set_aside_values(result)])]
    findings.append(f"The noise's lag-one correlation is about {result.rho.item():.2f}.")
    if result.status != "ok":
        findings.append("The record has more changes than can be counted; raise --min-segment.")
    if count:
        findings.append(
            "A smooth bend is cut into lines too; `trendscan analyse` can tell it from a break."
        )
    rows, unsure = [], False
    for place in range(count + 1):
        row = result.isel(segment_number=place)
        at = np.searchsorted(result.time.values, row.segment_start.item())
        near = result.change_probability.values[max(at - NEAR, 0) : at + NEAR + 1].sum()
        unsure |= bool(place and near < SURE_DATE)
        is_line = row.segment_line_probability > 0.5
        rows.append(
            [
                f"{when(row.segment_start)} to {when(row.segment_end)}",
                percent(min(near, 1)) if place else "",
                with_interval(row, "segment_level", partial(figure, digits=4)),
                with_interval(row, "segment_rate", tenfold) if is_line else "flat",
                figure(row.segment_sd),
            ]
        )
    verdict += " The dates are less sure than their number." * (unsure and bool(dates))
    note = (
        f"The chance is that of a change within {NEAR} time steps of the start. Levels are at the "
        f"middle, and rates in {per_decade(result)}."
    )
    (likely,) = np.nonzero(chances > 0.005)
    counts = [[str(k), percent(chances[k]), percent(result.changes_prior[k])] for k in likely]
    tables = [
        Table("Segments", ["period", "chance", "level", "rate", "noise sd"], rows, note),
        Table("Number of changes", ["changes", "probability", "prior"], counts),
    ]
    return Summary("How many changes are there, and when?", verdict, findings, tables)


def _many(result: xr.Dataset) -> Summary:
    usable, changed = analysed(result), result.changes > 0
    what = "series" if "expected_changes" not in result.dims else "priors"
    what = "pairs of a series and a prior" if what == "priors" and usable.ndim else what
    total = int((usable & (result.changes >= 0)).sum())
    verdict = (
        f"A change is the most probable answer for {int(changed.sum()):,} of {total:,} {what}."
    )
    later = result.segment_start.isel(segment_number=slice(1, None)).values
    dates = [
        " ".join(when(t) for t in row if t == t)
        for row in later.reshape(changed.size, later.shape[-1])
    ]
    columns: dict[str, Any] = {
        "changes": (result.changes.where(usable), figure),
        "probability": (result.changes_posterior.max("changes_grid", skipna=False), percent),
        "of none": (result.changes_posterior.isel(changes_grid=0), percent),
        "dates": (changed.copy(data=np.reshape(dates, changed.shape)), str),
    }
    table = row_table("Changes", with_status(columns, result), 1000 if changed.ndim == 1 else 40)
    verdict = verdict if total else "No series could be analysed."
    return Summary("How many changes are there, and when?", verdict, [], [table])
