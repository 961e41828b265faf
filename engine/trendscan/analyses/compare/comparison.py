"""`compare` on one time axis."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import itemgetter
from typing import Any, ClassVar

import jax
import numpy as np

from trendscan.analyses.compare.conclusion import TrendFactor
from trendscan.analyses.compare.rho_posterior import RHO_GRID, rho_summaries
from trendscan.errors import InputError
from trendscan.marginal import comparison, mixture, zellner
from trendscan.marginal.comparison import Hypotheses
from trendscan.marginal.noise import Noise
from trendscan.marginal.slope import slope_curves
from trendscan.marginal.student import student_table
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job, pad, padded_length, per_case, side_by_side
from trendscan.runtime.options import Runtime, require_memory
from trendscan.runtime.tuning import MANY_SERIES
from trendscan.series.records import Layout, Records, over_records, records_of
from trendscan.series.status import fit_status
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import Domain, choices, interval_ends, sweepable
from trendscan.study import parts
from trendscan.study.analysis import (
    DECADES,
    PLAIN,
    Analysis,
    Case,
    Powers,
    Rows,
    Standing,
    two_sided,
)
from trendscan.study.masses import require_proper
from trendscan.study.plan import ENDS, Plan
from trendscan.sweeps import Axis, Sweep, cross, positions

EXTRAS = ("change_point", "fit", "rate", "rho")
CHANGE_NAMES = ("change_point", "second_change_point")
MAX_TWO_CHANGES = 1000
G_QUANTILES = 200
SCALE = Domain("a number from 0.001 to 1000", lambda x: (x >= 1e-3) & (x <= 1e3))


class Comparison(Analysis):
    """Besides `compare`'s arguments:

    Args:
        at: The times of the bands, by default the data's. Later ones make a forecast.
        like: A noise to whose number of nodes these are padded, so as to share its program.
    """

    SETTINGS: ClassVar = ("models", "noise", "rho", "scale")

    def __init__(
        self,
        times: TimeAxis,
        runtime: Runtime,
        models: parts.Models = parts.DEFAULT_MODELS,
        rho: Any = None,
        scale: Any = DEFAULT_SCALE,
        extras: Any = (),
        level: float = 0.95,
        noise: parts.Noises = None,
        powers: Powers = PLAIN,
        at: np.ndarray | None = None,
        like: Noise | None = None,
    ) -> None:
        self.time, self.runtime, self.like = times.values, runtime, like
        self.powers, self.levels = (float(powers[0]), float(powers[1])), interval_ends(level)
        self.models, self.noises = parts.chosen_models(models), parts.NoiseSweep(noise, rho)
        self.scored = parts.in_fixed_order(self.models)
        self.extras = choices("extras", extras, EXTRAS)
        self.changes = max(model.CHANGES for model in self.models)
        self.at = self.time if at is None else at
        self.curves: tuple[str, ...] = tuple(
            name for name in ("fit", "rate") if name in self.extras
        )
        self.curves = ("forecast",) if self.at[0] > self.time[-1] else self.curves
        swept = parts.model_arguments(self.scored)
        self.sweep = Sweep.of({"scale": sweepable("scale", scale, SCALE)} | swept)
        self.axis = cross(self.noises.axis, self.sweep.axis)
        if "rho" in self.extras and not all(one.free() for one, _ in self.noises.family.members):
            raise InputError("extras has 'rho', but the noise is given; leave rho out to infer it.")
        if "change_point" in self.extras and not self.changes:
            raise InputError(
                "extras has 'change_point', but no model has one; add 'hinge' or 'step'."
            )
        if self.curves and self.powers != PLAIN:
            raise InputError(f"powers are {powers}, but 'fit' and 'rate' take none; drop either.")
        self.column_counts = {model.column_count() for model in self.models}
        require_proper(powers[0], max(self.column_counts) / (max(self.column_counts) + 1))

    @classmethod
    def completed(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return parts.with_stated_noise(super().completed(settings))

    @staticmethod
    def default_sweep(times: TimeAxis, values: np.ndarray, given: dict[str, Any]) -> dict[str, Any]:
        return {"scale": DECADES}

    def plan(self) -> Plan:
        sweep, models = self.axis, Axis.over("model", [model.name for model in self.models])
        outputs: dict[str, tuple[Axis, ...]] = {
            "log_bayes_factor": (sweep, models),
            "probability": (sweep, models),
        }
        if self.noises.is_dict:
            outputs["noise_probability"] = (sweep,)
        if self.curves:
            times = Axis.over("time", self.at)
            outputs |= {curve + end: (sweep, times) for curve in self.curves for end in ENDS}
        if "change_point" in self.extras:
            times = Axis.over("change_point_grid", self.time)
            for name in CHANGE_NAMES[: self.changes]:
                outputs |= {name + end: (sweep, models) for end in ENDS}
                outputs[f"{name}_posterior"] = (sweep, models, times)
        if "rho" in self.extras:
            outputs |= dict.fromkeys(("rho_mean", "rho_lower", "rho_upper"), (sweep,))
            outputs["rho_posterior"] = (sweep, Axis.over("rho_grid", RHO_GRID))
        dtypes: dict[str, type] = {name + end: np.float64 for name in CHANGE_NAMES for end in ENDS}
        shortest = max(model.shortest() for model in self.models)
        return Plan(outputs, self.compute, shortest, dtypes=dtypes)

    def compute(self, values: np.ndarray) -> Arrays:
        each = [
            over_records(self.time, values, partial(self._on_records, *member))
            for member in self.noises.crossed_with(self.sweep.axis)
        ]
        found = reduce(side_by_side, each)
        log_factor, order = found["log_bayes_factor"], [*map(self.scored.index, self.models)]
        peak = log_factor.max(-1, keepdims=True)
        odds = np.exp(log_factor - peak)
        found["probability"] = odds / odds.sum(-1, keepdims=True)
        if self.noises.is_dict:
            evidence = found["log_null"] + peak[..., 0] + np.log(odds.sum(-1))
            evidence = evidence.reshape(len(values), len(each), -1)
            found["noise_probability"] = np.exp(
                evidence - np.logaddexp.reduce(evidence, 1)[:, None]
            )
        for name in found:
            if name in ("log_bayes_factor", "probability") or name.startswith(CHANGE_NAMES):
                found[name] = found[name][:, :, order]
        return found | {"status": fit_status(found["exact"], found["log_null"])}

    def hypotheses(self, noise: Noise, axis: Axis, layout: Layout) -> tuple[Hypotheses, int]:
        """As [series or 1, setting or 1, ...], and the footprint of scoring one series."""
        if self.changes == 2 and layout.counts.max() > MAX_TWO_CHANGES:
            raise InputError(
                f"y has {layout.counts.max():,} values, and models with two change points take up "
                f"to {MAX_TWO_CHANGES:,}; drop them, or average y into longer periods."
            )
        floats = max(model.floats(layout.length) for model in self.scored)
        require_memory(
            32 * floats, "one series under these models", "average y into longer periods."
        )
        fewest = layout.rule(self.like).log_weight.shape[1] if self.like else 1
        nodes, given = layout.nodes(noise, floats, fewest), self.sweep.along(axis)
        models = parts.with_arguments(self.scored, {name: a[None] for name, a in given.items()})
        counts, which = np.unique(layout.counts, return_inverse=True)
        factors = {
            columns: jax.tree.map(
                itemgetter(which),
                zellner.fit_factors(counts[:, None], columns, given["scale"], self.powers),
            )
            for columns in self.column_counts - {0}
        }
        power = np.full((1, 1), self.powers[1])
        hypotheses = Hypotheses(models, nodes, factors, given["scale"][None], power)
        return hypotheses, layout.footprint(nodes, floats)

    def _on_records(self, noise: Noise, axis: Axis, records: Records) -> Arrays:
        hypotheses, footprint = self.hypotheses(noise, axis, records.layout)
        inputs = {"record": records.input, "hypotheses": per_case(hypotheses)}
        axes = {"series": records.size, "setting": axis.size}
        if not (self.extras or self.curves):
            return run(Job(comparison.compare_models, axes, inputs, {}, footprint), self.runtime)
        at = pad(self.at, padded_length(len(self.at), MANY_SERIES) if len(self.at) > 1 else 1)
        # A few more terms cost nothing here, and let most scales and lengths share one program.
        factors = hypotheses.factors
        terms = max([zellner.TERM_COUNTS[1], *(f.series.shape[-1] for f in factors.values())])
        factors = {
            k: f._replace(series=pad(np.asarray(f.series), terms, 0)) for k, f in factors.items()
        }
        table = None
        if self.curves:
            table = np.array([student_table(n - 1) for n in records.layout.counts.tolist()])[
                :, None
            ]
            footprint += 3 * mixture.COMPONENTS * mixture.G_NODES
        described: dict[str, Any] = {
            "hypotheses": per_case(hypotheses._replace(factors=factors)),
            "table": per_case(table),
            "at": per_case((at - records.record.origin[:, None])[:, None]),
            "levels": self.levels,
        }
        static, widest = {"curves": self.curves}, {"setting": 1}
        job = Job(mixture.describe_models, axes, inputs | described, static, footprint, widest)
        return self._described(run(job, self.runtime), noise, records)

    def _described(self, raw: Arrays, noise: Noise, records: Records) -> Arrays:
        found = {name: raw[name] for name in ("log_bayes_factor", "log_null", "exact")}
        level, unit = (a[:, None, None, None] for a in (records.record.level, records.record.unit))
        for number, curve in enumerate(self.curves):
            bands = raw["bands"][:, :, number, : len(self.at)] * unit + level * (curve != "rate")
            found |= {curve + end: bands[..., n] for n, end in enumerate(ENDS)}
        if "rho" in self.extras:
            rule = records.layout.rule(noise)
            found |= rho_summaries(raw["log_nodes"], raw["lag_one"], rule, self.levels)
        if "change_point" in self.extras:
            for which, name in enumerate(CHANGE_NAMES[: self.changes]):
                found |= self._change_point(name, raw["change_points"][:, :, :, which], records)
        return found

    def _change_point(self, name: str, compact: np.ndarray, records: Records) -> Arrays:
        mass = np.zeros((*compact.shape[:-1], len(self.time) + 1), compact.dtype)
        real = np.arange(records.layout.length) < records.layout.counts[:, None]
        columns = np.where(real, records.columns, len(self.time))[:, None, None]
        np.put_along_axis(mass, columns, compact, -1)
        mass = mass[..., :-1]
        cumulative = mass.cumsum(-1)
        cells = [mass.argmax(-1), *((cumulative >= level).argmax(-1) for level in self.levels)]
        absent = cumulative[..., -1] == 0
        times = {
            name + end: np.where(absent, np.nan, self.time[cell])
            for end, cell in zip(ENDS, cells, strict=True)
        }
        return times | {f"{name}_posterior": mass}

    def conclusions(self, layout: Layout, one_step: bool = False) -> Iterator[TrendFactor]:
        """One for each noise. `one_step` says that the layout's records all have the same step."""
        names = {model.name for model in self.scored}
        if names == {"constant"}:
            raise InputError("models holds only 'constant'; add a model with a trend.")
        for member in self.noises.crossed_with(self.sweep.axis):
            hypotheses, footprint = self.hypotheses(*member, layout)
            one_turn = hypotheses.nodes.log_weight.shape[2] == 1
            yield TrendFactor(hypotheses, one_step and one_turn and names == {"linear"}, footprint)

    def cases(self, rows: Rows) -> Iterator[Case]:
        conclusions = list(self.conclusions(rows.records.layout))
        runs = np.split(np.arange(self.axis.size), len(conclusions))
        for conclusion, settings in zip(conclusions, runs, strict=True):
            cut = conclusion.replaced(hypotheses=per_case(conclusion.hypotheses))
            yield Case(cut, rows.data(range(rows.count)), rows.count, settings, cut.floats, {})

    def standing(self, values: np.ndarray) -> Standing:
        """Under the linear model, given the noise and g, the slope's t is sqrt(1 + g) Student-t."""
        from scipy.special import ndtri, stdtr

        ((_, records),) = records_of(self.time, values[None])
        layout, ratios = records.layout, []
        for noise, axis in self.noises.crossed_with(Axis()):
            nodes = layout.nodes(noise, layout.length)
            inputs = {"record": records.input, "nodes": per_case(nodes), "power": 1.0}
            axes, footprint = (
                {"series": 1, "setting": axis.size},
                layout.footprint(nodes, layout.length),
            )
            curves = run(Job(slope_curves, axes, inputs, {}, footprint), self.runtime)
            likeliest = (0, np.arange(axis.size), curves["log_height"][0].argmax(1))
            ratios.append(np.abs(curves["estimate"] / curves["width"])[likeliest])
        count, scales = layout.counts[0], self.sweep.along(self.axis)["scale"]
        t = np.concatenate(ratios)[positions(self.noises.axis, self.axis)] * np.sqrt(count - 2)
        # g is n scale**2 over a squared Normal; its quantiles crowd towards large g.
        share = (np.arange(G_QUANTILES) + 0.5) / G_QUANTILES
        g = count * scales[:, None] ** 2 / ndtri(0.5 + share**2 / 2) ** 2
        tail = 2 * stdtr(count - 2, -t[:, None] / np.sqrt(1 + g)) @ (share / share.sum())
        return Standing(two_sided(tail), tail)
