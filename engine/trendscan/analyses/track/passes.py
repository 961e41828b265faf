"""Runs `track`'s kernels on a block of series, and proves the quick arithmetic's answers."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import jax
import numpy as np

from trendscan.analyses.track.motion import Motion, has_large_matrix
from trendscan.grid import filters, posterior
from trendscan.grid.cells import outermost
from trendscan.grid.lane import Data, Model
from trendscan.grid.likelihoods import BINARY, Likelihood
from trendscan.grid.transitions import Transition
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, Reduction, pad, padded_length
from trendscan.runtime.options import Runtime, require_memory
from trendscan.runtime.threads import concurrently
from trendscan.runtime.tuning import LONG_GRID, MESSAGE_FLOATS, PRIORS_PER_TILE, WORTH_BANDING


def log_sum(terms: np.ndarray, axis: int) -> np.ndarray:
    peak = np.nan_to_num(terms.max(axis, keepdims=True), neginf=0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(terms - peak).sum(axis)) + peak.squeeze(axis)


def _averaged(values: np.ndarray, log_evidence: np.ndarray) -> np.ndarray:
    """The posterior mean of `values` [series, setting] over the settings."""
    with np.errstate(invalid="ignore"):
        weight = np.exp(log_evidence - log_sum(log_evidence, 1)[:, None])
        return np.where(weight == 0, 0, weight * values).sum(1)


@np.errstate(invalid="ignore")
def _merge_averages(first: Arrays, second: Arrays) -> Arrays:
    merged = {name: np.logaddexp(first[name], second[name]) for name in first if " " not in name}
    for name in first.keys() - merged.keys():
        kind = name.split()[0]
        shares = [np.exp(part[kind] - merged[kind])[..., None] for part in (first, second)]
        pairs = zip(shares, (first[name], second[name]), strict=True)
        merged[name] = np.add(*(np.where(share > 0, share * part, 0) for share, part in pairs))
    return merged | {"best_case": first["best_case"]}


def _settings_of(log_start: np.ndarray | None, chosen: np.ndarray) -> Any:
    return None if log_start is None else log_start[:, chosen]


class Passes:
    """A likelihood, priors and a swept transition on one time axis."""

    def __init__(
        self,
        likelihood: Likelihood,
        log_prior: np.ndarray,
        motion: Motion,
        time: np.ndarray,
        origin: float,
        series: int,
        runtime: Runtime,
    ) -> None:
        self.log_prior, self.motion, self.time = log_prior, motion, time
        self.runtime = replace(runtime, one_off=False)  # small inputs here can mean long work
        self.grids, self.cells = likelihood.grids(), log_prior.shape[1]
        self.length = padded_length(len(time), series * motion.axis.size * self.cells // 4096)
        # Settings in a tile share each likelihood, unless that is only looked up.
        self.sharing = 1 if likelihood.VALUES is BINARY and series >= 64 else 4
        waits = np.diff(time) * 1.0 if len(time) > 1 else np.ones(1)
        self.longest_wait = waits.max()
        even = np.ptp(waits) <= 1e-9 * waits[0]
        elapsed = waits.mean() if even else pad(np.append(waits[0], waits), self.length)
        self.model = Model(likelihood, pad(time * 1.0, self.length), elapsed, origin * 1.0, None)

    def _inputs(
        self,
        data: Data,
        slack: float | None,
        transition: Transition,
        settings: int,
        along: str = "setting",
    ) -> dict:
        return {
            "model": self.model._replace(slack=slack),
            "data": Along("series", jax.tree.map(lambda a: pad(a, self.length, np.nan), data)),
            "transition": Along(along, transition),
            "setting": Along("setting", range(settings)),
            "log_prior": Along("prior", self.log_prior),
        }

    def _footprint(self, motion: Motion, slack: float | None, stored: int = 0) -> int:
        in_full = max(map(len, self.grids.values())) if motion.mixes and slack is None else 0
        floats = self.cells * (4 + in_full + stored * self.length)
        require_memory(
            8 * floats, "one series on these grids", "use coarser grids, or fewer extras."
        )
        return floats

    def _run(
        self, kernel: Callable, axes: dict[str, int], inputs: dict, footprint: float, **job: Any
    ) -> Arrays:
        """A setting whose matrix is large takes a CPU's tile alone, which keeps it in the cache."""
        if has_large_matrix(inputs["transition"].tree, self.grids):
            job["widest"] = job.get("widest", {}) | {"setting": 1}
        job = {"passes": self.length} | job
        return run(Job(kernel, axes, inputs, footprint=footprint, **job), self.runtime)

    def _certified(
        self, attempt: Callable[[Any, float | None], Arrays], data: Any, motion: Motion
    ) -> Arrays:
        """Use `Scaled` wherever underflow provably changes nothing, and `Logarithmic` elsewhere.

        A lost cell held less than the smallest float, so it is harmless if the evidence is far
        above that times the best case. Failing that, the answer must survive added slack.
        `data` is a pytree whose leaves start with the series.
        """
        if not motion.mixes:
            return attempt(data, None)
        limits = np.finfo(self.runtime.dtype)
        slack = float(limits.tiny) * 1e5

        def subset(rows: np.ndarray) -> Any:
            return jax.tree.map(lambda part: part[rows], data)

        def per_series(flags: np.ndarray) -> np.ndarray:
            return np.logical_and.reduce(flags.reshape(len(flags), -1), 1)

        found = attempt(data, 0.0)
        safe = per_series(
            found["shortfall"] > math.log(slack * self.cells * self.length / limits.eps)
        )
        if safe.all():
            return found
        rows = np.flatnonzero(~safe)
        bounded, tolerance = attempt(subset(rows), slack), 100 * limits.eps
        agree = [
            per_series(
                np.isclose(found[name][rows], values, tolerance, tolerance, "density" in name)
            )
            for name, values in bounded.items()
        ]
        rows = rows[~np.all(agree, 0)]
        if len(rows):
            for name, values in attempt(subset(rows), None).items():
                found[name][rows] = values
        return found

    def _groups(self, motion: Motion, series: int) -> list[tuple[np.ndarray, Transition]]:
        """The settings, grouped by their walks' reach if that repays a program for each."""
        settings = motion.axis.size
        is_long = max(motion.walked_sizes(self.grids), default=0) >= LONG_GRID
        is_large = series * settings * self.cells * self.length >= WORTH_BANDING
        # A GPU multiplies by a short grid's whole matrix in less time than it launches the bands.
        if is_large and (is_long or self.runtime.hardware.is_cpu):
            return motion.banded(self.grids, self.longest_wait, self.sharing, series)
        if is_long:
            return motion.banded(self.grids, self.longest_wait, settings, series)
        return [(np.arange(settings), motion.transition)]

    def _by_group(
        self, motion: Motion, series: int, compute: Callable[[np.ndarray, Transition], Arrays]
    ) -> Arrays:
        """Join outputs [series, setting, ...] over the groups of settings."""
        groups = self._groups(motion, series)
        parts = list(concurrently(partial(compute, *group) for group in groups))
        order = np.argsort(np.concatenate([chosen for chosen, _ in groups]))
        return {name: np.concatenate([p[name] for p in parts], 1)[:, order] for name in parts[0]}

    def evidence(self, data: Data) -> Arrays:
        """`log_evidence` [series, setting, prior] and `edge_mass` [series]."""
        if split := self.motion.without_change():
            rest, times = split
            return self._certified(partial(self._every_change, rest=rest, times=times), data, rest)
        return self._certified(partial(self._evidence, motion=self.motion), data, self.motion)

    def _evidence(self, data: Data, slack: float | None, motion: Motion) -> Arrays:
        series, settings, priors = len(data.value), motion.axis.size, len(self.log_prior)
        lanes, moves = priors if motion.restarts else 1, motion.mixes or motion.restarts
        log_evidence = np.empty((series, settings, priors), self.runtime.dtype)
        shortfall, edge, weight = np.empty((3, series, settings), self.runtime.dtype)

        def fill(chosen: np.ndarray, transition: Transition) -> None:
            step = (
                series if lanes == priors else max(1, MESSAGE_FLOATS // len(chosen) // self.cells)
            )
            for start in range(0, series, step):
                rows = slice(start, start + step)
                part = Data(*(array[rows] for array in data))
                inputs = self._inputs(part, slack, transition, len(chosen))
                inputs["count"] = len(self.time)
                inputs["log_prior"] = Along("prior", self.log_prior[:lanes])
                found = self._messages(inputs, len(part.value), len(chosen), lanes, motion)
                weighed = found["message"] if lanes == priors else self._weighed(found["message"])
                log_evidence[rows, chosen] = weighed
                shortfall[rows, chosen] = weighed.min(2) - found["best_case"][..., 0]
                edges = np.fmax(found["edge"], found["mean_edge"]) if moves else found["edge"]
                edge[rows, chosen], weight[rows, chosen] = edges[..., 0], weighed[..., 0]

        list(concurrently(partial(fill, *group) for group in self._groups(motion, series)))
        edge_mass = _averaged(edge, weight)
        return {"log_evidence": log_evidence, "shortfall": shortfall, "edge_mass": edge_mass}

    def _messages(
        self, inputs: dict, series: int, settings: int, priors: int, motion: Motion
    ) -> Arrays:
        axes = {"series": series, "setting": settings, "prior": priors}
        # A state this small stays in a core's cache. A few series would not fill its vectors.
        lanes = max(self.sharing, 2**14 // self.cells)
        across = lanes // min(self.sharing, settings * priors)
        across = across if min(across, series) >= 8 else 1
        sharing = max(self.sharing, lanes // min(series, across))
        widest = {"series": across, "setting": sharing, "prior": max(1, sharing // settings)}
        footprint = self._footprint(motion, inputs["model"].slack)
        static = {"weighed": priors == len(self.log_prior)}
        return self._run(
            filters.first_messages, axes, inputs, footprint, widest=widest, static=static
        )

    def _weighed(self, messages: np.ndarray) -> np.ndarray:
        flat = messages.reshape(-1, self.cells)
        inputs = {
            "log_likelihood": Along("row", flat),
            "log_prior": Along("prior", self.log_prior),
            "regions": {},
        }
        axes = {"row": len(flat), "prior": len(self.log_prior)}
        widest = {"row": PRIORS_PER_TILE, "prior": 2**19 // self.cells}
        found = run(Job(posterior.summarise_pairs, axes, inputs, {}, 2, widest), self.runtime)
        return found["log_evidence"].reshape(*messages.shape[:2], -1)

    def _every_change(
        self, data: Data, slack: float | None, rest: Motion, times: np.ndarray
    ) -> Arrays:
        def compute(chosen: np.ndarray, transition: Transition) -> Arrays:
            inputs = self._inputs(data, slack, transition, len(chosen))
            axes = {"series": series, "setting": len(chosen), "prior": priors}
            footprint = self._footprint(rest, slack) + 2 * self.length
            return self._run(filters.every_change, axes, inputs, footprint)

        series, priors = len(data.value), len(self.log_prior)
        found = self._by_group(rest, series, compute)
        # A change outside the record is no change, as is one before the first time.
        places = np.searchsorted(self.time, times) % len(self.time)
        log_evidence, edge = (
            found[name][..., places].swapaxes(2, 3).reshape(series, -1, priors)
            for name in ("log_evidence", "edge")
        )
        return {
            "log_evidence": log_evidence,
            "shortfall": log_evidence.min(1) - found["best_case"][:, 0],
            "edge_mass": _averaged(edge[..., 0], log_evidence[..., 0]),
        }

    def states(self, data: Data, log_start: np.ndarray | None) -> Arrays:
        """`evidence`'s outputs with `log_state`, each cell of which later data may need."""

        def compute(given: Any, slack: float | None, chosen: Any, transition: Transition) -> Arrays:
            data, start = given
            axes = {"series": len(data.value), "setting": len(chosen), "prior": len(self.log_prior)}
            inputs = self._inputs(data, slack, transition, len(chosen))
            inputs["log_start"] = Along("series setting prior", _settings_of(start, chosen))
            footprint = self._footprint(self.motion, slack)
            return self._run(filters.last_states, axes, inputs, footprint)

        def attempt(given: tuple[Data, Any], slack: float | None) -> Arrays:
            return self._by_group(self.motion, len(given[0].value), partial(compute, given, slack))

        log_state = self._certified(attempt, (data, log_start), self.motion)["log_state"]
        log_evidence = log_sum(log_state, 3)
        with np.errstate(invalid="ignore"):
            last = np.exp(log_state[:, :, 0] - log_sum(log_evidence[:, :, 0], 1)[:, None, None])
        edge_mass = last.sum(1) @ outermost(tuple(map(len, self.grids.values())))
        return {"log_state": log_state, "log_evidence": log_evidence, "edge_mass": edge_mass}

    def paths(
        self,
        data: Data,
        log_start: np.ndarray | None,
        outcomes: np.ndarray | None,
        wanted: tuple[str, ...],
    ) -> Arrays:
        """Distributions [series, prior, time, ...], averaged over the transition's settings."""
        motion, hazard = self.motion, None
        if log_start is None and (split := motion.without_change()):
            motion, times = split
            counts = np.bincount(
                np.searchsorted(self.time, times) % len(self.time), minlength=self.length
            )
            remaining = len(times) - np.cumsum(counts) + counts + counts[0]
            hazard = np.append(0, counts[1:] / np.maximum(remaining[1:], 1))

        def averaged(
            given: Any, slack: float | None, chosen: Any, transition: Transition
        ) -> Arrays:
            data, start = given[0], _settings_of(given[1], chosen)
            inputs = self._inputs(data, slack, transition, len(chosen))
            inputs["model"] = inputs["model"]._replace(hazard=hazard)
            inputs |= {
                "settings": len(chosen),
                "log_start": Along("series setting prior", start),
                "outcomes": outcomes,
            }
            axes = {"series": len(data.value), "prior": len(self.log_prior), "setting": len(chosen)}
            footprint = self._footprint(motion, slack, "smoothed" in wanted) / 8 + self.length * 32
            job = {"static": {"wanted": wanted}, "reduction": Reduction("setting", _merge_averages)}
            return self._run(filters.paths, axes, inputs, footprint, **job)

        @np.errstate(invalid="ignore")
        def attempt(given: tuple[Data, Any], slack: float | None) -> Arrays:
            groups = self._groups(motion, len(given[0].value))
            calls = (partial(averaged, given, slack, *group) for group in groups)
            found = reduce(_merge_averages, concurrently(calls))
            shortfall = found.pop("smoothed")[..., 0] - found.pop("best_case")
            unpadded = {name: array[:, :, : len(self.time)] for name, array in found.items()}
            return unpadded | {"shortfall": shortfall - math.log(motion.axis.size)}

        if log_start is None:
            return self._certified(attempt, (data, None), motion)
        return attempt((data, log_start), None)

    def _own_transitions(
        self, kernel: Callable, given: tuple[Data, Transition], slack: float | None
    ) -> Arrays:
        data, transition = given
        inputs = self._inputs(data, slack, transition, 1, "series prior")
        del inputs["setting"]
        axes = {"series": len(data.value), "prior": len(self.log_prior)}
        # Each has its own matrices, and all the climbers in a tile wait for the slowest.
        widest = {"series": 4, "prior": 4}
        return self._run(kernel, axes, inputs, self._footprint(self.motion, None), widest=widest)

    def climb(self, data: Data, log_evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best hyperparameters [name, series, prior] and their evidence, from the sweep's."""
        start, at_start = self.motion.take(log_evidence.argmax(1)), log_evidence.max(1)
        slack = float(np.finfo(self.runtime.dtype).tiny) ** 0.5  # keeps the gradient finite
        climbed = self._own_transitions(filters.climb, (data, start), slack)["best"]
        best = np.moveaxis(climbed, -1, 0)
        attempt = partial(self._own_transitions, filters.own_evidence)
        at_best = self._certified(attempt, (data, start.tuned(best)), self.motion)["log_evidence"]
        given = [getattr(node, name) for node, name in start.tunable()]
        return np.where(at_best > at_start, best, given), np.fmax(at_best, at_start)
