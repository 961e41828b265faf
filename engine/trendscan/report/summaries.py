"""Each kind of result in words and tables."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.report.benchmarks import summarise_bench, summarise_comparison
from trendscan.report.verdict import summarise_analyse
from trendscan.report.wording import (
    Summary,
    Table,
    factor,
    figure,
    grid_table,
    peak,
    percent,
    place,
    plane,
    row_table,
    settings_of,
    spec_text,
    spoken,
    sweep_part,
    when,
)

CONFLICT = 0.01
EDGE = 0.05


def summarise(result: xr.Dataset) -> Summary:
    """The verdict, findings, tables and methods of any result."""
    if not isinstance(result, xr.Dataset) or "analysis" not in result.attrs:
        raise InputError("result must be a Dataset that a trendscan analysis returned.")
    summary = SUMMARIES.get(result.attrs["analysis"], _plain)(result)
    summary.title = result.attrs.get("title") or summary.title
    return summary


def _four(value: Any) -> str:
    return "-" if np.isnan(value) else f"{value:.4f}"


def _two(value: Any) -> str:
    return "-" if np.isnan(value) else f"{value:.2f}"


def _with_status(columns: dict, result: xr.Dataset) -> dict:
    return columns if (result.status == "ok").all() else columns | {"status": (result.status, str)}


def _upticks(result: xr.Dataset) -> Summary:
    columns = {
        "P(p > 0.5)": (result.prob_above, _four),
        "P(p >= 0.5)": (1 - result.prob_below, _four),
        "mean": (result.posterior_mean, _four),
        "sd": (result.posterior_sd, _four),
        "ln Z": (result.log_evidence, _two),
    }
    tables = [row_table("Posterior of p, the chance of a rise", _with_status(columns, result), 600)]
    if result.n.size == 1:
        verdict = (
            f"{result.ups.item()} rises in {result.n.item()} changes: a proportion of "
            f"{result.proportion.item():.4f}, with standard error {result.standard_error.item():.4f}."
        )
    else:
        verdict = f"Rises outnumber falls in {int((result.proportion > 0.5).sum()):,} of {result.n.size:,} series."
        counts = {"changes": (result.n, str), "rises": (result.ups, str)}
        counts |= {
            "proportion": (result.proportion, _four),
            "standard error": (result.standard_error, _four),
        }
        tables.insert(0, row_table("Counts", counts, 200))
    caveat = (
        "This test treats rises as independent. Around a level or a trend they alternate, so it "
        "is slow to convince; `trendscan analyse` gives the verdict."
    )
    methods = (
        "Each value was marked as a rise or a fall on the one before, skipping gaps"
        f"{' and ties' * (settings_of(result)['ties'] == 'drop')}. The chance p of a rise was "
        f"updated by Bayes' rule on a grid of {int(result.cells.max())} cells. "
    )
    summary = Summary("Is a rise more likely than a fall?", verdict, [], tables, methods)
    if (part := sweep_part(result)) is not None:
        swept = _sensitivity(part)
        summary.findings += [swept.verdict, *swept.findings]
        summary.tables += swept.tables
        summary.methods += swept.methods
    summary.findings.append(caveat)
    return summary


def _sensitivity(result: xr.Dataset) -> Summary:
    settings, reached = settings_of(result), result.reached
    show = _four if settings["of"] == "upticks" else _two
    goal = f"{result.attrs['conclusion']} above {figure(result.attrs['bar'])}"
    count = int(reached.sum())
    lead = "The conclusion depends on the prior" if 0 < count < reached.size else "The priors agree"
    verdict = f"{lead}: {count:,} of {reached.size:,} reach {goal}."
    findings = [
        f"It ranges from {show(result.conclusion_min.item())} to {show(result.conclusion_max.item())}."
    ]
    sceptic = peak(result.most_sceptical)
    if count and reached.size > 1:
        findings.append(
            f"The most sceptical prior that the data convince has {place(result, sceptic)}."
        )
    if "share" in result:
        findings.append(
            f"Over {settings['replicates']:,} bootstrap replicates, {int((result.share >= 0.5).sum()):,} "
            f"priors reach it at least half the time, and {int((result.share >= 0.95).sum()):,} at least 95% of the time."
        )
    findings.append(
        f"{int((result.conflict < CONFLICT).sum()):,} priors conflict with the data (tail probability under {CONFLICT})."
    )
    if "power_scaled" in result:
        flipped = ((result.power_scaled > result.attrs["bar"]) != reached).any("power")
        by_prior, by_data = (
            int(flipped.sel(component=name).sum()) for name in ("prior", "likelihood")
        )
        findings.append(
            f"Powers of {' and '.join(map(figure, result.power.values))} change the answer for "
            f"{by_prior:,} priors when applied to the prior, and for {by_data:,} when applied to the likelihood."
        )
    if reached.ndim > 1:
        shown = (
            ("Share of replicates that reach the conclusion", result.share, _whole_percent)
            if "share" in result
            else (result.attrs["conclusion"], result.conclusion, show)
        )
        tables = [grid_table(*shown, marks=reached), *_flips(result, sceptic)]
        tables[0].note = f"* the data themselves reach it. {tables[0].note}"
    else:
        columns = {
            "conclusion": (result.conclusion, show),
            "reached": (reached, figure),
            "conflict p": (result.conflict, lambda p: figure(p, 2)),
        }
        tables = [
            row_table(
                "Priors",
                columns
                | (
                    {"replicates reaching it": (result.share, percent)} if "share" in result else {}
                ),
            ),
            *_flips(result, sceptic),
        ]
    swept = "; ".join(
        f"{name} {spec_text(settings[name])}"
        for name in ("model", "prior", "scale", "rho")
        if name in settings
    )
    methods = f"The {settings['of']} analysis was repeated over: {swept}. Conflict is the prior predictive probability of data as unusual as these."
    if "share" in result:
        methods += (
            f" It was repeated on {settings['replicates']:,} replicates of {spec_text(settings['bootstrap'])} with seed "
            f"{result.attrs['seed']}; the shares have a Monte Carlo error of at most {percent(result.share_error.max())}."
        )
    return Summary("Does the answer depend on the prior?", verdict, findings, tables, methods)


def _whole_percent(value: Any) -> str:
    return f"{100 * value:.0f}%"


def _flips(result: xr.Dataset, through: dict) -> list[Table]:
    """The stretches of the first dimension in which the conclusion is reached."""
    if not result.flips.any() or result[result.reached.dims[0]].dtype.kind not in "fiu":
        return []
    cut, where = plane(result.reached, through)
    along, labels = cut.dims[0], cut[cut.dims[0]].values

    def stretches(reached: np.ndarray) -> str:
        runs = [
            [n for n, _ in run]
            for held, run in itertools.groupby(enumerate(reached), lambda pair: pair[1])
            if held
        ]
        return (
            ", ".join(f"{figure(labels[run[0]])} to {figure(labels[run[-1]])}" for run in runs)
            or "nowhere"
        )

    others = cut.isel({along: 0}, drop=True)
    words = others.copy(
        data=np.reshape(
            [stretches(line) for line in cut.values.reshape(len(labels), -1).T], others.shape
        )
    )
    table = row_table(
        "Where the conclusion flips", {f"reached at {spoken(along)}": (words, str)}, 7
    )
    table.note = f"At {where}." if where else ""
    return [table]


def _evidence_tables(title: str, result: xr.Dataset, extra: dict) -> tuple[str, list[Table]]:
    """A sentence on the best setting, and the evidence as a table."""
    evidence = result.log_evidence
    if result.status.size > 1:
        swept = [dim for dim in evidence.dims if dim not in result.status.dims]
        columns = {"greatest ln Z": (evidence.max(swept, skipna=False), _two)}
        return f"Evidence for {result.status.size:,} series.", [
            row_table(title, _with_status(columns, result), 200)
        ]
    if evidence.size == 1:
        return f"ln Z = {evidence.item():.3f}.", [
            row_table(title, {"ln Z": (evidence, _two)} | extra)
        ] * bool(extra)
    verdict = (
        f"The evidence is greatest at {place(evidence, peak(evidence))}: ln Z = {float(evidence.max()):.2f}. "
        f"Over {evidence.size:,} settings it falls to {float(evidence.min()):.2f}."
    )
    if evidence.ndim > 1:
        return verdict, [grid_table(title, evidence, _two)]
    order = np.argsort(-evidence.values)[:12] if evidence.size > 45 else None
    return verdict, [row_table(title, {"ln Z": (evidence, _two)} | extra, 45, order)]


def _evidence(result: xr.Dataset) -> Summary:
    settings = settings_of(result)
    verdict, tables = _evidence_tables("ln Z", result, {})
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


def _track(result: xr.Dataset) -> Summary:
    settings = settings_of(result)
    weighed = (
        {"probability": (result.transition_posterior, percent)}
        if "transition_posterior" in result
        else {}
    )
    verdict, tables = _evidence_tables("Evidence for each setting", result, weighed)
    findings, edge = [], float(result.edge_mass.max())
    if (
        "mean_log_evidence" in result
        and result.mean_log_evidence.size == 1 < result.log_evidence.size
    ):
        findings.append(
            f"Averaged over the settings, ln Z = {result.mean_log_evidence.item():.2f}."
        )
    if (
        "width" in result.dims
        and result.log_evidence.ndim == 1 < result.width.size
        and result.width[0] == 0
    ):
        moving = np.logaddexp.reduce(result.log_evidence.values[1:]) - np.log(result.width.size - 1)
        findings.append(
            f"The Bayes factor for movement against none is {factor(moving - result.log_evidence.values[0])}."
        )
    for name in map(str, result.data_vars):
        values = result[name].values
        if name.startswith("best_") and values.size == 1:
            findings.append(f"By gradient, the {spoken(name)} is {figure(values.item(), 4)}.")
        if (
            name.startswith(("smoothed_", "filtered_"))
            and name.endswith("_lower")
            and values.ndim == 1
        ):
            stem = name.removesuffix("_lower")
            mean, low, high = (result[f"{stem}_{end}"].values for end in ("mean", "lower", "upper"))
            ends = [
                f"{figure(mean[n])} ({figure(low[n])} to {figure(high[n])}) at {when(result.time.values[n])}"
                for n in (0, -1)
            ]
            findings.append(f"The {stem.replace('_', ' ', 1)} goes from {ends[0]} to {ends[1]}.")
    advice = " Widen the grid, unless that edge is a natural bound." * (edge > EDGE)
    findings.append(
        f"{percent(edge)} of the probability lies in the grid's outermost cells.{advice}"
    )
    methods = (
        f"The parameters of {spec_text(settings['likelihood'])} were updated on a grid, one observation at a time, "
        f"from the prior {spec_text(settings['prior'])}, moving by {spec_text(settings['transition'])} between "
        "observations (after Mark et al. 2018). Posteriors through time are averaged over the "
        "transition's settings, weighted by their evidence."
    )
    return Summary("Have the parameters moved?", verdict, findings, tables, methods)


def _with_error(
    result: xr.Dataset, name: str, error: str, show: Callable[[Any], str]
) -> tuple[xr.DataArray, Any]:
    return (
        result[name] + 1j * result[error],
        lambda z: (
            "not reached" if np.isnan(z) else f"{show(z.real)} ± {show(float(f'{z.imag:.1g}'))}"
        ),
    )


def _power(result: xr.Dataset) -> Summary:
    settings, tables = settings_of(result), []
    target, surface = f"{100 * settings['target']:g}% power", result.power
    rates = {
        "power": _with_error(result, "power", "standard_error", percent),
        "false alarms": _with_error(result, "false_alarm_rate", "false_alarm_error", percent),
    }
    if "stopped_by" in result:
        rates["stopped by then"] = _with_error(result, "stopped_by", "stopped_by_error", percent)
        rates["misled by then"] = _with_error(
            result, "misleading_rate", "misleading_error", percent
        )
    verdict = f"Power ranges from {percent(surface.min())} to {percent(surface.max())}."
    if surface.size == 1:
        verdict = f"The power is {percent(surface.item())}."
    if "years_needed" in result:
        years = result.years_needed
        then = result.false_alarm_rate.sel(
            n=years.fillna(result.n[-1]), method="backfill"
        ).drop_vars("n")
        columns = {
            "years": _with_error(result, "years_needed", "years_needed_error", figure),
            "false alarms then": (then, percent),
        }
        tables += [row_table(f"Years needed for {target}", columns, 60)] * (years.size > 1)
        low, high = (figure(reduce.reduce(years.values, None)) for reduce in (np.fmin, np.fmax))
        if years.isnull().all():
            verdict = f"No record of up to {int(result.n[-1])} years gives {target}. {verdict}"
        else:
            verdict = f"{target} takes {low if low == high else f'{low} to {high}'} years"
            verdict += " or fewer, the least tried" * bool((years == result.n[0]).all())
            verdict += (
                f"; {int(years.isnull().sum())} of {years.size} settings need over {int(result.n[-1])}."
                if years.isnull().any()
                else "."
            )
    for name in (
        str(name)
        for name in result.data_vars
        if str(name).startswith("detectable_") and not str(name).endswith("_error")
    ):
        tables.append(
            row_table(
                f"Smallest {spoken(name)} at {target}",
                {"size": _with_error(result, name, f"{name}_error", figure)},
                12,
            )
        )
    lengths = result.sizes.get("n", 1)
    shown = (
        {
            "n": np.linspace(
                0, lengths - 1, min(lengths, max(3, 24 * lengths // surface.size, 1), 12)
            )
            .round()
            .astype(int)
        }
        if "n" in result.dims
        else {}
    )
    tables.append(
        row_table(
            "Power and false alarms",
            {k: (a.isel(shown), show) for k, (a, show) in rates.items()},
            60,
        )
    )
    worst = float(result.false_alarm_rate.max())
    findings = [
        f"Without the trend, false alarms range from {percent(result.false_alarm_rate.min())} to {percent(worst)}."
    ]
    if worst > 0.075 and settings["false_alarm"] is None:
        findings.append(
            "Power means little at that false-alarm rate; --false-alarm 0.05 calibrates each threshold."
        )
    calibration = (
        f" Thresholds were set to a false-alarm rate of {settings['false_alarm']} on separate draws."
        * bool(settings["false_alarm"])
    )
    methods = (
        f"{settings['replicates']:,} series per setting were drawn from {spec_text(settings['source'])} with seed "
        f"{result.attrs['seed']}, and tested by {spec_text(settings['detector'])}. False alarms are "
        f"detections in the same draws without the trend.{calibration} Errors are Monte Carlo standard errors."
    )
    return Summary("How long a record would it take?", verdict, findings, tables, methods)


def _plain(result: xr.Dataset) -> Summary:
    """Any other result: a table for each set of dimensions."""
    groups: dict[tuple, dict] = {}
    for name, array in result.data_vars.items():
        if not str(name).endswith("_posterior"):
            groups.setdefault(array.dims, {})[spoken(name)] = (
                array,
                lambda value: figure(value, 4),
            )
    tables = [row_table("", columns) for columns in groups.values()]
    name, settings = result.attrs["analysis"], settings_of(result)
    given = ", ".join(
        f"{key} {spec_text(value)}"
        for key, value in settings.items()
        if value not in (None, [], name)
    )
    return Summary(
        f"Results of {name}", "", [], tables, f"trendscan's {name} analysis was run with {given}."
    )


SUMMARIES: dict[str, Callable[[xr.Dataset], Summary]] = {
    "analyse": summarise_analyse,
    "upticks": _upticks,
    "sensitivity": _sensitivity,
    "evidence": _evidence,
    "track": _track,
    "power": _power,
    "bench": summarise_bench,
    "bench comparison": summarise_comparison,
}
