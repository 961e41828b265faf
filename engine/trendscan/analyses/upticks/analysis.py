"""`upticks` on one time axis."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.analyses.upticks.rise_model import RiseModel, distinct_counts, distinct_states
from trendscan.grid import rises
from trendscan.grid.priors import Normal, Uniform
from trendscan.runtime import tuning
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Cut, Job, assembled, pad, padded_length
from trendscan.runtime.options import Runtime, require_memory
from trendscan.series.status import Status
from trendscan.series.time_axis import ADJACENT, TimeAxis
from trendscan.spec import FRACTION, Numbers, choice, choices, number, static, sweepable
from trendscan.study.analysis import (
    PLAIN,
    Analysis,
    Case,
    Conclusion,
    Data,
    Held,
    Powers,
    Rows,
    Standing,
)
from trendscan.study.masses import log_mass_within
from trendscan.study.plan import Lookup, Plan
from trendscan.sweeps import Axis, cross, positions, spread

SUMMARIES = ("prob_above", "prob_below", "posterior_mean", "posterior_sd", "log_evidence")
EXTRAS = ("posterior", "interval", "history", "first_detection")
DIRECTIONS = {
    "either": "the larger of P(p > 0.5) and P(p < 0.5)",
    "up": "P(p > 0.5)",
    "down": "P(p < 0.5)",
}
TIES = ("drop", "down")
UNIFORM = Uniform()
UPTICK_PRIORS = Normal(np.linspace(0.3, 0.61, 32).round(2), np.geomspace(0.01, 0.3, 32).round(5))


def rise_counts(data: Data, adjacent: Array, ties: str) -> dict[str, Array]:
    """Kernel: each record's `ups` and `downs`."""
    values = data()[0].values
    up, down = rises.rises_and_falls(values, values[:, :-1], adjacent, ties)
    return {"ups": up.sum(1, jnp.int32), "downs": down.sum(1, jnp.int32)}


class Conviction(Conclusion):
    log_prior: Cut[Array]
    points: Numbers
    power: float
    direction: str = static()

    def __call__(self, counts: Array) -> Array:
        points = jnp.asarray(self.points)
        return rises.convictions(counts, self.log_prior, points, self.direction, self.power)


