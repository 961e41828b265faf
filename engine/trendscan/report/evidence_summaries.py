"""Evidence and tracking results in words."""

import numpy as np
import xarray as xr

from trendscan.report.wording import (
    Summary,
    Table,
    analysed,
    factor,
    figure,
    grid_table,
    peak,
    percent,
    place,
    row_table,
    settings_of,
    spec_text,
    spoken,
    two_places,
    when,
    with_status,
)

EDGE = 0.05


def _evidence_tables(
    title: str, result: xr.Dataset, extra: dict, per_series: dict
) -> tuple[str, list[Table]]:
    """A sentence on the best setting, and the evidence as a table."""
    evidence = result.log_evidence
    if result.status.size > 1:
        swept = [dim for dim in evidence.dims if dim not in result.status.dims]
        columns = {"greatest ln Z": (evidence.max(swept, skipna=False), two_places)} | per_series
        verdict = f"Evidence for {int(analysed(result).sum()):,} of {result.status.size:,} series."
        return verdict, [row_table(title, with_status(columns, result), 200)]
    if evidence.size == 1:
        return f"ln Z = {evidence.item():.3f}.", [
            row_table(title, {"ln Z": (evidence, two_places)} | extra)
        ] * bool(extra)
    verdict = (
        f"The evidence is greatest at {place(evidence, peak(evidence))}: ln Z = "
        f"{float(evidence.max()):.2f}. "
        f"Over {evidence.size:,} settings it falls to {float(evidence.min()):.2f}."
    )
    if evidence.ndim > 1:
        return verdict, [grid_table(title, evidence, two_places, None, peak(evidence))]
    order = np.argsort(-evidence.values)[:12] if evidence.size > 45 else None
    return verdict, [row_table(title, {"ln Z": (evidence, two_places)} | extra, 45, order)]


def summarise_evidence(result: xr.Dataset) -> Summary:
    settings = settings_of(result)
    verdict, tables = _evidence_tables("ln Z", result, {}, {})
    moments = [
        str(name).removesuffix("_mean") for name in result.data_vars if str(name).endswith("_mean")
    ]
    if moments and result.status.size == 1:
        best = result.isel(peak(result.log_evidence))
        rows = [
            [spoken(n), figure(best[f"{n}_mean"], 5), figure(np.sqrt(best[f"{n}_variance"]))]
            for n in moments
        ]
        tables.append(
            Table(
                "Posterior under the prior with the most evidence",
                ["parameter", "mean", "sd"],
                rows,
            )
        )
    prior = (
        spec_text(settings["prior"])
        if settings["prior"]
        else "the default prior, which is taken from the data"
    )
    methods = (
        f"The marginal likelihood of the {settings['model']} model was found in closed form under "
        f"{prior}, in AR(1) noise with rho = {spec_text(settings['rho'])}."
    )
    return Summary(f"Evidence for the {settings['model']} model", verdict, [], tables, methods)


def _log_movement_factor(result: xr.Dataset) -> xr.DataArray | None:
    """For each series, where the only sweep is of widths that start from 0."""
    evidence = result.log_evidence
    swept = [dim for dim in evidence.dims if dim not in result.status.dims]
    if swept != ["width"] or result.width.size < 2 or result.width[0] != 0:
        return None
    with np.errstate(invalid="ignore"):
        moving = evidence.isel(width=slice(1, None)).reduce(np.logaddexp.reduce, "width")
    return moving - np.log(result.width.size - 1) - evidence.isel(width=0, drop=True)


def summarise_track(result: xr.Dataset) -> Summary:
    settings = settings_of(result)
    weighed = (
        {"probability": (result.transition_posterior, percent)}
        if "transition_posterior" in result
        else {}
    )
    moved = _log_movement_factor(result)
    per_series = {} if moved is None else {"Bayes factor for movement": (moved, factor)}
    verdict, tables = _evidence_tables("Evidence for each setting", result, weighed, per_series)
    findings, edge = [], float(result.edge_mass.max())
    if (
        "mean_log_evidence" in result
        and result.mean_log_evidence.size == 1 < result.log_evidence.size
    ):
        findings.append(
            f"Averaged over the settings, ln Z = {result.mean_log_evidence.item():.2f}."
        )
    if moved is not None and moved.size == 1:
        findings.append(f"The Bayes factor for movement against none is {factor(moved.item())}.")
    for name in map(str, result.data_vars):
        values = result[name].values
        if name.startswith("best_") and values.size == 1:
            words = spoken(name).replace("log evidence", "ln Z")
            findings.append(f"Searching between the settings, the {words} is {figure(values, 4)}.")
        if (
            name.startswith(("smoothed_", "filtered_"))
            and name.endswith("_lower")
            and values.ndim == 1
        ):
            stem = name.removesuffix("_lower")
            mean, low, high = (result[f"{stem}_{end}"].values for end in ("mean", "lower", "upper"))
            first, last = (
                f"{figure(mean[n])} ({figure(low[n])} to {figure(high[n])})" for n in (0, -1)
            )
            start, end = map(when, result.time.values[[0, -1]])
            course = f"goes from {first} in {start} to {last} in {end}"
            if np.ptp(mean) <= 1e-6 * np.max(high - low):
                course = f"stays at {last}"
            findings.append(f"The {stem.replace('_', ' ', 1)} {course}.")
    advice = " Widen the grid, unless that edge is a natural bound." * (edge > EDGE)
    whose = ", in the worst series" * (result.status.size > 1)
    if not np.isnan(edge):
        findings.append(
            f"The grid's outermost cells hold {percent(edge)} of the probability{whose}.{advice}"
        )
    if settings["transition"]["kind"] != "Static":
        findings.append(
            "Noise with more memory or scatter than the likelihood allows also counts as movement. "
            "For a trend, `trendscan analyse` gives the verdict."
        )
    methods = (
        f"The parameters of {spec_text(settings['likelihood'])} were updated on a grid, one "
        "observation at a time, "
        f"from the prior {spec_text(settings['prior'])}, moving by "
        f"{spec_text(settings['transition'])} between "
        "observations (after Mark et al. 2018). Posteriors through time are averaged over the "
        "transition's settings, weighted by their evidence."
    )
    return Summary("Have the parameters moved?", verdict, findings, tables, methods)
