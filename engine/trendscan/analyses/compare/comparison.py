"""`compare` on one time axis."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import itemgetter
from typing import Any, ClassVar

import jax
import numpy as np

from trendscan.analyses.compare.conclusion import TrendFactor
from trendscan.analyses.compare.extras import CHANGE_NAMES, DTYPES, Extras
from trendscan.errors import InputError
from trendscan.marginal import bands, comparison, mixture, zellner
from trendscan.marginal.comparison import Hypotheses
from trendscan.marginal.noise import Nodes, Noise
from trendscan.marginal.stated_errors import with_errors
from trendscan.marginal.trend import MIN_SEGMENT
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job, pad, per_case, side_by_side
from trendscan.runtime.options import Runtime, require_memory
from trendscan.runtime.tuning import MANY_SERIES
from trendscan.series.records import Layout, Records, records_of
from trendscan.series.refinement import is_refined, relevant_nodes
from trendscan.series.status import fit_status
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import Domain, sweepable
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
from trendscan.study.outliers import with_screening
from trendscan.study.plan import Plan
from trendscan.study.rate_curves import rate_curves
from trendscan.sweeps import Axis, Sweep, cross, positions

MAX_TWO_CHANGES = 1000
G_QUANTILES = 200
SCALE = Domain("a number from 0.001 to 1000", lambda x: (x >= 1e-3) & (x <= 1e3))


class Comparison(Analysis):
    """Besides `compare`'s arguments, and `forecast`'s `threshold`:

    Args:
        at: The times of the bands, by default the data's. Later ones make a forecast.
        like: Another of the same models. For a few series, doing its work as well is quicker than
            compiling a lighter program.
        later_covariates: [time, covariate] at the times of a forecast, with NaN where unknown.
    """

    SETTINGS: ClassVar = ("models", "noise", "rho", "scale", "min_segment", "outliers")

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
        min_segment: Any = None,
        outliers: str = "aside",
        threshold: Any = None,
        powers: Powers = PLAIN,
        at: np.ndarray | None = None,
        like: "Comparison | None" = None,
        later_covariates: np.ndarray | None = None,
    ) -> None:
        self.later_covariates = later_covariates
        self.time, self.runtime, self.like, self.outliers = times.values, runtime, like, outliers
        self.times, self.powers = times, (float(powers[0]), float(powers[1]))
        self.models, self.noises = parts.chosen_models(models), parts.NoiseSweep(noise, rho)
        self.scored = parts.in_fixed_order(self.models)
        self.extras = Extras(extras, self.scored, self.time, at, level, threshold)
        segments = parts.checked_segments(min_segment)
        swept = {"scale": sweepable("scale", scale, SCALE), "min_segment": segments}
        self.sweep = Sweep.of(swept | parts.model_arguments(self.scored))
        self.axis = cross(self.noises.axis, self.sweep.axis)
        self.shortest = max(model.shortest(int(np.max(segments))) for model in self.models)
        self.shortest += times.covariate_count
        if np.max(segments) > max(len(times) / 2 + 1, MIN_SEGMENT) and self.extras.changes:
            raise InputError(
                f"min_segment is {np.max(segments):g}, and y has only {len(times):,} times, too "
                "short for two such segments; give at most half of them."
            )
        if "rho" in self.extras.names and not self.noises.inferred:
            raise InputError("extras has 'rho', but the noise is given; leave rho out to infer it.")
        if (self.extras.curves or self.extras.wanted) and self.powers != PLAIN:
            raise InputError(f"powers are {powers}, but curves and rates take none; drop either.")
        self.column_counts = {model.column_count() for model in self.models}
        require_proper(powers[0], max(self.column_counts) / (max(self.column_counts) + 1))

    @classmethod
    def completed(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return parts.with_stated_defaults(super().completed(settings))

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
        outputs |= self.extras.outputs(sweep, models)
        plan = Plan(outputs, self.compute, self.shortest, dtypes=DTYPES)
        return with_screening(plan, self.outliers, self.times, self.runtime)

    def compute(self, values: np.ndarray) -> Arrays:
        """On the values as they are: `plan` sets the outliers aside."""
        each = [
            parts.over_suited_records(
                self.times, values, noise, partial(self._on_records, axis), mixed=True
            )
            for noise, axis in self.noises.crossed_with(self.sweep.axis)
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

    def hypotheses(
        self, nodes: Nodes, axis: Axis, layout: Layout, fewest: int = 1
    ) -> tuple[Hypotheses, int]:
        """As [series or 1, setting or 1, ...], and the footprint of scoring one series."""
        if self.extras.changes == 2 and layout.counts.max() > MAX_TWO_CHANGES:
            raise InputError(
                f"y has {layout.counts.max():,} values, and models with two change points take up "
                f"to {MAX_TWO_CHANGES:,}; drop them, or average y into longer periods."
            )
        floats = max(model.floats(layout.length) for model in self.scored)
        require_memory(
            32 * floats, "one series under these models", "average y into longer periods."
        )
        nodes, given = layout.in_turns(nodes, floats, fewest), self.sweep.along(axis)
        models = parts.with_arguments(self.scored, {name: a[None] for name, a in given.items()})
        counts, which = np.unique(layout.counts, return_inverse=True)
        effective, scale = counts[:, None] + layout.extra_count, given["scale"][None]
        if layout.extra_count:  # g keeps its prior for the values that there are
            scale = scale * np.sqrt(counts[:, None] / effective)
        factors = {
            columns: jax.tree.map(
                itemgetter(which),
                zellner.fit_factors(effective, columns, scale, self.powers),
            )
            for columns in self.column_counts - {0}
        }
        power, segments = np.full((1, 1), self.powers[1]), given["min_segment"]
        segments = segments if np.ptp(segments) else segments[:1]
        scale = scale[which] if len(scale) > 1 else scale
        hypotheses = Hypotheses(models, nodes, factors, scale, power, segments[None])
        return hypotheses, layout.footprint(nodes, floats)

    def _nodes(self, noise: Noise, axis: Axis, records: Records) -> Nodes:
        def terms_at(nodes: Nodes) -> np.ndarray:
            hypotheses, footprint = self.hypotheses(nodes, axis, records.layout)
            inputs = {"record": records.input, "hypotheses": per_case(hypotheses)}
            axes = {"series": records.size, "setting": axis.size}
            terms = run(Job(comparison.node_terms, axes, inputs, {}, footprint), self.runtime)[
                "terms"
            ]
            return terms.reshape(records.size, -1, terms.shape[-1])

        return relevant_nodes(records.layout, noise, terms_at)

    def _on_records(self, axis: Axis, noise: Noise, records: Records) -> Arrays:
        nodes, extras, fewest = self._nodes(noise, axis, records), self.extras, 1
        if self.like and records.size < MANY_SERIES and records.record.errors is None:
            twin = next(self.like.noises.each())
            is_usual = parts.suited(twin, self.times, records) is twin
            if is_usual and not is_refined(records.layout, twin):
                extras, fewest = self.like.extras, records.layout.rule(twin).log_weight.shape[-1]
        hypotheses, footprint = self.hypotheses(nodes, axis, records.layout, fewest)
        if self.later_covariates is not None:
            later = pad(self.later_covariates.T, extras.padded_times).T[None]
            records = records._replace(record=records.record._replace(later_covariates=later))
        inputs: dict[str, Any] = {"record": records.input, "hypotheses": per_case(hypotheses)}
        axes = {"series": records.size, "setting": axis.size}
        if not (extras.names or extras.curves):
            shared = len(records.layout.counts) == 1  # the noise's work on the times
            job = Job(comparison.compare_models, axes, inputs, {}, footprint, shares_work=shared)
            return run(job, self.runtime)
        # A few more terms cost nothing here, and let most scales and lengths share one program.
        factors = hypotheses.factors
        terms = max([zellner.TERM_COUNTS[1], *(f.series.shape[-1] for f in factors.values())])
        factors = {
            k: f._replace(series=pad(np.asarray(f.series), terms, 0)) for k, f in factors.items()
        }
        inputs["hypotheses"] = per_case(hypotheses._replace(factors=factors))
        inputs |= {"asked": per_case(extras.asked(records)), "levels": extras.levels}
        if extras.curves or extras.effects:
            footprint += mixture.COMPONENTS * mixture.G_NODES
        static, widest = {"curves": extras.curves, "wanted": extras.wanted}, {"setting": 1}
        raw = run(Job(bands.describe_models, axes, inputs, static, footprint, widest), self.runtime)
        found = {name: raw[name] for name in ("log_bayes_factor", "log_null", "exact")}
        return found if self.like else found | extras.described(raw, nodes, records)

    def require_a_trend(self) -> None:
        if all(model.name == "constant" for model in self.models):
            raise InputError("models holds only 'constant'; add a model with a trend.")

    def conclusions(
        self, layout: Layout, one_step: bool = False, records: Records | None = None
    ) -> Iterator[TrendFactor]:
        """One for each noise. `one_step` says that the layout's records all have the same step.

        Where the `records` are known, only the nodes that matter to them are used.
        """
        names = {model.name for model in self.scored}
        self.require_a_trend()
        for noise, axis in self.noises.crossed_with(self.sweep.axis):
            noise = parts.suited(noise, self.times, records)
            nodes = (
                self._nodes(noise, axis, records)
                if records
                else with_errors(layout.rule(noise), layout.log_ratios)
            )
            hypotheses, footprint = self.hypotheses(nodes, axis, layout)
            one_turn = hypotheses.nodes.log_weight.shape[2] == 1
            yield TrendFactor(hypotheses, one_step and one_turn and names == {"linear"}, footprint)

    def cases(self, rows: Rows) -> Iterator[Case]:
        conclusions = list(self.conclusions(rows.records.layout, records=rows.known()))
        runs = np.split(np.arange(self.axis.size), len(conclusions))
        for conclusion, settings in zip(conclusions, runs, strict=True):
            cut = conclusion.replaced(hypotheses=per_case(conclusion.hypotheses))
            yield Case(cut, rows.data(range(rows.count)), rows.count, settings, cut.floats, {})

    def standing(self, values: np.ndarray) -> Standing:
        """Under the linear model, given the noise and g, the slope's t is sqrt(1 + g) Student-t."""
        from scipy.special import ndtri, stdtr

        ((_, records),) = records_of(self.times, values[None])
        layout, ratios = records.layout, []
        for noise, axis in self.noises.crossed_with(Axis()):
            curves = rate_curves(
                parts.suited(noise, self.times, records), axis.size, records, self.runtime
            )
            likeliest = (0, np.arange(axis.size), curves["log_height"][0].argmax(1))
            ratios.append(np.abs(curves["estimate"] / curves["width"])[likeliest])
        count, scales = layout.counts[0], self.sweep.along(self.axis)["scale"]
        dof = count + layout.extra_count - 2
        t = np.concatenate(ratios)[positions(self.noises.axis, self.axis)] * np.sqrt(dof)
        # g is n scale**2 over a squared Normal; its quantiles crowd towards large g.
        share = (np.arange(G_QUANTILES) + 0.5) / G_QUANTILES
        g = count * scales[:, None] ** 2 / ndtri(0.5 + share**2 / 2) ** 2
        tail = 2 * stdtr(dof, -t[:, None] / np.sqrt(1 + g)) @ (share / share.sum())
        return Standing(two_sided(tail), tail)
