"""The figure of `pool`."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from trendscan.report.drawing import COLOURS, canvas, draw_data, text
from trendscan.report.wording import per_decade, settings_of, spaced, units_of_change

MAX_STATIONS = 2000


def pool_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    """What the stations share, how many there are, and their own trends."""
    layout = [["shared", "shared"], ["count", "stations"]]
    drawn, axes = canvas(layout, 6.2, width_ratios=[2, 3])
    draw_data(axes["shared"], result.regional_anomaly, label="shared by the series")
    time = result.time.values[result.stations.values > 0]
    trend, lower, upper = (result[f"trend{end}"].item() for end in ("", "_lower", "_upper"))
    words = f"regional trend, with its {100 * settings_of(result)['level']:g}% interval"
    since = time - time.mean()
    axes["shared"].plot(time, trend * since, color=COLOURS[0], label=words)
    axes["shared"].fill_between(time, lower * since, upper * since, alpha=0.25, linewidth=0)
    axes["shared"].set(title="The region", ylabel=text(f"anomaly ({units_of_change(result)})"))
    axes["shared"].legend()
    axes["count"].fill_between(result.time, result.stations, step="mid", color="0.6", linewidth=0)
    axes["count"].set(title="Series with a value", xlabel="year", ylim=(0, None))
    shrunk, low, high, own = (
        10 * result[name].values.ravel()
        for name in (
            "station_trend",
            "station_trend_lower",
            "station_trend_upper",
            "unpooled_trend",
        )
    )
    order = np.argsort(shrunk)[: np.isfinite(shrunk).sum()]
    shown = spaced(len(order), MAX_STATIONS)
    order, across, label, panel = order[shown], shown + 1, "series, ranked", axes["stations"]
    name = str(result["property"].values[0]) if "effect" in result else ""
    if name in result.coords:
        across, label = (
            result[name].broadcast_like(result.station_trend).values.ravel()[order],
            name,
        )
    panel.vlines(across, low[order], high[order], COLOURS[0], alpha=0.2, linewidth=0.8)
    panel.scatter(across, shrunk[order], 10, COLOURS[0], linewidths=0, label="shrunk", zorder=3)
    panel.scatter(across, own[order], 6, "0.55", linewidths=0, label="unpooled")
    bottom, top = np.nanquantile(np.r_[own[order], low[order], high[order]], [0.01, 0.99])
    bottom, top = min(bottom, low[order].min()), max(top, high[order].max())
    panel.axhline(0, color="0.4", linewidth=0.5)
    panel.set(title="Each series' trend", xlabel=text(label), ylabel=text(per_decade(result)))
    panel.set_ylim(bottom - (top - bottom) / 20, top + (top - bottom) / 20)
    panel.legend()
    return drawn
