"""A source of a planned network's regional mean."""

from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.marginal.noise import Noise
from trendscan.montecarlo.sources.curves import InNoise
from trendscan.sampling import draws
from trendscan.spec import CORRELATION, NON_NEGATIVE, POSITIVE, REAL, Domain, Given, swept

COUNT = Domain("a whole number, 1 or more", lambda x: (x >= 1) & (x == x.round()) & (x <= 1e9))


class Network(InNoise):
    """The mean of stations with complete records, which holds all that `pool` learns of a trend.

    More stations average out their own noise and slopes, and never the year effect that they share.
    The detector `Pooled` allows for the spread of their slopes, as `pool` does; others do not.

    Args:
        stations: How many.
        slope: The regional trend per year. The null keeps the stations' spread about 0.
        shared_sd: The sd of the year effect.
        station_sd: The sd of a station's own noise.
        rho: The year effect's correlation from one year to the next.
        station_rho: The same for a station's own noise.
        slope_sd: The spread of the stations' slopes.
        noise: That of the year effect, with its arguments given, in place of `rho`.

    Example:
        >>> Network([1, 20], slope=0.1, shared_sd=4, station_sd=6).sample(n=30).dims
        ('stations', 'replicate', 'time')
    """

    stations: Given = swept(COUNT)
    slope: Given = swept(REAL, default=0.0)
    shared_sd: Given = swept(NON_NEGATIVE, default=1.0)
    station_sd: Given = swept(POSITIVE, default=1.0)
    rho: Given = swept(CORRELATION, default=0.0)
    station_rho: Given = swept(CORRELATION, default=0.0)
    slope_sd: Given = swept(NON_NEGATIVE, default=0.0)
    noise: Noise | None = None

    @classmethod
    def like(cls, pooled: xr.Dataset, stations: Any, slope: Any = None) -> "Network":
        """With the noises and the spread that `pool` found, and by default its trend."""
        if getattr(pooled, "attrs", {}).get("analysis") != "pool":
            raise InputError("Network.like takes a result of ts.pool; give one.")
        found = {name: float(f"{pooled[name].item():.3g}") for name in _POOLED}
        trend, rho = found.pop("trend"), found.pop("shared_rho")
        return cls(stations, trend if slope is None else slope, rho=rho, **found)  # type: ignore[arg-type]

    def may_tie(self) -> bool:
        return False

    def process(self, time: np.ndarray) -> draws.Process:
        return draws.RegionalMean(self.latent().curve(time))


_POOLED = ("trend", "shared_sd", "station_sd", "shared_rho", "station_rho", "slope_sd")
