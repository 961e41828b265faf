"""Is a rise more likely than a fall?"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.grid import rises
from trendscan.grid.priors import Prior, Uniform
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, pad, padded_length
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.spec import FRACTION, choice, choices, number, sweepable
from trendscan.studies.rise_model import RiseModel, distinct_counts, distinct_states
from trendscan.studies.series import Batch, adjacent_steps
from trendscan.studies.status import Status
from trendscan.studies.study import Lookup, Plan, Study, assembled
from trendscan.studies.sweeps import Axis, cross, positions, spread
from trendscan.studies.zipped import run_in_parts

SUMMARIES = ("prob_above", "prob_below", "posterior_mean", "posterior_sd", "log_evidence")
EXTRAS = ("posterior", "interval", "history", "first_detection")
DIRECTIONS = ("either", "up", "down")
TIES = ("drop", "down")
MAX_TABLE = 2**25  # states times priors held at once
UNIFORM = Uniform()


def upticks(
    y: Any,
    prior: Prior | dict[str, Prior] = UNIFORM,
    grid: Any = None,
    ties: str = "drop",
    threshold: Any = 0.95,
    direction: str = "either",
    extras: str | Sequence[str] = (),
    *,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The posterior of p, the chance that a value exceeds the one before it.

    posterior(p) is proportional to prior(p) p**ups (1 - p)**(n - ups). The model takes rises to
    be independent. Around a level or a trend they alternate, so it is slow to convince: use
    `compare` for a verdict.

    Args:
        y: One series or a batch.
        prior: A prior on p, whose arguments may be lists, or a dict of priors.
        grid: A number of cells from 0 to 1, or the points themselves. By default 101 cells for
            a series of up to 500 changes, doubling each time the changes quadruple.
        ties: "drop" skips an unchanged value; "down" counts it as a fall.
        threshold: The probability that a detection must pass. A list is a sweep.
        direction: What counts as a detection: "up", "down" or "either".
        extras: Any of "posterior", "interval", "history" and "first_detection".
        level: The probability inside the interval.
        frequency: "annual" averages finer dates into years; "native" keeps them.
        **options: See `RunOptions`.

    Returns:
        `n`, `ups`, `proportion`, `standard_error`, `cells` and `status` for each series, and
        `prob_above`, `prob_below` (both strict), `posterior_mean`, `posterior_sd` and
        `log_evidence` for each series and prior. "posterior" adds `p_posterior` and `p_prior`.

    Example:
        >>> result = upticks([1, 2, 3, 2, 4])
        >>> int(result.ups), int(result.n), round(float(result.posterior_mean), 3)
        (3, 4, 0.667)
    """
    settings = {
        "prior": prior,
        "grid": grid,
        "ties": ties,
        "threshold": threshold,
        "direction": direction,
        "extras": extras,
        "level": level,
    }
    batch = Batch(y, frequency)
    study = Study("upticks", {**settings, "frequency": frequency}, options, batch)
    result = run_in_parts(study, partial(UpticksAnalysis, batch.time, study.runtime), settings)
    if "p_posterior" in result:
        analysis = UpticksAnalysis(batch.time, study.runtime, prior, grid)
        priors, masses = analysis.model.priors.axis, analysis.model.log_prior(analysis.finest)
        result["p_prior"] = (*priors.dims, "p_grid"), np.exp(masses).reshape(*priors.shape, -1)
    return result


