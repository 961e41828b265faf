"""Figures of the up-tick test."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trendscan.report.drawing import (
    COLOURS,
    canvas,
    draw_data,
    legend_below,
    needs,
    text,
    value_label,
)
from trendscan.report.sweep_figures import draw_conclusion, draw_share
from trendscan.report.wording import (
    analysed,
    caption,
    spaced,
    sweep_part,
)


def _each(array: xr.DataArray, kept: tuple, most: int = 6) -> Iterator[tuple[str, xr.DataArray]]:
    """A few labelled slices over every dimension but the `kept` ones."""
    dims = [dim for dim in array.dims if dim not in kept]
    shape = [array.sizes[dim] for dim in dims]
    for flat in spaced(int(np.prod(shape)), most):
        index = dict(zip(dims, map(int, np.unravel_index(flat, shape)), strict=True))
        yield text(caption(array, index)), array.isel(index)


def draw_beliefs(
    axes: Axes, posterior: xr.DataArray, prior: xr.DataArray | None, legend: bool = True
) -> list:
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
    if legend and len(lines) > 1:
        axes.legend(loc="upper left")
    return lines


def upticks_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """The series, priors and posteriors, and the sweep as a map."""
    needs(result, "p_posterior", "posterior")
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
        panel = axes[f"beliefs {number}"]
        lines = draw_beliefs(panel, one.p_posterior, result.get("p_prior"), legend=False)
        counted = f"{one.ups.item()} rises in {count.item()} changes"
        panel.set_title(f"{label}\n{counted if analysed(one) else one.status.item()}")
        if history := axes.get(f"history {number}"):
            begun = np.abs(one.log_evidence_history) > 1e-9
            for _, chance in _each((1 - one.prob_below_history).where(begun), ("time",)):
                history.plot(chance.time, chance, linewidth=1)
            history.axhline(0.95, color="0.6", linewidth=0.5)
            history.set(xlabel="year", ylabel="P(p ≥ 0.5) so far", ylim=(0, 1.02))
    if len(lines) > 1:
        legend_below(drawn, panel)
    return drawn
