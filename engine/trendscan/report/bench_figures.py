"""Figures of benchmark runs."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from trendscan.report.drawing import COLOURS, canvas, legend_below


def run_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """Throughput against size, and a roofline, in float64."""
    run = result.sel(precision="float64")
    drawn, axes = canvas([["size", "roof"]], 4)
    items = run.throughput * run.seconds
    for number, name in enumerate(run.workload.values):
        turn, colour = divmod(number, len(COLOURS))
        style: dict = {"color": COLOURS[colour], "marker": "os"[turn], "markersize": 4}
        axes["size"].plot(items[number], run.throughput[number], label=name, **style)
        if "flops" in run and run.flops[number].max() > 0:
            one = run.isel(workload=number)
            axes["roof"].plot(one.flops / one["bytes"], one.flops / one.seconds, ls="", **style)
    intensity = np.geomspace(0.1, 1e7, 200)
    roof = np.minimum(float(run.flops_limit.max()), intensity * float(run.bandwidth_limit.max()))
    axes["roof"].plot(intensity, roof, color="0.5")
    axes["size"].set(title="Throughput", xlabel="results in one call", ylabel="results a second")
    axes["roof"].set(
        title="Roofline", xlabel="flops for each byte in or out", ylabel="flops a second"
    )
    for panel in axes.values():
        panel.set(xscale="log", yscale="log")
    legend_below(drawn, axes["size"])
    return drawn


def comparison_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """The speed-up from one run to another, with larger marks for larger sizes."""
    drawn, axes = canvas([["all"]], 1.5 + 0.45 * result.sizes["workload"])
    panel, places = axes["all"], np.arange(result.sizes["workload"])
    for number, precision in enumerate(result.precision.values):
        for size, values in enumerate(result.speed_up.sel(precision=precision).values.T):
            style: dict = {"color": COLOURS[number], "alpha": 0.7, "markersize": 4 + size}
            label = None if size else precision
            panel.plot(values, places + 0.25 * number - 0.125, "o", label=label, **style)
    panel.set_yticks(places, result.workload.values)
    panel.axvline(1, color="0.5", linewidth=0.5)
    panel.set(xscale="log", xlabel="new throughput / old", ylim=(len(places) - 0.5, -0.5))
    legend_below(drawn, panel)
    return drawn