class UpticksAnalysis:
    """`upticks` on one time axis."""

    def __init__(
        self,
        time: np.ndarray,
        runtime: Runtime,
        prior: Any = UNIFORM,
        grid: Any = None,
        ties: str = "drop",
        threshold: Any = 0.95,
        direction: str = "either",
        extras: Any = (),
        level: float = 0.95,
    ) -> None:
        self.time, self.runtime, self.adjacent = time, runtime, adjacent_steps(time)
        self.model = RiseModel(prior, grid, runtime)
        self.ties, self.extras = choice("ties", ties, TIES), choices("extras", extras, EXTRAS)
        self.direction = choice("direction", direction, DIRECTIONS)
        self.level = number("level", level, FRACTION)
        self.threshold = sweepable("threshold", threshold, FRACTION)
        self.thresholds = Axis.of("threshold", self.threshold)
        self.rules = cross(self.model.priors.axis, self.thresholds)
        # Default grids are nested, so the finest that this time axis can need holds them all.
        self.finest = int(self.model.cells(len(time) - 1))

    def plan(self) -> Plan:
        priors, steps = self.model.priors.axis, Axis.over("time", self.time[1:])
        outputs: dict[str, tuple[Axis, ...]] = dict.fromkeys(
            ("n", "ups", "proportion", "standard_error", "cells"), ()
        )
        outputs |= dict.fromkeys(SUMMARIES, (priors,))
        if "interval" in self.extras:
            outputs |= dict.fromkeys(("interval_lower", "interval_upper"), (priors,))
        if "first_detection" in self.extras:
            outputs["first_detection"] = (self.rules,)
        if "history" in self.extras:
            outputs |= {f"{name}_history": (priors, steps) for name in SUMMARIES}
        if "posterior" in self.extras:
            points = Axis.over("p_grid", self.model.points(self.finest))
            outputs["p_posterior"] = (priors, points)
            if "history" in self.extras:
                outputs["p_posterior_history"] = (priors, steps, points)
        dtypes: dict[str, type] = dict.fromkeys(("n", "ups", "cells"), np.int64)
        return Plan(outputs, self.compute, 2, dtypes={**dtypes, "first_detection": np.float64})

    def changes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return rises.rises_and_falls(values, self.adjacent, self.ties)

    def compute(self, values: np.ndarray) -> Arrays:
        up, down = self.changes(values)
        ups, downs = np.count_nonzero(up, 1), np.count_nonzero(down, 1)
        n = ups + downs
        groups = [
            (rows, self._on_grid(up[rows], down[rows], ups[rows], downs[rows], cells))
            for cells, rows in self.model.by_grid(n)
        ]
        found = assembled(groups, len(values))
        proportion = ups / np.where(n > 0, n, np.nan)
        return found | {
            "n": n,
            "ups": ups,
            "proportion": proportion,
            "standard_error": np.sqrt(proportion * (1 - proportion) / n),
            "cells": self.model.cells(n),
        }

    def _on_grid(
        self, up: np.ndarray, down: np.ndarray, ups: np.ndarray, downs: np.ndarray, cells: int
    ) -> Arrays:
        counts, which = distinct_counts(ups, downs)
        wanted = tuple(name for name in ("posterior", "interval") if name in self.extras)
        table = self.model.summaries(counts, cells, wanted, self.level)
        if "posterior" in wanted:
            table["p_posterior"] = self._on_finest_grid(table.pop("posterior"))
        never_changes = counts.sum(1) == 0  # values, but never two in a row
        for answers in table.values():
            answers[never_changes] = np.nan
        impossible = np.where(np.isneginf(table["log_evidence"]).any(1), Status.IMPOSSIBLE, 0)
        table["status"] = np.where(never_changes, Status.TOO_SHORT, impossible)
        found: dict[str, Any] = {name: Lookup(answers, which) for name, answers in table.items()}
        if "history" in self.extras:
            for name, history in self._histories(up, down, cells).items():
                history[never_changes[which]] = np.nan
                found[f"{name}_history"] = history
        if "first_detection" in self.extras:
            found["first_detection"] = self._first_detections(up, down, cells)
        if "posterior_history" in found:
            found["p_posterior_history"] = self._on_finest_grid(found.pop("posterior_history"))
        return found

    def _on_finest_grid(self, masses: np.ndarray) -> np.ndarray:
        if masses.shape[-1] == self.finest:
            return masses
        finer = np.zeros((*masses.shape[:-1], self.finest), masses.dtype)
        finer[..., :: (self.finest - 1) // (masses.shape[-1] - 1)] = masses
        return finer

    def _histories(self, up: np.ndarray, down: np.ndarray, cells: int) -> Arrays:
        steps, with_posterior = up.shape[1], "posterior" in self.extras
        length = padded_length(steps, len(up))
        inputs = {
            "rises": Along("series", pad(up, length, False)),
            "falls": Along("series", pad(down, length, False)),
            "log_prior": Along("prior", self.model.log_prior(cells)),
            "points": self.model.points(cells),
        }
        axes = {"series": len(up), "prior": self.model.priors.axis.size}
        per_step = 10 + (cells if with_posterior else 0)
        footprint = 4 * cells + length * per_step
        job = Job(rises.histories, axes, inputs, {"with_posterior": with_posterior}, footprint)
        return {name: found[:, :, :steps] for name, found in run(job, self.runtime).items()}

    def _first_detections(self, up: np.ndarray, down: np.ndarray, cells: int) -> Lookup:
        """Judge each state that some series passes through once, then look the series up."""
        counts, states = distinct_states(up, down)
        # Repeating the last state neither adds a detection nor moves one.
        states = pad(
            states.astype(np.int32, copy=False), padded_length(states.shape[1], len(states))
        )
        priors = positions(self.model.priors.axis, self.rules)
        thresholds = spread(self.threshold, self.thresholds, self.rules)
        times = np.append(self.time[1:].astype(float), np.nan)
        first = []
        parts = min(len(priors), math.ceil(len(priors) * len(counts) / MAX_TABLE))
        for part in np.array_split(np.arange(len(priors)), parts):
            inputs = {
                "counts": Along("state", counts),
                "log_prior": Along("prior", self.model.log_prior(cells)[priors[part]]),
                "threshold": Along("prior", thresholds[part]),
                "points": self.model.points(cells),
            }
            axes, static = {"state": len(counts), "prior": len(part)}, {"direction": self.direction}
            widest = {"prior": 256, "state": 2**18 // cells}
            job = Job(rises.detections, axes, inputs, static, 3 + cells / 128, widest)
            detected = run(job, self.runtime)["detected"]
            detected[counts.sum(1) == 0] = False  # the prior alone is no detection
            spare = max(512, 2 ** (len(counts) - 1).bit_length()) - len(counts)
            table = np.pad(detected, ((0, spare), (0, 0)))
            inputs = {"states": Along("series", states), "detected": Along("_ prior", table)}
            axes = {"series": len(states), "prior": len(part)}
            widest = {"series": 512, "prior": 256}
            job = Job(rises.first_detections, axes, inputs, widest=widest)
            first.append(run(job, self.runtime)["first"])
        return Lookup(times, np.concatenate(first, 1))
