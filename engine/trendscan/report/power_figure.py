"""Power and false alarms: a colour for each detector, and a panel for each other setting."""

import math
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trendscan.report.drawing import COLOURS, canvas, coordinate, legend_below, text
from trendscan.report.wording import caption, settings_of, spaced, spoken

MEASURES = {
    "power": ("standard_error", "Power", "chance of a detection"),
    "false_alarm_rate": ("false_alarm_error", "False alarms", "chance without the trend"),
    "threshold": ("threshold_error", "Calibrated threshold", "statistic; for BayesFactor, ln BF"),
    "stopped_by": ("stopped_by_error", "Looking at every length", "chance of a detection so far"),
    "misleading_rate": (
        "misleading_error",
        "Misleading evidence",
        "chance so far, without a trend",
    ),
}
DASHES, MARKERS = ("-", "--", ":", "-."), "os^D"
MOST_CURVES, MOST_PANELS = len(COLOURS) * len(DASHES), 24
CROWDED = 24  # points side by side, beyond which a panel takes the figure's whole width
LABELLED_CURVES = 7  # up to which each has the years that it needs written in a corner


def power_figure(result: xr.Dataset, y: xr.DataArray | None) -> Figure:
    settings = settings_of(result)
    result = result if result.power.ndim else result.expand_dims(n=np.ravel(settings["n"]))
    along, coloured, others = _roles(result)
    left_out = []
    if coloured and (count := result.sizes[coloured]) > MOST_CURVES:
        left_out.append(f"{MOST_CURVES} of {count:,} values of {spoken(coloured)}")
        result = result.isel({coloured: spaced(count, MOST_CURVES)})
    names = [name for name in MEASURES if name in result]
    names = [name for name in names if name != "threshold" or result.threshold_error.any()]
    blocks = {}
    for name in names:
        dims = [dim for dim in others if name == "power" or _varies(result[name], dim)]
        shape = [result.sizes[dim] for dim in dims]
        blocks[name] = [
            dict(zip(dims, map(int, np.unravel_index(flat, shape)), strict=True))
            for flat in spaced(math.prod(shape), MOST_PANELS)
        ]
        if math.prod(shape) > MOST_PANELS:
            left_out.append(f"{MOST_PANELS} of {math.prod(shape):,} panels of {spoken(name)}")
    layout = _layout(blocks, result.sizes[others[-1]] if others else 1)
    if not others and result[along].dtype.kind not in "fiu" and result.power.size > CROWDED:
        layout = [[f"{name} 0"] for name in blocks]
    drawn, axes = canvas(layout, 0.6 + (2.1 if others else 3.2) * len(layout))
    for name, block in blocks.items():
        for number, index in enumerate(block):
            panel = axes[f"{name} {number}"]
            part = result.isel(dict.fromkeys(others, 0) | index)
            _draw(panel, part, name, along, coloured, settings)
            title = "\n".join(filter(None, [MEASURES[name][1], caption(result, index)]))
            panel.set_title(text(title), fontsize=9 if others else None)
            if others and not panel.get_subplotspec().is_first_col():  # type: ignore[union-attr]
                panel.set_ylabel("")
        panels = [axes[f"{name} {number}"] for number in range(len(block))]
        limits = np.array([panel.get_ylim() for panel in panels])
        for panel in panels:
            panel.set_ylim(limits.min(), limits.max())
    if coloured:
        legend_below(drawn, axes["power 0"])
    if left_out:
        note = f"Showing {', and '.join(left_out)}; select from the result to draw others."
        drawn.suptitle(text(note), fontsize=8)
    return drawn


def _roles(result: xr.Dataset) -> tuple[str, str | None, list[str]]:
    """The dimension along the x axis, the one that has colours, and those that have panels."""
    sizes = {str(dim): size for dim, size in result.power.sizes.items()}
    of_detector = [dim for dim in sizes if dim.startswith("detector")]
    along = max(sizes, key=lambda d: (sizes[d] > 1, d == "n", d not in of_detector, sizes[d]))
    rest = [dim for dim in sizes if dim != along and sizes[dim] > 1]
    coloured = max(rest, key=lambda dim: (dim in of_detector, sizes[dim]), default=None)
    return along, coloured, [dim for dim in rest if dim != coloured]


