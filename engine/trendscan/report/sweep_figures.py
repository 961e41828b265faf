"""Figures over swept settings: sensitivity, evidence and slope."""

import itertools

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trendscan.report.drawing import COLOURS, canvas, draw_sweep, text
from trendscan.report.wording import (
    peak,
    place,
    plane,
    shown_position,
)

EVIDENCE_DEPTH = 12  # how far below its peak ln Z is still told apart by colour


def _mark_flips(axes: Axes, result: xr.Dataset, centres: tuple) -> None:
    """Outline where the data reach the conclusion, and star the most sceptical such prior."""
    through = shown_position(result)
    margin, sceptic = (
        plane(a.squeeze(drop=True), through)[0].values
        for a in (result.conclusion - result.attrs["bar"], result.most_sceptical)
    )
    if len(centres) == 1:
        for x in centres[0][np.atleast_1d(sceptic)]:
            axes.axvline(x, color=COLOURS[1], linewidth=0.8)
        return
    if margin.min() < 0 < margin.max():
        axes.contour(*centres, margin.T, [0], colors=COLOURS[1], linewidths=1.5)
    axes.plot(
        *(along[at] for along, at in zip(centres, np.nonzero(sceptic), strict=True)),
        "*",
        color=COLOURS[1],
        markeredgecolor="w",
        markersize=12,
        clip_on=False,
    )


def _panel(
    axes: Axes, result: xr.Dataset, array: xr.DataArray, label: str, title: str, **options: object
) -> bool:
    centres = draw_sweep(axes, array, label, shown_position(result), **options)
    axes.set_title(title)
    if result.reached.size > 1 and result.reached.any():
        _mark_flips(axes, result, centres)
        key = (
            "Line: where the data's own conclusion flips. Star: the most sceptical prior convinced."
            if len(centres) == 2
            else "Vertical line: the most sceptical prior convinced."
        )
        axes.figure.supxlabel(key, fontsize=8, x=0.99, horizontalalignment="right")
    return len(centres) == 1


def draw_conclusion(axes: Axes, result: xr.Dataset) -> None:
    high, low = result.conclusion_max.item(), result.conclusion_min.item()
    floor = max(low, min(high, result.attrs["bar"]) - EVIDENCE_DEPTH / 2)
    options = {"vmin": floor, "extend": "min" if floor > low else "neither"}
    if _panel(
        axes,
        result,
        result.conclusion,
        result.attrs["conclusion"],
        "Conclusion, and where it flips",
        **options,
    ):
        axes.axhline(result.attrs["bar"], color="0.5", linewidth=0.5)


def draw_share(axes: Axes, result: xr.Dataset) -> None:
    title = "Replicates that reach the conclusion"
    if _panel(axes, result, result.share, "share of replicates", title, vmin=0, vmax=1):
        axes.set_ylim(-0.04, 1.04)


def sensitivity_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    panels = [
        "conclusion",
        *["share"] * ("share" in result),
        "conflict",
        *["scaled"] * ("power_scaled" in result),
    ]
    layout = [panels[:2], panels[2:]] if len(panels) == 4 else [panels]
    drawn, axes = canvas(layout, 3.3 * len(layout))
    draw_conclusion(axes["conclusion"], result)
    if "share" in axes:
        draw_share(axes["share"], result)
    surprise = np.log10(result.conflict.clip(1e-6))
    _panel(
        axes["conflict"],
        result,
        surprise,
        "log10 tail probability",
        "Conflict between prior and data",
        cmap="cividis",
    )
    if "scaled" in axes:
        shift = abs(result.power_scaled.sel(component="prior", drop=True) - result.conclusion).max(
            "power"
        )
        _panel(
            axes["scaled"],
            result,
            shift,
            "largest shift in the conclusion",
            "Power-scaling the prior",
            cmap="Purples",
            vmin=0,
            vmax=float(shift.quantile(0.95)) or 1,
            extend="max",
        )
    return drawn


def evidence_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """ln Z over each pair of up to three dimensions, cut through its peak."""
    evidence = result.log_evidence.squeeze(drop=True)
    best, top = peak(evidence), float(evidence.max())
    pairs = (
        list(itertools.combinations(evidence.dims, 2)) if evidence.ndim == 3 else [evidence.dims]
    )
    drawn, axes = canvas(
        [[str(n) for n in range(len(pairs))]],
        4.2 if len(pairs) == 1 else 3.1,
    )
    drawn.set_figwidth(max(8.5, 3.8 * len(pairs)))
    for panel, pair in zip(axes.values(), pairs, strict=True):
        fixed = {dim: at for dim, at in best.items() if dim not in pair}
        floor = max(top - EVIDENCE_DEPTH, float(evidence.min()))
        draw_sweep(
            panel, evidence.isel(fixed, drop=True), "ln Z", best, vmin=floor, vmax=top, extend="min"
        )
        panel.set_title(text(f"At {place(evidence, fixed)}" if fixed else "Evidence"))
    return drawn


def slope_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    drawn, axes = canvas([["factor", "rate"]], 3.5)
    draw_sweep(axes["factor"], result.log_bayes_factor, "ln Bayes factor for a trend")
    draw_sweep(axes["rate"], result.posterior_mean, "posterior mean rate")
    return drawn
