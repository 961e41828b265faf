"""Priors on the chance of a rise, and their answers for any counts of rises and falls."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from trendscan.grid import rises
from trendscan.grid.cells import cells_around
from trendscan.grid.priors import Beta, Jeffreys, Prior
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, assembled
from trendscan.runtime.options import Runtime
from trendscan.runtime.tuning import LIKELIHOOD_FLOATS, PRIORS_PER_TILE
from trendscan.spec import PROBABILITY, increasing, interval_ends, whole
from trendscan.study.masses import log_masses, tempered
from trendscan.sweeps import Axis, Family

MAX_CELLS = 1_000_001


class RiseModel:
    """Priors on p with their grids. A series' own count of changes picks its default grid."""

    def __init__(self, prior: Any, grid: Any, runtime: Runtime) -> None:
        def resolved(one: Any) -> Any:
            return Beta(0.5, 0.5) if isinstance(one, Jeffreys) else one

        prior = {k: resolved(v) for k, v in prior.items()} if isinstance(prior, dict) else prior
        self.priors, self.runtime = Family.of("prior", resolved(prior), Prior), runtime
        if grid is None:
            grid = next(filter(None, (one.table_size() for one, _ in self.priors.members)), None)
        self.fixed = None if grid is None else _checked_grid(grid)
        self._masses: dict[int, np.ndarray] = {}
        self._filling = threading.Lock()

    def only(self, position: int) -> "RiseModel":
        """The model with just the prior at this position along the sweep."""
        starts = [positions[0] for positions in self.priors.runs(Axis())]
        member = int(np.searchsorted(starts, position, "right")) - 1
        prior, sweep = self.priors.members[member]
        values = {name: every[position - starts[member]] for name, every in sweep.values.items()}
        return RiseModel(prior.replaced(**values), self.fixed, self.runtime)

    def cells(self, changes: Any) -> np.ndarray:
        if self.fixed is not None:
            return np.full(np.shape(changes), len(self.fixed))
        # The posterior's width halves as the changes quadruple, and the cells keep pace.
        doublings = np.ceil(np.log2(np.maximum(changes, 500) / 500) / 2)
        return 100 * 2 ** doublings.astype(int) + 1

    def points(self, cells: int) -> np.ndarray:
        return np.arange(cells) / (cells - 1) if self.fixed is None else self.fixed

    def log_prior(self, cells: int, power: float = 1) -> np.ndarray:
        edges = cells_around(self.points(cells)).edges
        with self._filling:  # blocks of series start together, and all want the same table
            if cells not in self._masses:
                self._masses[cells] = log_masses(self.priors, edges, self.runtime)
        return tempered(self._masses[cells], edges, power)

    def by_grid(self, changes: np.ndarray) -> Iterator[tuple[int, Any]]:
        """Yield each grid's size, and which of `changes` use it."""
        cells = self.cells(changes)
        if cells.min() == cells.max():
            yield int(cells[0]), slice(None)
        else:
            yield from ((int(size), cells == size) for size in np.unique(cells))

    def summaries(
        self,
        counts: np.ndarray,
        cells: int,
        wanted: tuple[str, ...] = (),
        level: float = 0.95,
    ) -> Arrays:
        """Summaries [row, prior] for rows of (rises, falls)."""
        log_prior = self.log_prior(cells)
        inputs = {
            "counts": Along("series", counts),
            "log_prior": Along("prior", log_prior),
            "points": self.points(cells),
            "levels": interval_ends(level),
        }
        axes = {"series": len(counts), "prior": len(log_prior)}
        footprint = 3 * cells if wanted else 8 + 8 * cells / PRIORS_PER_TILE
        widest = {"prior": PRIORS_PER_TILE, "series": LIKELIHOOD_FLOATS // cells}
        job = Job(rises.final_summaries, axes, inputs, {"wanted": wanted}, footprint, widest)
        return run(job, self.runtime)

    def summaries_on_own_grids(self, counts: np.ndarray) -> Arrays:
        groups = [
            (rows, self.summaries(counts[rows], cells))
            for cells, rows in self.by_grid(counts.sum(1))
        ]
        return assembled(groups, len(counts))


def _checked_grid(grid: Any) -> np.ndarray:
    if not np.iterable(grid):
        cells = whole("grid", grid, 3, MAX_CELLS)
        return np.arange(cells) / (cells - 1)
    return increasing("grid", grid, PROBABILITY, 2, MAX_CELLS)


def distinct_counts(ups: np.ndarray, downs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct (rises, falls) pairs, and which of them each element is."""
    base = int(downs.max()) + 1
    return _distinct(np.multiply(ups, base, dtype=np.int64) + downs, base)


def distinct_states(up: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`distinct_counts` of the running totals of marks [series, step]."""
    base = up.shape[1] + 1
    keys = np.multiply(up, base, dtype=np.int64)
    keys += down
    return _distinct(keys.cumsum(1, out=keys), base)


def _distinct(keys: np.ndarray, base: int) -> tuple[np.ndarray, np.ndarray]:
    if (largest := keys.max()) < 8 * keys.size:  # a table is quicker than sorting
        present = np.zeros(largest + 1, bool)
        present[keys] = True
        distinct, inverse = np.flatnonzero(present), (present.cumsum(dtype=np.int32) - 1).take(keys)
    else:
        distinct, inverse = np.unique(keys, return_inverse=True)
    return np.stack(np.divmod(distinct, base), 1), inverse.reshape(keys.shape)
