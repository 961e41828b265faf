"""The figure of `segments`."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from trendscan.report.drawing import (
    COLOURS,
    canvas,
    draw_data,
    draw_map,
    mark_outliers,
    value_label,
)


def segments_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """One series with its segments; or for several, where each changes."""
    result = result.squeeze([dim for dim in result.changes.dims if result.sizes[dim] == 1])
    drawn, axes = canvas(
        [["data", "data"], ["when", "count"]], 5.6, width_ratios=[3, 1], height_ratios=[3, 2]
    )
    others, chance = result.changes.dims, result.change_probability
    if others:
        each = (
            chance if len(others) == 1 else chance.stack(case=others).reset_index("case", drop=True)
        )
        draw_map(axes["data"], each.transpose("time", ...), "probability", cmap="Blues", vmin=0)
        axes["data"].set(title="Where a segment starts", xlabel="year")
    else:
        if y is not None:
            draw_data(axes["data"], y.where(~y.time.isin(result.get("set_aside_time", []))))
        for number in range(int(result.changes) + 1):
            fit = result.fit[result.segment == number]
            axes["data"].plot(fit.time, fit, color=COLOURS[0], linewidth=2)
        if result.get("set_aside", 0) > 0:
            mark_outliers(axes["data"], result)
            axes["data"].legend()
        axes["data"].set(title="The most probable segments", ylabel=value_label(result))
    mean = " (mean)" * bool(others)
    axes["when"].vlines(result.time, 0, chance.mean(others), color=COLOURS[1])
    top = max(1.05 * float(chance.mean(others).max()), 0.1)
    axes["when"].set(
        title=f"A segment starts{mean}", xlabel="year", ylabel="probability", ylim=(0, top)
    )
    counts = result.changes_posterior.mean(others)
    counts = counts[: max(np.nonzero(counts.values > 1e-3)[0].max() + 2, 4)]
    axes["count"].bar(counts.changes_grid, counts, color=COLOURS[0])
    axes["count"].set(title=f"Changes{mean}", xlabel="number of changes", ylim=(0, 1))
    axes["count"].locator_params("x", integer=True)
    return drawn
