"""Figures of the model comparison: one series' fit, or many series' evidence."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from trendscan.report.drawing import (
    COLOURS,
    canvas,
    draw_data,
    draw_map,
    draw_sweep,
    mark_outliers,
    needs,
    text,
    value_label,
)
from trendscan.report.wording import (
    figure,
    headline_rate,
    per_decade,
    percent,
    settings_of,
    spaced,
)

MAX_NAMED = 20
PANELS = ("rate", "change_point_posterior", "crossing_probability")


def _band(axes: Axes, result: xr.Dataset, name: str, label: str, times: int = 1) -> None:
    result = times * result[[name, f"{name}_lower", f"{name}_upper"]]
    axes.fill_between(
        result.time, result[f"{name}_lower"], result[f"{name}_upper"], alpha=0.25, linewidth=0
    )
    axes.plot(result.time, result[name], color=COLOURS[0], label=label)


def fit_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """The data with the curve or the forecast; then the rate and the change point, if found."""
    result = result.squeeze(
        [dim for dim, size in result.sizes.items() if size == 1 and "time" not in str(dim)]
    )
    if result.probability.ndim > 1:
        return many_figure(result) if "verdict" in result else _probability_figure(result)
    rows = ["data"] + [name for name in PANELS if name in result]
    drawn, axes = canvas(
        [[row] for row in rows],
        1.6 + 1.7 * len(rows),
        sharex=True,
        height_ratios=[2, 1, 1][: len(rows)],
    )
    curve = "forecast" if "forecast" in result else "fit"
    needs(result, curve, "fit")
    label = None
    if "adjusted" in result:
        adjusted = result.adjusted.rename({result.adjusted.dims[0]: "time"})
        if y is not None:
            observed = y.sel(time=slice(adjusted.time[0], adjusted.time[-1]))
            draw_data(axes["data"], observed, color=COLOURS[4], alpha=0.6, label="as observed")
        y, label = adjusted, "with the covariates at their mean"
    if y is not None:
        draw_data(
            axes["data"], y.where(~y.time.isin(result.get("set_aside_time", []))), label=label
        )
    _band(
        axes["data"],
        result,
        curve,
        f"model-averaged {curve}, with {100 * settings_of(result)['level']:g}% band",
    )
    if result.get("set_aside", 0) > 0:
        mark_outliers(axes["data"], result)
    axes["data"].set(ylabel=value_label(result))
    axes["data"].legend()
    if "rate" in axes:
        _band(axes["rate"], result, "rate", "", 10)
        axes["rate"].axhline(0, color="0.5", linewidth=0.5)
        axes["rate"].set(title="Rate of change", ylabel=text(per_decade(result)))
    if crossing := axes.get("crossing_probability"):
        chances = result.crossing_probability.transpose(..., "time").values
        each = zip(
            np.atleast_1d(settings_of(result)["threshold"]), np.atleast_2d(chances), strict=True
        )
        for (threshold, chance), colour in zip(each, COLOURS[1:], strict=False):
            axes["data"].axhline(threshold, color=colour, linewidth=0.7, linestyle="--")
            crossing.plot(result.time, chance, color=colour, label=f"{threshold:g}")
        crossing.set(title="The curve has crossed", ylabel="probability", ylim=(0, 1.02))
        crossing.legend(loc="upper left")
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
        top = max(1.05 * float(joint.max()), 0.01)  # a negligible model should look it
        last.set(title="Change point", ylabel="probability", ylim=(0, top))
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


def _reach(values: xr.DataArray, share: float) -> float:
    """A size that few values exceed, so that those few do not flatten the rest."""
    return float(np.nanquantile(np.append(np.abs(values.values), 0), share)) or 1.0


def _colours(rates: xr.DataArray) -> dict[str, Any]:
    return {"cmap": "RdBu_r", "norm": Normalize(-_reach(rates, 0.98), _reach(rates, 0.98))}


def many_figure(result: xr.Dataset) -> Figure:
    """Maps for a grid of series, and otherwise a ranked plot, with a map of any stations."""
    shown, words = headline_rate(result)
    evidence, rate, flagged = (
        result.log_trend_factor / np.log(10),
        10 * result[shown],
        result.verdict == "trend",
    )
    where, unit = _geography(result), f"{words}, {per_decade(result)}"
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
        x, y = draw_map(axes["rate"], rate.transpose(*order), unit, extend="both", **_colours(rate))
        across, up = np.nonzero(flagged.transpose(*order).values)
        axes["rate"].scatter(
            x[across], y[up], min(6, 4000 / flagged.size), "k", linewidths=0, rasterized=True
        )
        axes["evidence"].set(title="Evidence", facecolor="0.8")
        axes["rate"].set(
            title=f"{words.capitalize()}; dots mark a Bayes factor above 3", facecolor="0.8"
        )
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
            low, high = (
                10 * result[f"{shown}_{end}"].values.ravel()[order] for end in ("lower", "upper")
            )
            axes[name].vlines(rank, low, high, colours.tolist(), alpha=0.35, linewidth=0.8)
        axes[name].scatter(rank, values.values.ravel()[order], 8, colours, linewidths=0)
        axes[name].axhline(np.log10(3) * (name == "evidence"), color="0.4", linewidth=0.5)
        axes[name].set_xlabel("series, ranked")
        if values.ndim == 1 and len(order) <= MAX_NAMED:
            names = [text(figure(label)) for label in values[values.dims[0]].values[order]]
            axes[name].set_xticks(rank, names, rotation=60, ha="right", rotation_mode="anchor")
    widest = max(
        1.1 * _reach(rate, 1),
        *(_reach(10 * result[f"{shown}_{end}"], 0.9) for end in ("lower", "upper")),
    )
    bottom, top = axes["rate"].get_ylim()
    axes["rate"].set_ylim(max(bottom, -1.2 * widest), min(top, 1.2 * widest))
    axes["evidence"].set(
        title="Evidence; orange is a Bayes factor above 3", ylabel="log10 Bayes factor for a trend"
    )
    axes["rate"].set(title=f"{words.capitalize()}, with credible intervals", ylabel=text(unit))
    if mapped:
        x, y = (result[name] for name in where)
        dots = axes["map"].scatter(
            x,
            y,
            np.where(flagged, 55, 18),
            rate,
            edgecolors=np.where(flagged, "k", "0.6").tolist(),
            linewidths=0.6,
            **_colours(rate),
        )
        drawn.colorbar(dots, ax=axes["map"], label=text(unit), extend="both")
        aspect = 1 / max(0.2, np.cos(np.radians(float(y.mean()))))
        axes["map"].set(
            title="Stations; large circles have a trend", xlabel="longitude", ylabel="latitude"
        )
        axes["map"].set_aspect(aspect, "datalim")
    return drawn
