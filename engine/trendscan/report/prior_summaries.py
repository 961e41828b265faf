"""Up-tick and sensitivity results in words."""

import itertools
from typing import Any

import numpy as np
import xarray as xr

from trendscan.report.wording import (
    Summary,
    Table,
    analysed,
    caption,
    factor,
    figure,
    four_places,
    grid_table,
    per_year,
    percent,
    plane,
    row_table,
    settings_of,
    shown_position,
    spec_text,
    spoken,
    sweep_part,
    tally,
    two_places,
    with_status,
)

CONFLICT = 0.01
AS_ODDS = ("ln Bayes factor", "ln posterior odds")


def summarise_upticks(result: xr.Dataset) -> Summary:
    columns = {
        "P(p > 0.5)": (result.prob_above, four_places),
        "P(p >= 0.5)": (1 - result.prob_below, four_places),
        "mean": (result.posterior_mean, four_places),
        "sd": (result.posterior_sd, four_places),
        "ln Z": (result.log_evidence, two_places),
    }
    tables = [row_table("Posterior of p, the chance of a rise", with_status(columns, result), 600)]
    if result.n.size == 1:
        verdict = (
            f"{result.ups.item()} rises in {result.n.item()} changes: a proportion of "
            f"{result.proportion.item():.4f}, with standard error "
            f"{result.standard_error.item():.4f}."
        )
    else:
        verdict = (
            f"Rises outnumber falls in {int((result.proportion > 0.5).sum()):,} of "
            f"{int(analysed(result).sum()):,} series."
            if analysed(result).any()
            else "No series could be analysed."
        )
        counts: dict[str, Any] = {"changes": (result.n, str), "rises": (result.ups, str)}
        counts |= {
            "proportion": (result.proportion, four_places),
            "standard error": (result.standard_error, four_places),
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
        swept = summarise_sensitivity(part)
        summary.findings += [swept.verdict, *swept.findings]
        summary.tables += swept.tables
        summary.methods += swept.methods
    summary.findings.append(caveat)
    return summary


def _agreement(result: xr.Dataset) -> str:
    name, bar = result.attrs["conclusion"], result.attrs["bar"]
    goal = f"{name} above {figure(bar)}"
    if name.startswith(AS_ODDS):
        goal = f"{'a ' * ('factor' in name)}{name.removeprefix('ln ')} above {factor(bar)}"
    count, size = int(result.reached.sum()), result.reached.size
    if size == 1:
        return f"The one prior given {'reaches' if count else 'does not reach'} {goal}."
    lead = "The conclusion depends on the prior" if 0 < count < size else "The priors agree"
    return f"{lead}: {count:,} of {size:,} {'reaches' if count == 1 else 'reach'} {goal}."


def summarise_sensitivity(result: xr.Dataset) -> Summary:
    settings, reached = settings_of(result), result.reached
    show: Any = four_places if settings["of"] == "upticks" else two_places
    name, title = result.attrs["conclusion"], "conclusion"
    if name.startswith(AS_ODDS):
        title, show = " ".join(name.split()[1:3]), factor
        name = f"the {name.removeprefix('ln ')}"
    verdict = _agreement(result)
    low, high = (show(result[f"conclusion_{end}"].item()) for end in ("min", "max"))
    span = f"is {low}" if low == high else f"ranges from {low} to {high}"
    findings = [f"The conclusion, {name}, {span}."]
    if settings["of"] == "slope":
        verdict += " That is for one straight line; `analyse` also weighs bends and steps."
        findings.append(f"The priors are on the rate, in {per_year(result)}.")
    findings += _most_influential(result) + _bounds(result)
    sceptic = shown_position(result)
    if result.most_sceptical.any() and reached.size > 1:
        findings.append(
            f"The most sceptical prior that the data convince: {caption(result, sceptic)}."
        )
    if "share" in result:
        findings.append(
            f"Over {settings['replicates']:,} bootstrap replicates, "
            f"{tally((result.share >= 0.5).sum(), 'prior reaches', 'priors reach')} it at least "
            f"half the time, and {int((result.share >= 0.95).sum()):,} at least 95% of the time."
        )
    about = " about the size of a trend" * (settings["of"] in ("compare", "slope"))
    findings.append(
        f"{tally((result.conflict < CONFLICT).sum(), 'prior conflicts', 'priors conflict')} with "
        f"the data{about} (tail probability under {CONFLICT})."
    )
    if "power_scaled" in result:
        scaled = result.power_scaled
        flipped = (((scaled > result.attrs["bar"]) != reached) & scaled.notnull()).any("power")
        by_prior, by_data = (
            int(flipped.sel(component=part).sum()) for part in ("prior", "likelihood")
        )
        findings.append(
            "Giving the prior less or more weight (powers of "
            f"{' and '.join(map(figure, result.power.values))}) changes the answer for "
            f"{tally(by_prior, 'prior', 'priors')}; doing so to the data changes it for "
            f"{by_data:,}."
        )
    if reached.ndim > 1:
        if "share" in result:
            title = "Share of replicates that reach the conclusion"
            table = grid_table(title, result.share, lambda share: f"{share:.0%}", reached, sceptic)
        else:
            table = grid_table(f"Conclusion: {name}", result.conclusion, show, reached, sceptic)
        tables = [table, *_flips(result, sceptic)]
        tables[0].note = f"* the data themselves reach it. {tables[0].note}"
    else:
        columns = {
            title: (result.conclusion, show),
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
        for name in ("model", "prior", "scale", "noise", "rho", "change_prior", "models")
        if settings.get(name) is not None
    )
    methods = (
        f"The {settings['of']} analysis was repeated over: {swept}. Conflict is the prior "
        "predictive probability of data as unusual as these."
    )
    if "share" in result:
        methods += (
            f" It was repeated on {settings['replicates']:,} replicates of "
            f"{spec_text(settings['bootstrap'])} with seed "
            f"{result.attrs['seed']}; the shares have a Monte Carlo error of at most "
            f"{percent(result.share_error.max())}."
        )
    return Summary("Does the answer depend on the prior?", verdict, findings, tables, methods)


def _most_influential(result: xr.Dataset) -> list[str]:
    if "influence" not in result or result.influence.size < 2:
        return []
    as_odds = result.attrs["conclusion"].startswith(AS_ODDS)
    each = [
        f"{spoken(name)} ({f'{factor(size)}-fold' if as_odds else f'by {figure(size, 2)}'})"
        for name, size in zip(result.choice.values, result.influence.values, strict=True)
    ]
    found = f"The choice that moves it most is {each[0]}, then {', then '.join(each[1:])}."
    if "phi_a" in result.dims:
        found += " A larger phi a is a prior that expects longer memory in the noise."
    return [found]


def _bounds(result: xr.Dataset) -> list[str]:
    if "log_bayes_factor_bound" not in result:
        return []
    share, chance = settings_of(result)["epsilon"], result.contaminated_prob_above_min
    of_all, unimodal = (
        factor(result[f"log_bayes_factor{kind}_bound"].max()) for kind in ("", "_unimodal")
    )
    low, high = percent(chance.min()), percent(result.contaminated_prob_above_max.max())
    return [
        f"No prior on the rate gives a Bayes factor above {of_all}, and none that is symmetric and "
        f"unimodal about 0 gives one above {unimodal}.",
        f"If {share:.0%} of each prior may be anything at all, the chance that the rate is above 0 "
        f"lies between {low} and {high}.",
    ]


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
            ", ".join(
                " to ".join(figure(labels[n]) for n in sorted({run[0], run[-1]})) for run in runs
            )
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
