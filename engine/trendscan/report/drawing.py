"""The look that all figures share, and the panels that several of them use."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from trendscan.errors import InputError
from trendscan.report.wording import figure, plane, spoken

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333"]
LEGEND_LETTERS = 135  # across a figure
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={COLOURS})".replace("#", ""),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "savefig.dpi": 200,
}
# For the Chinese, Japanese and Korean that matplotlib's own font lacks: Linux, macOS, Windows.
WIDER_FONTS = [
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Hiragino Sans", "PingFang SC", "Arial Unicode MS"),
    *("Yu Gothic", "Microsoft YaHei", "Malgun Gothic"),
]


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the shared style. Letters that no font has get one warning between them."""
    installed = set(get_font_names())
    fonts = [*mpl.rcParams["font.family"], *(name for name in WIDER_FONTS if name in installed)]
    style: Any = STYLE | {"font.family": list(dict.fromkeys(fonts))}
    with mpl.rc_context(style), warnings.catch_warnings(record=True) as caught:
        yield
    others = [one.message for one in caught if "missing from font" not in str(one.message)]
    if len(others) < len(caught):
        others.append(
            "some letters are drawn as boxes; install a font that has them, such as Noto Sans CJK, "
            f"and delete matplotlib's list of fonts in {mpl.get_cachedir()}."
        )
    for message in others:
        warnings.warn(message, stacklevel=3)


def text(label: Any) -> str:
    """A user's label, which matplotlib must not take for mathematics, or hide for a leading _."""
    escaped = str(label).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" * escaped.startswith("_") + escaped


def canvas(
    layout: list[list[str]], height: float, **options: Any
) -> tuple[Figure, dict[str, Axes]]:
    drawn = Figure(figsize=(8.5, height), layout="constrained")
    return drawn, drawn.subplot_mosaic(layout, **options)  # type: ignore[arg-type]


