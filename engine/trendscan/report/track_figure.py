"""The figure of parameters that move."""

import numpy as np
import xarray as xr
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from trendscan.report.drawing import (
    COLOURS,
    canvas,
    draw_data,
    draw_map,
    draw_sweep,
    needs,
    text,
)
from trendscan.report.wording import (
    peak,
    place,
)

WASH = LinearSegmentedColormap.from_list("wash", ["white", COLOURS[0]])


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
        needs(result, "", "smoothed")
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
            cmap=WASH,
            vmin=0,
            vmax=1,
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
        label, swept = "ln Z", [dim for dim in evidence.dims if dim not in result.status.dims]
        if swept and result.status.size > 1:  # different series' evidence cannot be compared
            label, evidence = "ln Z less the series' best", evidence - evidence.max(swept)
        draw_sweep(axes["evidence"], evidence, label, peak(evidence))
        axes["evidence"].set_title("Evidence for each setting")
    return drawn
