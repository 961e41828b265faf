"""`compare` on one time axis."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import itemgetter
from typing import Any, ClassVar

import jax
import numpy as np

from trendscan.analyses.compare.conclusion import TrendFactor, in_turn
from trendscan.analyses.compare.extras import CHANGE_NAMES, DTYPES, Extras
from trendscan.analyses.compare.settings import Settings, change_priors, models_and_odds
from trendscan.analyses.compare.sharing import Sharing
from trendscan.errors import InputError
from trendscan.grid.priors import Beta
from trendscan.marginal import bands, comparison, mixture, zellner
from trendscan.marginal.change_prior import ChangePrior
from trendscan.marginal.comparison import Hypotheses
from trendscan.marginal.noise import Nodes, Noise
from trendscan.marginal.stated_errors import with_errors
from trendscan.marginal.trend import MIN_SEGMENT
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.models.noise.ar1 import AR1
from trendscan.models.noise.arma import ARMA
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job, pad, per_case, side_by_side
from trendscan.runtime.options import Runtime, require_memory
from trendscan.runtime.tuning import MANY_SERIES, MODEST_SERIES
from trendscan.series.records import Layout, Records, Rules, records_of
from trendscan.series.refinement import is_refined, relevant_nodes
from trendscan.series.status import Status, fit_status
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
from trendscan.study.noise_priors import UnderPriors
from trendscan.study.outliers import with_screening
from trendscan.study.plan import Plan
from trendscan.study.rate_curves import rate_curves
from trendscan.study.zipped import run_own_pairs
from trendscan.sweeps import Axis, Sweep, cross, positions

MAX_TWO_CHANGES = 1000
G_QUANTILES = 200
SCALE: Domain = Domain("a number from 0.001 to 1000", lambda x: (x >= 1e-3) & (x <= 1e3))


class Comparison(Analysis):
    """Besides `compare`'s arguments, and `forecast`'s `threshold`:

    Args:
        at: The times of the bands, by default the data's. Later ones make a forecast.
        like: Another of the same models. For a few series, doing its work as well is quicker than
            compiling a lighter program.
        later_covariates: [time, covariate] at the times of a forecast, with NaN where unknown.
    """

    SETTINGS: ClassVar = (
        "models",
        "noise",
        "rho",
        "scale",
        "min_segment",
        "outliers",
        "change_prior",
    )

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
        change_prior: Any = None,
        threshold: Any = None,
        powers: Powers = PLAIN,
        at: np.ndarray | None = None,
        like: "Comparison | None" = None,
        later_covariates: np.ndarray | None = None,
    ) -> None:
        self.later_covariates = later_covariates
        self.time, self.runtime, self.like, self.outliers = times.values, runtime, like, outliers
        self.times, self.powers = times, (float(powers[0]), float(powers[1]))
        (self.models, self.odds), self.noises = (
            models_and_odds(models),
            parts.NoiseSweep(noise, rho),
        )
        self.changes, self.change_prior = change_priors(change_prior, self.time)
        self.scored = parts.in_fixed_order(self.models)
        self.extras = Extras(extras, self.scored, self.time, at, level, threshold)
        segments = parts.checked_segments(min_segment)
        swept = {"scale": sweepable("scale", scale, SCALE), "min_segment": segments}
        self.sweep = Sweep.of(swept | parts.model_arguments(self.scored))
        self._of_changes: dict[str, Any] = {"models": self.models, "change_prior": change_prior}
        self._of_changes |= {"min_segment": min_segment, "noise": AR1()}
        self.others = cross(self.sweep.axis, self.changes, self.odds.axis)
        self.axis = cross(self.noises.axis, self.others)
        if change_prior is not None and not self.extras.changes:
            raise InputError("change_prior is given, but no model changes; add 'hinge' or 'step'.")
        if "constant_odds" in self.odds.values:
            self.meaning = "ln posterior odds of a trend"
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
        """Also the prior on the memory, from the default's to one that expects it to last."""
        is_default = not given.keys() & {"noise", "rho", "scale"} and times.errors is None
        if not is_default or times.within_years(values[None]).any():
            return {"scale": DECADES}
        return {"scale": np.geomspace(0.01, 10, 13), "noise": ARMA(Beta([1, 2, 4, 8], 1))}

    def plan(self) -> Plan:
        sweep, models = self.axis, Axis.over("model", [model.name for model in self.models])
        outputs: dict[str, tuple[Axis, ...]] = {
            "log_bayes_factor": (sweep, models),
            "probability": (sweep, models),
        }
        if self.noises.is_dict:
            outputs["noise_probability"] = (sweep,)
        outputs |= self.extras.outputs(sweep, models)
        plan = Plan(outputs, self.compute, self.shortest, dtypes=DTYPES, with_rows=True)
        return with_screening(plan, self.outliers, self.times, self.runtime)

    def _settings(self, noise: Noise, axis: Axis) -> Settings:
        change = None if self.change_prior is None else positions(self.changes, axis)
        return Settings(noise, self.sweep.along(axis), self._log_odds(axis), change)

    def _log_odds(self, axis: Axis) -> np.ndarray | None:
        if not (odds := self.odds.along(axis)):
            return None
        shares = np.stack([odds[f"{model.name}_odds"] for model in self.scored], 1)
        return np.log(shares / shares.sum(1, keepdims=True))

    def compute(self, values: np.ndarray, rows: np.ndarray | None = None) -> Arrays:
        """On the values as they are: `plan` sets the outliers aside. `rows` are among `series`."""
        each = [
            parts.over_suited_records(
                self.times,
                values,
                noise,
                partial(self._on_records, axis, rows),
                Rules.APART if isinstance(noise, UnderPriors) else Rules.MIXED,
            )
            for noise, axis in self.noises.crossed_with(self.others)
        ]
        found, log_odds = reduce(side_by_side, each), self._log_odds(self.axis)
        log_factor, order = found["log_bayes_factor"], [*map(self.scored.index, self.models)]
        weighed = log_factor if log_odds is None else log_factor + log_odds
        odds = np.exp(weighed - (peak := weighed.max(-1, keepdims=True)))
        found["probability"] = odds / (total := odds @ np.ones((len(order), 1), odds.dtype))
        if self.noises.is_dict:
            evidence = found["log_null"] + (peak + np.log(total))[..., 0]
            evidence = evidence.reshape(len(values), self.noises.axis.size, -1)
            found["noise_probability"] = np.exp(
                evidence - np.logaddexp.reduce(evidence, 1)[:, None]
            )
        for name in found if order != sorted(order) else ():
            if name in ("log_bayes_factor", "probability") or name.startswith(CHANGE_NAMES):
                found[name] = found[name][:, :, order]
        status = fit_status(found["exact"], found["log_null"])
        if self.change_prior is not None:
            status[np.isneginf(log_factor).any((1, 2))] = Status.IMPOSSIBLE
        return found | {"status": status}

    def hypotheses(
        self, nodes: Nodes, settings: Settings, layout: Layout, fewest: int = 1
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
        nodes, given = layout.in_turns(nodes, floats, fewest), settings.given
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
        log_odds, change = None if settings.log_odds is None else settings.log_odds[None], None
        if self.change_prior is not None and settings.change is not None:
            edges, log_density = self.change_prior
            change = ChangePrior(edges[None, None], log_density[None, settings.change])
        hypotheses = Hypotheses(
            models, nodes, factors, scale, power, segments[None], log_odds, change
        )
        return hypotheses, layout.footprint(nodes, floats)

    def _sharing(self, settings: Settings, layout: Layout) -> Sharing | None:
        """Where priors are swept, unless each setting needs nodes or a scale of its own."""
        base, which, which_prior = settings.shared()
        if base.size == settings.size or is_refined(layout, base.noise):
            return None
        dtype = self.runtime.dtype
        if self.change_prior is not None and (dtype != np.float64 or not self.changes.dims):
            return None
        nodes = with_errors(layout.rule(base.noise), layout.log_ratios)
        if np.ndim(layout.spacing) or len(nodes.log_weight) > which_prior.max() + 1:
            return None
        hypotheses, footprint = self.hypotheses(nodes, base, layout)
        return Sharing.of(
            hypotheses, footprint, self.change_prior, dtype, settings, which, which_prior
        )

    def _nodes(self, settings: Settings, records: Records) -> Nodes:
        def terms_at(nodes: Nodes) -> np.ndarray:
            hypotheses, footprint = self.hypotheses(nodes, settings, records.layout)
            inputs = {"record": records.input, "hypotheses": per_case(hypotheses)}
            axes = {"series": records.size, "setting": settings.size}
            terms = run(Job(comparison.node_terms, axes, inputs, {}, footprint), self.runtime)[
                "terms"
            ]
            return terms.reshape(records.size, -1, terms.shape[-1])

        return relevant_nodes(records.layout, settings.noise, terms_at)

    def _on_records(
        self, axis: Axis, rows: np.ndarray | None, noise: Noise, records: Records
    ) -> Arrays:
        settings, extras, fewest = self._settings(noise, axis), self.extras, 1
        is_plain = not (extras.names or extras.curves or self.like)
        if is_plain and (sharing := self._sharing(settings, records.layout)):
            return sharing.compared(records, self.runtime)
        nodes = self._nodes(settings, records)
        few = MODEST_SERIES // 2 if self.runtime.one_off else MANY_SERIES
        if self.like and records.size < few and records.record.errors is None:
            twin = next(self.like.noises.each())
            is_usual = parts.suited(twin, self.times, records) is twin
            if is_usual and not is_refined(records.layout, twin):
                extras, fewest = self.like.extras, records.layout.rule(twin).log_weight.shape[-1]
        hypotheses, footprint = self.hypotheses(nodes, settings, records.layout, fewest)
        if self.later_covariates is not None:
            later = pad(self.later_covariates.T, extras.padded_times).T[None]
            records = records._replace(record=records.record._replace(later_covariates=later))
        inputs: dict[str, Any] = {"record": records.input, "hypotheses": per_case(hypotheses)}
        axes = {"series": records.size, "setting": axis.size}

        def ran(job: Job) -> Arrays:
            if self.series is None or rows is None:
                return run(job, self.runtime)
            return run_own_pairs(job, self.runtime, self.series, rows[records.rows], axis)

        if not (extras.names or extras.curves):
            shared = len(records.layout.counts) == 1  # the noise's work on the times
            job = Job(comparison.compare_models, axes, inputs, {}, footprint, shares_work=shared)
            return ran(job)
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
        raw = ran(Job(bands.describe_models, axes, inputs, static, footprint, widest))
        found = {name: raw[name] for name in ("log_bayes_factor", "log_null", "exact")}
        rule = None if isinstance(noise, UnderPriors) else nodes
        return found if self.like else found | extras.described(raw, rule, records)

    def require_a_trend(self) -> None:
        if all(model.name == "constant" for model in self.models):
            raise InputError("models holds only 'constant'; add a model with a trend.")

    def trend_factor(
        self, layout: Layout, one_step: bool = False, records: Records | None = None
    ) -> TrendFactor:
        """In the first noise. `one_step` says that the layout's records all have the same step."""
        return self._trend_factor(next(self._each_noise(records)), layout, one_step, records)

    def _each_noise(self, records: Records | None) -> Iterator[Settings]:
        self.require_a_trend()
        for noise, axis in self.noises.crossed_with(self.others):
            yield self._settings(parts.suited(noise, self.times, records), axis)

    def _trend_factor(
        self, settings: Settings, layout: Layout, one_step: bool, records: Records | None
    ) -> TrendFactor:
        """Where the `records` are known, only the nodes that matter to them are used."""
        nodes = (
            self._nodes(settings, records)
            if records
            else with_errors(layout.rule(settings.noise), layout.log_ratios)
        )
        hypotheses, footprint = self.hypotheses(nodes, settings, layout)
        one_turn = hypotheses.nodes.log_weight.shape[2] == 1
        is_line = [model.name for model in self.scored] == ["linear"]
        return TrendFactor(hypotheses, one_step and one_turn and is_line, footprint)

    def cases(self, rows: Rows) -> Iterator[Case]:
        layout, known, data = rows.records.layout, rows.known(), rows.data(range(rows.count))
        runs = self.noises.family.runs(self.others)
        for settings, places in zip(self._each_noise(known), runs, strict=True):
            if sharing := self._sharing(settings, layout):
                yield sharing.case(data, rows.count, places)
                continue
            conclusion = self._trend_factor(settings, layout, False, known)
            cut = conclusion.replaced(hypotheses=per_case(conclusion.hypotheses))
            yield in_turn(Case(cut, data, rows.count, places, cut.floats, {}))

    def standing(self, values: np.ndarray) -> Standing:
        """Under the linear model, given the noise and g, the slope's t is sqrt(1 + g) Student-t."""
        from scipy.special import ndtri, stdtr

        ((_, records),) = records_of(self.times, values[None])
        layout, ratios = records.layout, []
        if self.change_prior is not None:
            plain = Comparison(self.times, self.runtime, **self._of_changes)
            if (plain.compute(values[None])["status"] == Status.IMPOSSIBLE).any():
                raise InputError(
                    "a change_prior has no mass at any time that leaves both segments long enough; "
                    "widen it, or lower min_segment."
                )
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
        return Standing(two_sided(tail), scales)