def _varies(array: xr.DataArray, dim: str) -> bool:
    return not np.allclose(array.min(dim), array.max(dim), 1e-9, 0, equal_nan=True)


def _layout(blocks: dict[str, list], last: int) -> list[list[str]]:
    """Each measure starts a row, unless all have one panel."""
    runs = [[f"{name} {number}" for number in range(len(block))] for name, block in blocks.items()]
    most = max(map(len, runs))
    if most == 1:
        runs, columns = [[run[0] for run in runs]], 2 if len(runs) in (2, 4) else 3
    else:
        columns = most if most <= 4 else next((n for n in (4, 3, 2) if last % n == 0), 4)
        columns = 3 if columns == 2 and most > 6 else columns
    rows = [run[start : start + columns] for run in runs for start in range(0, len(run), columns)]
    return [row + ["."] * (columns - len(row)) for row in rows]


def _style(labels: np.ndarray, number: int) -> dict[str, Any]:
    if len(labels) > len(COLOURS) and labels.dtype.kind in "fiu":
        return {"color": matplotlib.colormaps["viridis"](0.9 * number / (len(labels) - 1))}
    turn, colour = divmod(number, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[turn], "marker": MARKERS[turn]}


def _draw(
    axes: Axes, result: xr.Dataset, name: str, along: str, coloured: str | None, settings: dict
) -> None:
    error, _, label = MEASURES[name]
    x, joined = coordinate(axes, "x", result[along]), result[along].dtype.kind in "fiu"
    labels = result[coloured].values if coloured else np.zeros(1)
    for number in range(len(labels)):
        index = {coloured: number} if coloured else {}
        one, style = result.isel(index), _style(labels, number)
        value, spread = one[name].values.ravel(), 2 * one[error].values.ravel()
        style |= {"markersize": 3.5 * (len(x) < 8 or not joined), "linewidth": 1.2}
        style["label"] = text(caption(result, index))
        if joined:
            low, high = (
                one.get(f"{name}_{end}", value + side * spread)
                for end, side in (("lower", -1), ("upper", 1))
            )
            axes.fill_between(
                x, np.ravel(low), np.ravel(high), color=style["color"], alpha=0.15, lw=0
            )
            axes.plot(x, value, **style)
        else:
            shifted = x + 0.7 * ((number + 0.5) / len(labels) - 0.5)
            style |= {"linestyle": "", "marker": style.get("marker", "o")}
            axes.errorbar(shifted, value, spread, clip_on=False, **style)
        if name == "power" and "years_needed" in one and len(labels) <= LABELLED_CURVES:
            point = one.years_needed.item(), settings["target"]
            axes.plot(*point, "o", color=style["color"], markersize=4)
            words = "not reached" if np.isnan(point[0]) else f"{point[0]:.0f} years"
            corner: dict = {
                "xycoords": "axes fraction",
                "textcoords": "offset points",
                "ha": "right",
            }
            offset = (-2, 4 + 9 * (len(labels) - 1 - number))
            axes.annotate(words, (1, 0), offset, color=style["color"], fontsize=8, **corner)
    for place in () if joined else x[1::2]:
        axes.axvspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
    axes.set(ylabel=label, xlabel="record length, years" if along == "n" else text(spoken(along)))
    if name == "power":
        axes.axhline(settings["target"], color="0.5", linewidth=0.5)
        axes.set_ylim(0, 1.02)
    elif name == "false_alarm_rate":
        axes.axhline(settings["false_alarm"] or 0.05, color="0.5", linewidth=0.5)
        axes.set_ylim(0, max(0.1, axes.get_ylim()[1]))
    elif name != "threshold":
        axes.set_ylim(0, None)
