"""What `trendscan upticks` runs: a few named priors, then a sweep over bootstrap replicates."""

import json
from typing import Any

import numpy as np
import xarray as xr

from trendscan.analyses.upticks.call import upticks
from trendscan.grid.priors import Normal, Uniform
from trendscan.montecarlo.sensitivity.call import sensitivity
from trendscan.montecarlo.sources.bootstrap import Bootstrap

CLASSIC_PRIORS = {
    "Normal(0.5, 0.05)": Normal(0.5, 0.05),
    "Normal(0.6, 0.05)": Normal(0.6, 0.05),
    "Uniform": Uniform(),
}
PREFIX = "sweep_"


def sweep_of(y: xr.DataArray, sweep: Any, block: int | None, **settings: Any) -> xr.Dataset:
    """The sweep of priors over replicates; a record too short to resample gets none."""
    if settings["replicates"] and np.isfinite(y).sum() >= 6:
        settings["bootstrap"] = Bootstrap(y, block=block, frequency=settings["frequency"])
    else:
        settings["replicates"] = 0
    return sensitivity(y, "upticks", sweep, powers=(), **settings)


def named_priors(y: xr.DataArray, prior: Any, **settings: Any) -> xr.Dataset:
    return upticks(y, CLASSIC_PRIORS if prior is None else prior, **settings)


def joined(named: xr.Dataset, swept: xr.Dataset) -> xr.Dataset:
    """One result, in which the sweep's names all start with `PREFIX`."""
    renamed = swept.rename({name: f"{PREFIX}{name}" for name in {*swept.variables, *swept.dims}})
    settings = json.loads(named.settings) | {"sweep": json.loads(swept.settings)}
    kept = {name: swept.attrs[name] for name in ("seed", "conclusion", "bar")}
    return named.merge(renamed).assign_attrs(named.attrs, **kept, settings=json.dumps(settings))