class UpticksAnalysis(Analysis):
    SETTINGS: ClassVar = ("prior", "grid", "ties", "direction")
    THRESHOLD: ClassVar = (0.95, FRACTION)

    def __init__(
        self,
        times: TimeAxis,
        runtime: Runtime,
        prior: Any = UNIFORM,
        grid: Any = None,
        ties: str = "drop",
        threshold: Any = 0.95,
        direction: str = "either",
        extras: Any = (),
        level: float = 0.95,
        powers: Powers = PLAIN,
    ) -> None:
        self.time, self.times, self.runtime = times.values, times, runtime
        self.model = RiseModel(prior, grid, runtime)
        self.ties, self.extras = choice("ties", ties, TIES), choices("extras", extras, EXTRAS)
        self.direction = choice("direction", direction, DIRECTIONS)
        self.level = number("level", level, FRACTION)
        self.threshold = sweepable("threshold", threshold, FRACTION)
        self.thresholds = Axis.of("threshold", self.threshold)
        self.rules = cross(self.model.priors.axis, self.thresholds)
        # Default grids are nested, so the finest that this time axis can need holds them all.
        self.finest = int(self.model.cells(len(times) - 1))
        self.axis, self.powers = self.model.priors.axis, powers
        self.meaning = DIRECTIONS[self.direction]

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
        return rises.rises_and_falls(values, *self.times.pairs(values), self.ties)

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
        parts = min(len(priors), math.ceil(len(priors) * len(counts) / tuning.DETECTION_TABLE))
        for part in np.array_split(np.arange(len(priors)), parts):
            inputs = {
                "counts": Along("state", counts),
                "log_prior": Along("prior", self.model.log_prior(cells)[priors[part]]),
                "threshold": Along("prior", thresholds[part]),
                "points": self.model.points(cells),
            }
            axes, static = {"state": len(counts), "prior": len(part)}, {"direction": self.direction}
            widest = {"prior": tuning.PRIORS_PER_TILE, "state": tuning.LIKELIHOOD_FLOATS // cells}
            footprint = 3 + 2 * cells / tuning.PRIORS_PER_TILE  # which share a state's likelihood
            job = Job(rises.detections, axes, inputs, static, footprint, widest)
            detected = run(job, self.runtime)["detected"]
            detected[counts.sum(1) == 0] = False  # the prior alone is no detection
            spare = max(512, 2 ** (len(counts) - 1).bit_length()) - len(counts)
            table = np.pad(detected, ((0, spare), (0, 0)))
            inputs = {"states": Along("series", states), "detected": Along("_ prior", table)}
            axes = {"series": len(states), "prior": len(part)}
            widest = {"series": 512, "prior": tuning.PRIORS_PER_TILE}
            job = Job(rises.first_detections, axes, inputs, widest=widest)
            first.append(run(job, self.runtime)["first"])
        return Lookup(times, np.concatenate(first, 1))

    def bar(self, threshold: float) -> float:
        return threshold

    @staticmethod
    def default_sweep(times: TimeAxis, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        up, down = rises.rises_and_falls(
            values, *times.pairs(values[None]), given.get("ties", "drop")
        )
        direction = given.get("direction", "down" if down.sum() > up.sum() else "up")
        mirrored = Normal((1 - UPTICK_PRIORS.mean[::-1]).round(2), UPTICK_PRIORS.sd)
        return {"prior": mirrored if direction == "down" else UPTICK_PRIORS, "direction": direction}

    def cases(self, rows: Rows) -> Iterator[Case]:
        """Rows with equal counts share one conclusion, and there are few distinct counts."""
        (columns,), model = rows.records.columns, self.model
        lags = np.diff(self.time[columns]) / rows.records.record.step
        adjacent = (lags > 0) & (lags <= ADJACENT)
        for numbers in rows.blocks(8, self.runtime):
            inputs = {"data": rows.data(numbers), "adjacent": adjacent}
            job = Job(
                rise_counts, {"series": len(numbers)}, inputs, {"ties": self.ties}, 6 * len(columns)
            )
            found = run(job, self.runtime)
            counts, which = distinct_counts(found["ups"], found["downs"])
            weights = np.bincount(which) * counts.any(1)
            for cells, some in model.by_grid(counts.sum(1)):
                log_prior = Along("setting", model.log_prior(cells, self.powers[0]))
                conclusion = Conviction(
                    log_prior, model.points(cells), self.powers[1], self.direction
                )
                held = Held(Along("series", counts[some]), Along("series", weights[some]))
                widest = {
                    "setting": tuning.PRIORS_PER_TILE,
                    "series": tuning.LIKELIHOOD_FLOATS // cells,
                }
                yield Case(
                    conclusion, held, len(counts[some]), np.arange(self.axis.size), 8, widest
                )

    def standing(self, values: np.ndarray) -> Standing:
        ups, downs = (marks.sum() for marks in self.changes(values[None]))
        model, every = self.model, np.arange(ups + downs + 1)
        require_memory(
            64 * len(every) * self.axis.size, "the prior predictives", "sweep fewer priors."
        )
        log_binomials = np.cumsum(np.log(np.append(1, every[:0:-1] / every[1:])))
        table = model.summaries_on_own_grids(np.c_[every, every[::-1]])
        log_chance = table["log_evidence"] + log_binomials[:, None]
        as_unusual = log_chance <= log_chance[ups] + 1e-9  # rounding must not break ties
        conflict = np.minimum((np.exp(log_chance) * as_unusual).sum(0), 1)
        cells = int(model.cells(ups + downs))
        side = 1 if ups > downs or (ups == downs and self.direction != "down") else -1
        beyond = side * (model.points(cells) - 0.5) > 1e-9
        lean = side * (table["prob_above"][ups] - table["prob_below"][ups])
        expectation = log_mass_within(model.log_prior(cells), beyond)
        return Standing(conflict, np.where(lean > 0, expectation, np.nan))
