"""Figures with a time axis: fits, up-ticks and moving parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from trendscan.errors import InputError
from trendscan.report.drawing import (
    COLOURS,
    canvas,
    draw_data,
    draw_map,
    draw_sweep,
    text,
    value_label,
)
from trendscan.report.sweep_figures import draw_conclusion, draw_share
from trendscan.report.wording import (
    figure,
    peak,
    per_year,
    percent,
    place,
    settings_of,
    spaced,
    sweep_part,
)


def _needs(result: xr.Dataset, name: str, extra: str) -> None:
    if name not in result:
        raise InputError(f"this figure needs the extra {extra!r}; run the analysis again with it.")


def _band(axes: Axes, result: xr.Dataset, name: str, label: str) -> None:
    axes.fill_between(
        result.time, result[f"{name}_lower"], result[f"{name}_upper"], alpha=0.25, linewidth=0
    )
    axes.plot(result.time, result[name], color=COLOURS[0], label=label)


def fit_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """The data with the curve or the forecast; then the rate and the change point, if found."""
    result = result.squeeze()
    if result.probability.ndim > 1:
        return many_figure(result) if "verdict" in result else _probability_figure(result)
    rows = ["data"] + [name for name in ("rate", "change_point_posterior") if name in result]
    drawn, axes = canvas(
        [[row] for row in rows],
        1.6 + 1.7 * len(rows),
        sharex=True,
        height_ratios=[2, 1, 1][: len(rows)],
    )
    curve = "forecast" if "forecast" in result else "fit"
    _needs(result, curve, "fit")
    if y is not None:
        draw_data(axes["data"], y)
    _band(
        axes["data"],
        result,
        curve,
        f"model-averaged {curve}, with {100 * settings_of(result)['level']:g}% band",
    )
    axes["data"].set(ylabel=value_label(result))
    axes["data"].legend()
    if "rate" in axes:
        _band(axes["rate"], result, "rate", "")
        axes["rate"].axhline(0, color="0.5", linewidth=0.5)
        axes["rate"].set(title="Rate of change", ylabel=text(per_year(result)))
    if last := axes.get("change_point_posterior"):
        joint = result.change_point_posterior * result.probability
        for name, colour in zip(
            joint.model.values[joint.any("change_point_grid")], COLOURS[1:], strict=False
        ):
            label = f"{name} ({percent(result.probability.sel(model=name))})"
            last.fill_between(
                joint.change_point_grid,
                joint.sel(model=name),
                step="mid",
                color=colour,
                alpha=0.7,
                linewidth=0,
                label=label,
            )
        last.set(title="Change point", ylabel="probability", ylim=(0, None))
        last.legend()
    axes[rows[-1]].set_xlabel("year")
    return drawn


def _probability_figure(result: xr.Dataset) -> Figure:
    drawn, axes = canvas([["all"]], 4)
    draw_sweep(axes["all"], result.probability, "probability")
    return drawn


def _geography(result: xr.Dataset) -> list[Any]:
    """The names of the longitude and latitude coordinates, where there are both."""
    found = [
        [name for name in result.coords if str(name).lower() in names]
        for names in (("lon", "long", "longitude"), ("lat", "latitude"))
    ]
    return [names[0] for names in found] if all(found) else []


def many_figure(result: xr.Dataset) -> Figure:
    """Maps for a grid of series, and otherwise a ranked plot, with a map of any stations."""
    evidence, rate, flagged = (
        result.log_trend_factor / np.log(10),
        result.current_rate,
        result.verdict == "trend",
    )
    reach = float(np.nanquantile(np.append(np.abs(rate.values), 0), 0.98)) or 1.0
    rates: dict[str, Any] = {"cmap": "RdBu_r", "norm": Normalize(-reach, reach)}
    where, unit = _geography(result), f"rate now, {per_year(result)}"
    if evidence.ndim == 2:
        order = where if set(where) == set(evidence.dims) else evidence.dims[::-1]
        drawn, axes = canvas([["evidence"], ["rate"]], 7)
        draw_map(
            axes["evidence"],
            evidence.transpose(*order),
            "log10 Bayes factor for a trend",
            cmap="PuOr_r",
            vmin=-2,
            vmax=2,
            extend="both",
        )
        x, y = draw_map(axes["rate"], rate.transpose(*order), unit, extend="both", **rates)
        across, up = np.nonzero(flagged.transpose(*order).values)
        axes["rate"].scatter(
            x[across], y[up], min(6, 4000 / flagged.size), "k", linewidths=0, rasterized=True
        )
        axes["evidence"].set(title="Evidence", facecolor="0.8")
        axes["rate"].set(title="Current rate; dots mark a Bayes factor above 3", facecolor="0.8")
        return drawn
    mapped = bool(where) and evidence.ndim == 1
    drawn, axes = canvas([["evidence", "rate"], *[["map", "map"]] * mapped], 3.8 + 4 * mapped)
    for name, values in (("evidence", evidence), ("rate", rate)):
        order = np.argsort(values.values, None)[: int(values.count())]
        order = order[spaced(len(order), 2000)] if len(order) else order
        rank, colours = (
            np.linspace(1, int(values.count()), len(order)),
            np.where(flagged.values.ravel()[order], COLOURS[1], "0.6"),
        )
        if name == "rate":
            ends = (
                result[f"current_rate_{end}"].values.ravel()[order] for end in ("lower", "upper")
            )
            axes[name].vlines(rank, *ends, colours, alpha=0.35, linewidth=0.8)
        axes[name].scatter(rank, values.values.ravel()[order], 8, colours, linewidths=0)
        axes[name].axhline(np.log10(3) * (name == "evidence"), color="0.4", linewidth=0.5)
        axes[name].set_xlabel("series, ranked")
    axes["evidence"].set(
        title="Evidence; orange is a Bayes factor above 3", ylabel="log10 Bayes factor for a trend"
    )
    axes["rate"].set(title="Current rate, with credible intervals", ylabel=text(unit))
    if mapped:
        x, y = (result[name] for name in where)
        dots = axes["map"].scatter(
            x,
            y,
            np.where(flagged, 55, 18),
            rate,
            edgecolors=np.where(flagged, "k", "0.6"),
            linewidths=0.6,
            **rates,
        )
        drawn.colorbar(dots, ax=axes["map"], label=text(unit), extend="both")
        aspect = 1 / max(0.2, np.cos(np.radians(float(y.mean()))))
        axes["map"].set(
            title="Stations; large circles have a trend", xlabel="longitude", ylabel="latitude"
        )
        axes["map"].set_aspect(aspect, "datalim")
    return drawn


def _each(array: xr.DataArray, kept: tuple, most: int = 6) -> Iterator[tuple[str, xr.DataArray]]:
    """A few labelled slices over every dimension but the `kept` ones."""
    dims = [dim for dim in array.dims if dim not in kept]
    shape = [array.sizes[dim] for dim in dims]
    for flat in spaced(int(np.prod(shape)), most):
        index = dict(zip(dims, map(int, np.unravel_index(flat, shape)), strict=True))
        label = (
            figure(array[dims[0]].values[flat])
            if len(dims) == 1 and array[dims[0]].dtype.kind in "UO"
            else place(array, index)
        )
        yield text(label), array.isel(index)


def draw_beliefs(axes: Axes, posterior: xr.DataArray, prior: xr.DataArray | None) -> list:
    """Posteriors as solid lines, and their priors as dashed ones. Returns the solid lines."""
    width, lines = np.gradient(posterior.p_grid.values), []
    for label, mass in _each(posterior, ("p_grid",)):
        lines += axes.plot(mass.p_grid, mass / width, label=label)
    for line, (_, mass) in zip(
        lines, _each(prior, ("p_grid",)) if prior is not None else (), strict=False
    ):
        axes.plot(mass.p_grid, mass / width, "--", color=line.get_color(), linewidth=0.8)
    axes.axvline(0.5, color="0.6", linewidth=0.5)
    axes.set(xlabel="p, the chance of a rise", ylabel="density", xlim=(0, 1), ylim=(0, None))
    if len(lines) > 1:
        axes.legend(loc="upper left")
    return lines


def upticks_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """The series, priors and posteriors, and the sweep as a map; or a column for each of a few series."""
    _needs(result, "p_posterior", "posterior")
    if result.n.size > 1:
        return _upticks_side_by_side(result)
    sweep = sweep_part(result)
    lower = ["beliefs", "sweep" if sweep is not None else "beliefs"]
    drawn, axes = canvas(
        [["data", "data"]] * (y is not None) + [lower], 3.4 + 2.8 * (y is not None)
    )
    if y is not None:
        draw_data(axes["data"], y, markersize=0)
        values = y.values.ravel()
        for mark, colour, label, chosen in (
            ("^", COLOURS[1], "rise", np.diff(values) > 0),
            ("v", COLOURS[0], "fall", np.diff(values) < 0),
        ):
            axes["data"].plot(
                y.time[1:][chosen],
                values[1:][chosen],
                mark,
                color=colour,
                markersize=3,
                label=label,
            )
        axes["data"].set(
            title=f"{result.ups.item()} rises in {result.n.item()} changes",
            xlabel="year",
            ylabel=value_label(result),
        )
        axes["data"].legend()
    draw_beliefs(axes["beliefs"], result.p_posterior.squeeze(result.n.dims), result.get("p_prior"))
    axes["beliefs"].set_title("Priors (dashed) and posteriors")
    if sweep is not None:
        (draw_share if "share" in sweep else draw_conclusion)(axes["sweep"], sweep)
    return drawn


def _upticks_side_by_side(result: xr.Dataset) -> Figure:
    if result.n.size > 4:
        drawn, axes = canvas([["all"]], 4)
        for label, chance in _each(result.prob_above, result.n.dims):
            axes["all"].plot(np.sort(chance.values, None), ".", markersize=4, label=label)
        axes["all"].set(xlabel="series, ranked", ylabel="P(p > 0.5)")
        axes["all"].legend()
        return drawn
    rows = ["beliefs"] + ["history"] * ("prob_below_history" in result)
    drawn, axes = canvas(
        [[f"{row} {n}" for n in range(result.n.size)] for row in rows], 3.1 * len(rows)
    )
    for number, (label, count) in enumerate(_each(result.n, ())):
        one = result.isel(
            dict(zip(result.n.dims, np.unravel_index(number, result.n.shape), strict=True))
        )
        draw_beliefs(axes[f"beliefs {number}"], one.p_posterior, result.get("p_prior"))
        axes[f"beliefs {number}"].set_title(
            f"{label}: {one.ups.item()} rises in {count.item()} changes"
        )
        if history := axes.get(f"history {number}"):
            begun = np.abs(one.log_evidence_history) > 1e-9
            for _, chance in _each((1 - one.prob_below_history).where(begun), ("time",)):
                history.plot(chance.time, chance, linewidth=1)
            history.axhline(0.95, color="0.6", linewidth=0.5)
            history.set(xlabel="year", ylabel="P(p ≥ 0.5) so far", ylim=(0, 1.02))
    return drawn


def track_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """Each parameter's posterior through time, and the evidence over the transition's settings."""
    kind = "smoothed" if any(str(name).startswith("smoothed_") for name in result) else "filtered"
    names = [
        str(n)[len(kind) + 1 : -len("_posterior")]
        for n in result
        if str(n).startswith(kind) and str(n).endswith("_posterior")
    ]
    evidence = result.log_evidence
    if not names and evidence.size == 1:
        _needs(result, "", "smoothed")
    rows = names + ["evidence"] * (evidence.size > 1)
    drawn, axes = canvas(
        [[f" {row}" if row in names else row] for row in rows], 0.4 + 2.5 * len(rows)
    )
    for name in names:
        panel, stem = axes[f" {name}"], f"{kind}_{name}"
        first = dict.fromkeys(result[f"{stem}_mean"].dims[:-1], 0)
        one, grid = result.isel(first), result[f"{name}_grid"].values
        mass = one[f"{stem}_posterior"]
        draw_map(
            panel,
            mass / mass.max(f"{name}_grid"),
            "relative probability",
            cmap="Blues",
            vmin=0,
            vmax=1.3,
        )
        panel.plot(one.time, one[f"{stem}_mean"], color=COLOURS[1], label="posterior mean")
        panel.plot(
            one.time,
            np.c_[one[f"{stem}_lower"], one[f"{stem}_upper"]],
            color=COLOURS[1],
            linewidth=0.5,
        )
        low, high = float(one[f"{stem}_lower"].min()), float(one[f"{stem}_upper"].max())
        if y is not None and name in ("mean", "rate") and not first:
            draw_data(panel, y, linewidth=0, color="0.15")
            low, high = min(low, float(y.min())), max(high, float(y.max()))
        margin = 0.15 * (high - low) + grid[1] - grid[0]
        title = f"{kind.capitalize()} posterior of {name}" + f", for {place(result, first)}" * bool(
            first
        )
        panel.set(
            title=text(title),
            xlabel="year",
            ylabel=text(name),
            ylim=(max(low - margin, grid[0]), min(high + margin, grid[-1])),
        )
    if "evidence" in axes:
        draw_sweep(axes["evidence"], evidence, "ln Z", peak(evidence))
        axes["evidence"].set_title("Evidence for each setting")
    return drawn
