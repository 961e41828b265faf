"""One figure for each kind of result, for Python and the command line alike."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from trendscan.atomic import PathLike, replacing
from trendscan.errors import InputError
from trendscan.report import (
    bench_figures,
    fit_figures,
    power_figure,
    sweep_figures,
    track_figure,
    upticks_figures,
)
from trendscan.report.adjustments import at_likeliest_lag
from trendscan.report.drawing import COLOURS, canvas, draw_data, styled, text, value_label
from trendscan.report.pool_figure import pool_figure
from trendscan.report.segments_figure import segments_figure
from trendscan.report.wording import analysed, settings_of, spaced, when
from trendscan.series.batch import Batch
from trendscan.spec import choice
from trendscan.study.ensemble import mean_of_members

FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff", ".eps")
MAX_FRAMES = 240
FIGURES: dict[str, Callable[[xr.Dataset, xr.DataArray | None], Figure]] = {
    "analyse": fit_figures.fit_figure,
    "compare": fit_figures.fit_figure,
    "forecast": fit_figures.fit_figure,
    "segments": segments_figure,
    "pool": pool_figure,
    "upticks": upticks_figures.upticks_figure,
    "track": track_figure.track_figure,
    "sensitivity": sweep_figures.sensitivity_figure,
    "evidence": sweep_figures.evidence_figure,
    "slope": sweep_figures.slope_figure,
    "power": power_figure.power_figure,
    "bench": bench_figures.run_figure,
    "bench comparison": bench_figures.comparison_figure,
}


def _as_analysed(result: xr.Dataset, y: Any) -> xr.DataArray | None:
    """One series as the analysis saw it: averaged into years, or without its seasons."""
    dim = settings_of(result).get("ensemble")
    if y is None or (not dim and Batch(y, None).axis.size > 1):  # which spares reading a cube
        return None
    batch = Batch(y, settings_of(result).get("frequency"))
    if dim:
        batch = mean_of_members(batch, dim)
    return xr.DataArray(batch.values()[0], {"time": batch.time}) if batch.axis.size == 1 else None


def _blank() -> Figure:
    drawn = Figure(figsize=(8.5, 1))
    drawn.text(0.5, 0.4, "No series could be analysed.", horizontalalignment="center")
    return drawn


def plot(result: xr.Dataset, y: Any = None) -> Figure:
    """Draw a result, with the series `y` if given.

    `analyse` and `compare` need the extra "fit" for one series, `upticks` needs "posterior", and
    `track` shows "smoothed" or "filtered".

    Example:
        >>> import trendscan as ts
        >>> len(plot(ts.upticks([1, 2, 4, 3], extras="posterior")).axes)
        1
    """
    kind = choice("the result's analysis", getattr(result, "attrs", {}).get("analysis"), FIGURES)
    with styled():
        result = at_likeliest_lag(result)
        empty = "status" in result and not analysed(result).any()
        drawn = _blank() if empty else FIGURES[kind](result, _as_analysed(result, y))
        if title := result.attrs.get("title"):
            drawn.suptitle(text(title), x=0.01, horizontalalignment="left", fontsize=12)
    return drawn


def check_format(path: PathLike) -> None:
    choice(f"the extension of {os.fspath(path)}", Path(path).suffix.lower(), FORMATS)


def save_figure(drawn: Figure, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    with styled(), replacing(path, inputs) as draft:
        drawn.savefig(draft)


def animate(result: xr.Dataset, y: Any, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write the year-by-year update of one series' up-tick posteriors as a GIF.

    `result` comes from `upticks` with the extras "history" and "posterior".
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    series = _as_analysed(result, y)
    if series is None or "p_posterior_history" not in result:
        raise InputError(
            "an animation needs one series, and upticks' extras 'history' and 'posterior'."
        )
    history = result.p_posterior_history.squeeze(result.n.dims)
    densities = history.values.reshape(-1, *history.shape[-2:]) / np.gradient(history.p_grid.values)
    with styled():
        drawn, axes = canvas([["data", "beliefs"]], 3.4)
        draw_data(axes["data"], series, color="0.85", markersize=0)
        (seen,) = axes["data"].plot([], [], color=COLOURS[-1], linewidth=1)
        axes["data"].set(xlabel="year", ylabel=value_label(result))
        lines = upticks_figures.draw_beliefs(
            axes["beliefs"], history.isel(time=-1, drop=True), result.get("p_prior")
        )
        densities = densities[spaced(len(densities), len(lines))]
        axes["beliefs"].set_ylim(0, 1.05 * np.nanmax(densities))
        clock = axes["beliefs"].text(
            0.98, 0.95, "", transform=axes["beliefs"].transAxes, ha="right", va="top", size=14
        )
        moving = [seen, clock, *lines]
        for artist in moving:
            artist.set_animated(True)
        screen = FigureCanvasAgg(drawn)
        screen.draw()
        still, frames = screen.copy_from_bbox(drawn.bbox), []
        for step in spaced(history.time.size, MAX_FRAMES):  # only what moves is drawn again
            screen.restore_region(still)
            seen.set_data(series.time.values[: step + 2], series.values[: step + 2])
            clock.set_text(when(history.time.values[step]))
            for line, density in zip(lines, densities, strict=True):
                line.set_ydata(density[step])
            for artist in moving:
                drawn.draw_artist(artist)
            frames.append(Image.fromarray(np.asarray(screen.buffer_rgba())).convert("RGB"))
    palette = frames[-1].quantize(64, Image.Quantize.FASTOCTREE)
    frames = [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
    durations = [70] * (len(frames) - 1) + [2500]
    with replacing(path, inputs) as draft:
        frames[0].save(
            draft,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=durations,
            loop=0,
            optimize=False,
        )
