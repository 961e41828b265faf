"""Checks the state that `track` continues from."""

import json
from typing import Any

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.grid.likelihoods import Likelihood
from trendscan.runtime.checkpoint import fingerprint
from trendscan.study.study import Study
from trendscan.sweeps import Axis, cross


class Past:
    """An earlier result that new observations continue."""

    CLOCK = ("state_origin", "state_time", "state_step")

    @classmethod
    def digest(cls, state: Any) -> str:
        if not isinstance(state, xr.Dataset) or not (
            {"log_state", "last_value"} <= {*state} and {"settings", *cls.CLOCK} <= {*state.attrs}
        ):
            raise InputError("state holds no state; give a result of track with extras='state'.")
        clock = [float(state.attrs[name]) for name in cls.CLOCK]
        return fingerprint((state.log_state.values, state.last_value.values, clock))

    @staticmethod
    def next_times(state: xr.Dataset) -> tuple[float, float]:
        """The first time and the step of values that follow on without times of their own."""
        return state.attrs["state_time"] + state.attrs["state_step"], state.attrs["state_step"]

    def __init__(self, state: xr.Dataset, study: Study, extras: tuple[str, ...]) -> None:
        before, now = (json.loads(str(attrs["settings"])) for attrs in (state.attrs, study.attrs))
        for name in ("transition", "prior"):
            if before[name] != now[name]:
                raise InputError(
                    f"{name} differs from the one that made state; give the same {name}."
                )
        if before["likelihood"]["kind"] != now["likelihood"]["kind"]:
            raise InputError(
                f"state was made with a {before['likelihood']['kind']} likelihood; give that."
            )
        if before["likelihood"].get("function") != now["likelihood"].get("function"):
            raise InputError("state was made with another Custom function or grid; give the same.")
        if "best" in extras:
            raise InputError("extras has 'best', which needs the whole record; leave out state.")
        batch, ends = study.batch, state.last_value
        assert batch is not None
        if ends.shape != batch.axis.shape:
            raise InputError(f"y's series have shape {batch.axis.shape}, and state's {ends.shape}.")
        cross(batch.axis, Axis.of("state", ends))  # refuses other labels
        self.result, self.last_value = state, ends.values.reshape(-1, 1)
        self.origin, self.time, self.step = (state.attrs[name] for name in self.CLOCK)
        if batch.time[0] <= self.time:
            raise InputError(
                f"y starts at {batch.time[0]:g}; give only times after the state's {self.time:g}."
            )

    def likelihood(self, given: Likelihood) -> Likelihood:
        if any(f"{name}_grid" not in self.result.dims for name in given.grids()):
            raise InputError(f"state has no grids for {list(given.grids())}; give it whole.")
        grids = {name: self.result[f"{name}_grid"].values for name in given.grids()}
        for name, grid in given.grids().items():
            if grid is not None and not np.array_equal(grid, grids[name]):
                raise InputError(f"{given.named(name)} differs from state's grid; leave it out.")
        return given.with_grids(grids)