def legend_below(drawn: Figure, axes: Axes) -> None:
    """One panel's legend under the figure, in as many columns as fit, with room made for it."""
    handles, labels = axes.get_legend_handles_labels()
    columns = int(np.clip(LEGEND_LETTERS // (max(map(len, labels)) + 9), 1, 6))
    drawn.legend(handles, labels, loc="outside lower center", ncols=columns)
    drawn.set_figheight(drawn.get_figheight() + 0.17 * ((len(labels) - 1) // columns))


def value_label(result: xr.Dataset) -> str:
    name, units = result.attrs.get("variable", "value"), result.attrs.get("units", "")
    return text(name if units in name else f"{name} ({units})")


def draw_data(axes: Axes, y: xr.DataArray, **options: Any) -> None:
    style: dict[str, Any] = {
        "color": "0.45",
        "linewidth": 0.5,
        "marker": ".",
        "markersize": 3 if y.size < 500 else 0,
    }
    values = y.values.reshape(-1, y.time.size).T
    axes.plot(y.time, values, **(style | options))
    if not style["markersize"]:  # a line leaves out a value that has a gap on each side
        beside = np.pad(np.isnan(values), ((1, 1), (0, 0)), constant_values=True)
        alone = np.where(beside[:-2] & beside[2:], values, np.nan)
        style |= {"markersize": 3, "linestyle": ""}
        options.pop("label", None)
        axes.plot(y.time, alone, **(style | options))


def coordinate(axes: Axes, side: str, labels: xr.DataArray, fewest: int = 2) -> np.ndarray:
    """Set up one side of the axes for a swept dimension, and return where its values go.

    Text, and numbers that are unordered or fewer than `fewest`, are spaced evenly and labelled.
    """
    values = labels.values
    axes.set(**{f"{side}label": text(spoken(labels.name))})
    numeric = values.dtype.kind in "fiu" and len(values) >= fewest
    if numeric and ((np.diff(values) > 0).all() or (np.diff(values) < 0).all()):
        if (
            values.min() > 0
            and values.max() > 8 * values.min()
            and np.ptp(np.diff(values)) > values.min()
        ):
            axes.set(**{f"{side}scale": "log"})
        elif values.dtype.kind in "iu":
            axes.locator_params(side, integer=True)  # type: ignore[arg-type]
        return values
    axes.set(**{f"{side}lim": (-0.5, len(values) - 0.5)})
    step = max(1, len(values) // 20)
    names = [text(figure(value)) for value in values[::step]]
    crowded = side == "x" and len(names) * max(map(len, names)) > 36
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    getattr(axes, f"set_{side}ticks")(np.arange(0, len(values), step), names, **slant)
    return np.arange(len(values))


def _edges(centres: np.ndarray, scale: str) -> np.ndarray:
    points = np.log(centres) if scale == "log" else centres * 1.0
    outer = (
        2 * points[[0, -1]] - points[[1, -2]] if len(points) > 1 else points[0] + np.array([-1, 1])
    )
    padded = np.concatenate([outer[:1], points, outer[1:]])
    middles = (padded[1:] + padded[:-1]) / 2
    return np.exp(middles) if scale == "log" else middles


def draw_map(
    axes: Axes, array: xr.DataArray, label: str, **options: Any
) -> tuple[np.ndarray, np.ndarray]:
    """A two-dimensional array, with its first dimension across. Returns the cells' centres."""
    x, y = (
        coordinate(axes, side, array[dim], 5) for side, dim in zip("xy", array.dims, strict=True)
    )
    extend = options.pop("extend", "neither")
    mesh = axes.pcolormesh(
        _edges(x, axes.get_xscale()),
        _edges(y, axes.get_yscale()),
        array.values.T,
        rasterized=True,
        **options,
    )
    if axes.get_xscale() == "linear" and x.dtype.kind == "f":
        axes.locator_params("x", nbins=5)  # decimals need more room than matplotlib allows them
    axes.figure.colorbar(mesh, ax=axes, label=text(label), extend=extend)
    return x, y


def draw_sweep(
    axes: Axes, array: xr.DataArray, label: str, through: dict | None = None, **options: Any
) -> tuple:
    """Any swept array: a line over one dimension, or a map over its two longest."""
    cut, where = plane(array.squeeze(drop=True), through)
    if cut.ndim == 2:
        centres = draw_map(axes, cut, label, **options)
        if where:
            axes.set_xlabel(axes.get_xlabel() + text(f"\n(at {where})"))
        return centres
    if not cut.ndim:
        axes.annotate(figure(cut, 4), (0, cut.item()), (8, 0), textcoords="offset points")
        cut = cut.expand_dims(setting=["the only one"])
    x = coordinate(axes, "x", cut[cut.dims[0]])
    joined = cut[cut.dims[0]].dtype.kind in "fiu"
    axes.plot(
        x, cut.values, marker="o", markersize=3 if joined else 6, linestyle="-" if joined else ""
    )
    axes.set_ylabel(text(label))
    return (x,)


def needs(result: xr.Dataset, name: str, extra: str) -> None:
    if name not in result:
        raise InputError(f"this figure needs more; run the analysis again with extras={extra!r}.")


def mark_outliers(axes: Axes, result: xr.Dataset) -> None:
    """A far one is drawn just beyond the rest, which it would otherwise flatten."""
    (low, high), count = axes.get_ylim(), int(result.set_aside)
    times, values = result.set_aside_time.values[:count], result.set_aside_value.values[:count]
    heights = values.clip(low - (high - low) / 8, high + (high - low) / 8)
    axes.plot(times, heights, "x", color=COLOURS[1], label="set aside")
    for time, value, height in zip(times, values, heights, strict=True):
        if value != height:
            words = f"{figure(value, 5)}, off the scale"
            axes.annotate(words, (time, height), (6, 0), textcoords="offset points", va="center")
