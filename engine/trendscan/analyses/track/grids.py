"""Checks `track`'s likelihood, and fills in its default grids."""

import math
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from trendscan.errors import InputError, brief
from trendscan.grid.likelihoods import MAX_CELLS, Binomial, Custom, Likelihood
from trendscan.grid.transitions import Independent, Transition
from trendscan.runtime.user_function import UserFunction
from trendscan.series.batch import Batch


def checked_likelihood(likelihood: Any) -> Likelihood:
    if not isinstance(likelihood, Likelihood):
        raise InputError(
            f"likelihood is {brief(likelihood)}; give one from ts.likelihoods, such as Gaussian()."
        )
    if not isinstance(likelihood, Custom):
        return likelihood
    function, grids = likelihood.function, likelihood.grids()

    def probe() -> Any:
        mesh = jnp.ix_(*(jnp.ones(len(grid)) for grid in grids.values()))
        found = function(jnp.ones(()), **dict(zip(grids, mesh, strict=True)))
        return jnp.broadcast_to(found, tuple(map(len, grids.values())))

    rule = f"Custom's function must take (value, {', '.join(grids)}) and use jax.numpy on each cell"
    return likelihood.replaced(function=UserFunction.of(function, probe, rule))


def companion_of(likelihood: Likelihood, batch: Batch) -> np.ndarray | None:
    """The trials or errors that go with each value, as [series or 1, time]."""
    if likelihood.COMPANION is None:
        return None
    name, _ = likelihood.COMPANION
    return batch.aligned(likelihood.named(name), getattr(likelihood, name))


def with_default_grids(
    likelihood: Likelihood, batch: Batch, companion: np.ndarray | None, transition: Any
) -> Likelihood:
    nodes = transition.nodes() if isinstance(transition, Transition) else ()
    moving = any(hasattr(node, "target") or isinstance(node, Independent) for node in nodes)
    data: Any = _Spread(batch, likelihood, companion, moving)
    grids = likelihood.grids()
    for name in (name for name, grid in grids.items() if grid is None):
        grids[name] = grid = likelihood.PARAMETERS[name].default_grid(data)
        if grid is None:
            raise InputError(
                f"y pins {name} down more finely than a default grid resolves; give "
                f"{likelihood.named(name)} as a grid around the values of interest."
            )
        if not (np.isfinite(grid).all() and (np.diff(grid) > 0).all()):
            raise InputError(
                f"y is constant or too short to suggest a grid; give {likelihood.named(name)}."
            )
    if (cells := math.prod(map(len, grids.values()))) > MAX_CELLS:
        raise InputError(
            f"the grids have {cells:,} cells in all; give coarser ones, up to {MAX_CELLS:,}."
        )
    return likelihood.with_grids(grids)


class _Spread:
    """The batch's `Spread`. The data are read only if a default grid asks about them."""

    def __init__(
        self, batch: Batch, likelihood: Likelihood, companion: np.ndarray | None, moving: bool
    ) -> None:
        self._batch, self._likelihood, self._companion = batch, likelihood, companion
        self.moving, self.count = moving, len(batch.time)
        if companion is not None and isinstance(likelihood, Binomial):
            self.count = max(1, np.nansum(companion, 1).max())

    @cached_property
    def total(self) -> float:
        return sum(np.nansum(rows) for _, rows in self._batch.blocks(2**21)) / self._batch.axis.size

    @cached_property
    def _stated_sd(self) -> np.ndarray:
        """The most scatter that the likelihood allows each value, as [series or 1, time]."""
        grids = self._likelihood.grids()
        given = grids.get("sd", grids.get("scale"))
        sd = np.full((1, len(self._batch.time)), np.inf if given is None else given.max())
        if self._companion is None:
            return sd
        return np.where(self._companion > 0, np.hypot(self._companion, sd), np.inf)

    @property
    def noise(self) -> float:
        return min(self.jump_sd, self._stated_sd.min())

    @property
    def mean_error(self) -> float:
        precision = (self._stated_sd**-2.0).sum(1).max()
        return min(self.sd / math.sqrt(self.count), precision**-0.5 if precision else np.inf)

    def __getattr__(self, name: str) -> float:
        return self._moments[name]

    @cached_property
    def _moments(self) -> dict[str, float]:
        blocks = []
        for _, rows in self._batch.blocks(2**21):
            seen = ~np.isnan(rows)
            if not seen.any():
                continue
            values, row = rows[seen], np.nonzero(seen)[0]
            if (largest := np.abs(values).max()) > 1e150:
                raise InputError(f"y holds {largest:g}, whose square overflows; rescale y.")
            means = np.bincount(row, values)[row] / np.bincount(row)[row]
            jumps = np.diff(values)[np.diff(row) == 0]
            sums = (values.size, values.sum(), ((values - means) ** 2).sum(), (jumps**2).sum())
            blocks.append((values.min(), values.max(), *sums))
        if not blocks:
            raise InputError("y is empty: every value is missing; give a series with values.")
        table = np.array(blocks)
        total, squares, jumps = table[:, 3:].sum(0) / table[:, 2].sum()
        return {
            "low": table[:, 0].min(),
            "high": table[:, 1].max(),
            "mean": total,
            "sd": math.sqrt(squares),
            "jump_sd": math.sqrt(jumps / 2),
        }
