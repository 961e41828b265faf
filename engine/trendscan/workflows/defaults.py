"""What the command line assumes where the Python functions ask for an argument."""

from typing import Any

import numpy as np
import xarray as xr

from trendscan.analyses.pool.call import pool
from trendscan.analyses.track.grids import checked_likelihood, companion_of, with_default_grids
from trendscan.errors import InputError
from trendscan.grid.transitions import Independent, RandomWalk
from trendscan.montecarlo.detectors.bayes_factor import BayesFactor
from trendscan.montecarlo.detectors.pooled import Pooled
from trendscan.montecarlo.power.call import MAX_LENGTH
from trendscan.montecarlo.sources.bootstrap import Bootstrap
from trendscan.montecarlo.sources.control import Control
from trendscan.montecarlo.sources.curves import NoisyCurve, Trend
from trendscan.montecarlo.sources.network import Network
from trendscan.montecarlo.sources.source import Source
from trendscan.series.batch import Batch
from trendscan.study.ensemble import ensemble_dim
from trendscan.study.parts import DEFAULT_NOISE
from trendscan.workflows.inputs import Input

EXAMPLE_TREND: dict[str, Any] = {"slope": 0.02, "sd": 0.1, "rho": 0.5}
FEWEST_VALUES, MORE_LENGTHS = 10, 140
YEARS_AHEAD = 30


def is_one(y: xr.DataArray, ensemble: Any) -> bool:
    """Whether it gets one answer, as a single series or as an ensemble."""
    return y.size == y.time.size or (y.ndim == 2 and bool(ensemble_dim(Batch(y, None), ensemble)))


def forecast_end(y: xr.DataArray, frequency: str) -> float:
    times = Batch(y, frequency).times
    return float(times.values[-1] + max(YEARS_AHEAD, times.step))


def default_walks(y: xr.DataArray, likelihood: Any) -> RandomWalk:
    """Walks of the first free parameter: none, and from 1/1000 to 1/10 of its grid per step."""
    batch, likelihood = Batch(y, None), checked_likelihood(likelihood)
    companion = companion_of(likelihood, batch)
    grids = with_default_grids(likelihood, batch, companion, Independent()).grids()
    name = next((name for name, grid in grids.items() if len(grid) > 1), next(iter(grids)))
    widest = np.ptp(grids[name]) / 10 / np.sqrt(batch.times.step)
    widths = [float(f"{width:.2g}") for width in widest * np.geomspace(0.01, 1, 15)]
    return RandomWalk(name, [0, *widths])


def chosen_source(source: Any, record: Input | None, numbers: dict[str, Any]) -> Any:
    """The source as given; or a record's noise, with any slope in place of its trend; or a line."""
    if source is not None:
        if numbers:
            raise InputError(
                f"--source and --{next(iter(numbers))} are both given; put it inside --source."
            )
        if record is not None and not record.was_read:
            raise InputError("--source does not use FILE; write Bootstrap(data), or add gaps=data.")
        return source
    if "stations" in numbers:
        if record is None or numbers.keys() - {"stations", "slope"}:
            raise InputError(
                "--stations takes its noise from a FILE of stations, with at most --slope; or give "
                "--source 'Network(stations=[1,5,20], slope=0.1, shared_sd=4, station_sd=6)'."
            )
        return Network.like(pool(record.series), **numbers)
    if record is None:
        return Trend(**EXAMPLE_TREND | numbers)
    if numbers.keys() - {"slope"}:
        raise InputError("FILE supplies the noise, so leave out --sd and --rho; or leave out FILE.")
    trend = numbers.get("slope", "keep")
    return Bootstrap(record.series, trend=trend, gaps=False, noise=DEFAULT_NOISE)


def power_defaults(source: Any) -> dict[str, Any]:
    """A detector for the source's own shape, and lengths from the first that it can test."""
    source = next(iter(source.values())) if isinstance(source, dict) and source else source
    if not isinstance(source, Source):
        return {"detector": None}  # `power` names the fault
    model = source.SHAPE if isinstance(source, NoisyCurve) else "linear"
    if isinstance(source, Bootstrap) and str(source.trend) == "keep":
        model = source.provenance()["record_model"]
    observed = source.settled(True).timeline(MAX_LENGTH - MORE_LENGTHS).observed
    shortest = min(int(np.searchsorted(observed.cumsum(), FEWEST_VALUES)) + 1, len(observed))
    detector = Pooled() if isinstance(source, Network) else BayesFactor(10, model)
    longest = shortest + MORE_LENGTHS
    longest = min(longest, source.longest_study()) if isinstance(source, Control) else longest
    return {"detector": detector, "n": range(min(shortest, longest), longest + 1)}
