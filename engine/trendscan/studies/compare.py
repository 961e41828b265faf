"""Is there a trend, when did it change, and how fast is it now?"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import jax
import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.marginal import comparison, mixture, zellner
from trendscan.marginal.comparison import Nodes
from trendscan.marginal.regression import MODELS, columns_of, shortest_for
from trendscan.marginal.zellner import DEFAULT_SCALE
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job, pad, padded_length
from trendscan.runtime.options import RunOptions, Runtime
from trendscan.spec import PERSISTENCE, Domain, choices, interval_ends, sweepable
from trendscan.studies.masses import require_proper
from trendscan.studies.records import Group, over_groups, per_case
from trendscan.studies.rho_posterior import RHO_GRID, rho_summaries
from trendscan.studies.series import Batch
from trendscan.studies.status import Status
from trendscan.studies.study import Plan, Study
from trendscan.studies.sweeps import Axis, Sweep
from trendscan.studies.zipped import run_in_parts

DEFAULT_MODELS = ("constant", "linear", "hinge", "step")
EXTRAS = ("change_point", "fit", "rate", "rho")
CHANGE_NAMES = ("change_point", "second_change_point")
ENDS = ("", "_lower", "_upper")
MAX_TWO_CHANGES = 1000
SCALE = Domain("a number from 0.001 to 1000", lambda x: (x >= 1e-3) & (x <= 1e3))


def compare(
    y: Any,
    models: Sequence[str] = DEFAULT_MODELS,
    rho: Any = None,
    scale: Any = DEFAULT_SCALE,
    extras: str | Sequence[str] = (),
    *,
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """Compare trend models in AR(1) noise (after Dose and Menzel 2004).

    The level has a flat prior, the variance 1/variance, and the other coefficients the
    Zellner-Siow prior. Change points are equally likely, and so are the models. The answer does
    not depend on the units or origin of the values or of time.

    Args:
        y: One series or a batch.
        models: Any of "constant", "linear", "hinge" and "step"; and, for up to 1,000 values,
            "hinge2" and "step2", which have two change points.
        rho: The noise's correlation across the median gap. By default it is integrated out
            over Uniform(0, 1). A list is a sweep.
        scale: The prior's scale for effects, in noise sd per sd of the column. A list is a sweep.
        extras: Any of "change_point", "rho", and the model-averaged "fit" and "rate".
        level: The probability inside intervals and bands.
        frequency: "annual" averages finer dates into years; "native" keeps them, and removes
            the seasonal cycle.
        **options: See `RunOptions`.

    Returns:
        `log_bayes_factor` (against the constant model) and `probability` over `model`, and
        `status`.

    Example:
        >>> import trendscan as ts
        >>> result = compare(ts.load("nile"), extras="change_point").sel(model="step")
        >>> round(float(result.log_bayes_factor), 2), int(result.change_point)
        (7.46, 1899)
    """
    settings = {"models": models, "rho": rho, "scale": scale, "extras": extras, "level": level}
    batch = Batch(y, frequency)
    study = Study("compare", {**settings, "frequency": frequency}, options, batch)
    return run_in_parts(study, partial(Comparison, batch.time, study.runtime), settings)


class Comparison:
    """`compare` on one time axis.

    Attributes:
        curves: The bands to find, of "fit", "rate" and "forecast". It may be set before `plan`.
        at: The times of those bands, by default the data's. It may be set before `plan`.
        sweep: The values of `scale` and of any given `rho`. One that is set before `plan` may
            hold NaN for `rho`, which integrates it out in that setting.
    """

    def __init__(
        self,
        time: np.ndarray,
        runtime: Runtime,
        models: Any = DEFAULT_MODELS,
        rho: Any = None,
        scale: Any = DEFAULT_SCALE,
        extras: Any = (),
        level: float = 0.95,
        powers: tuple[float, float] = (1.0, 1.0),
    ) -> None:
        self.time, self.runtime = time, runtime
        self.powers = float(powers[0]), float(powers[1])
        self.models = choices("models", models, MODELS)
        self.extras = choices("extras", extras, EXTRAS)
        if not self.models:
            raise InputError(f"models is empty; choose from {', '.join(MODELS)}.")
        self.scored = tuple(dict.fromkeys(("constant", *self.models)))
        self.changes = max(MODELS[name].changes for name in self.models)
        if "rho" in self.extras and rho is not None:
            raise InputError("extras has 'rho', but rho is given; leave rho out to infer it.")
        if "change_point" in self.extras and not self.changes:
            raise InputError(
                "extras has 'change_point', but no model has one; add 'hinge' or 'step'."
            )
        given = {} if rho is None else {"rho": sweepable("rho", rho, PERSISTENCE)}
        self.sweep = Sweep.of(given | {"scale": sweepable("scale", scale, SCALE)})
        self.levels = interval_ends(level)
        self.curves: tuple[str, ...] = tuple(
            name for name in ("fit", "rate") if name in self.extras
        )
        self.at = time
        if self.curves and tuple(powers) != (1, 1):
            raise InputError(f"powers are {powers}, but 'fit' and 'rate' take none; drop either.")
        columns = max(map(columns_of, self.models))
        require_proper(powers[0], columns / (columns + 1))

    def plan(self) -> Plan:
        sweep, models = self.sweep.axis, Axis.over("model", self.models)
        outputs: dict[str, tuple[Axis, ...]] = {
            "log_bayes_factor": (sweep, models),
            "probability": (sweep, models),
        }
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
        return Plan(outputs, self.compute, max(map(shortest_for, self.models)), dtypes=dtypes)

    def compute(self, values: np.ndarray) -> Arrays:
        found = over_groups(self.time, values, self._on_group)
        log_factor = found.pop("log_marginal")[..., [self.scored.index(m) for m in self.models]]
        odds = np.exp(log_factor - log_factor.max(-1, keepdims=True))
        return found | {
            "log_bayes_factor": log_factor,
            "probability": odds / odds.sum(-1, keepdims=True),
            "status": found.pop("exact").any(1) * np.int8(Status.EXACT_FIT),
        }

    def ingredients(self, group: Group) -> tuple[Nodes, dict[int, zellner.Factor], int]:
        """The nodes and factors for these series, and the footprint of comparing one."""
        if self.changes == 2 and group.counts.max() > MAX_TWO_CHANGES:
            raise InputError(
                f"y has {group.counts.max():,} values, and models with two change points take up "
                f"to {MAX_TWO_CHANGES:,}; drop them, or average y into longer periods."
            )
        candidates = group.length ** max(1, self.changes)
        nodes = group.nodes(self.sweep.values.get("rho"), candidates)
        scales = self.sweep.values["scale"]
        counts, which = np.unique(group.counts, return_inverse=True)
        factors = {
            columns: jax.tree.map(
                lambda a: a[which],
                zellner.fit_factors(counts[:, None], columns, scales, self.powers),
            )
            for columns in {columns_of(name) for name in self.models} - {0}
        }
        # Two arrays over [candidate, node], and a few over candidates alone.
        return nodes, factors, 2 * candidates * (nodes.decay.shape[-1] + 2)

    def _on_group(self, group: Group) -> Arrays:
        nodes, factors, footprint = self.ingredients(group)
        inputs = {
            "record": group.record_input(),
            "nodes": per_case(nodes),
            "factors": per_case(factors),
            "power": self.powers[1],
        }
        axes = {"series": group.size, "setting": self.sweep.axis.size}
        static: dict[str, Any] = {"models": self.scored}
        if not (self.extras or self.curves):
            job = Job(comparison.compare_models, axes, inputs, static, footprint)
            return run(job, self.runtime)
        at = pad(self.at, padded_length(len(self.at), 64) if len(self.at) > 1 else 1)
        # A few more terms cost nothing here, and let most scales and lengths share one program.
        terms = max([zellner.TERM_COUNTS[1], *(f.series.shape[-1] for f in factors.values())])
        padded = {k: f._replace(series=pad(f.series, terms, 0)) for k, f in factors.items()}
        counts, which = np.unique(group.counts, return_inverse=True)
        inputs |= {
            "factors": per_case(padded),
            "scale": per_case(self.sweep.values["scale"][None]),
            "table": per_case(mixture.student_table(counts)[which, None] if self.curves else None),
            "at": per_case((at - group.origin[:, None])[:, None]),
            "levels": self.levels,
        }
        static |= {"weighed": self.models, "curves": self.curves}
        if self.curves:
            footprint += 3 * mixture.COMPONENTS * mixture.G_NODES
        job = Job(mixture.describe_models, axes, inputs, static, footprint, {"setting": 1})
        return self._described(run(job, self.runtime), group)

    def _described(self, raw: Arrays, group: Group) -> Arrays:
        found = {name: raw[name] for name in ("log_marginal", "exact")}
        for number, curve in enumerate(self.curves):
            bands = raw["bands"][:, :, number, : len(self.at)] * group.unit[:, None, None, None]
            if curve != "rate":
                bands += group.level[:, None, None, None]
            found |= {curve + end: bands[..., n] for n, end in enumerate(ENDS)}
        if "rho" in self.extras:
            decay, log_weight = group.rho_nodes()
            log_mass = raw["log_nodes"][..., : len(decay)]
            found |= rho_summaries(log_mass, decay, log_weight, self.levels)
        if "change_point" in self.extras:
            for which, name in enumerate(CHANGE_NAMES[: self.changes]):
                found |= self._change_point(name, raw["change_points"][:, :, :, which], group)
        return found

    def _change_point(self, name: str, compact: np.ndarray, group: Group) -> Arrays:
        mass = np.zeros((*compact.shape[:-1], len(self.time) + 1), compact.dtype)
        real = np.arange(group.length) < group.counts[:, None]
        columns = np.where(real, group.columns, len(self.time))[:, None, None]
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


def log_trend_factor(log_bayes_factor: np.ndarray, models: Sequence[str]) -> np.ndarray:
    """The log Bayes factor of any change against none, from each model's along the last axis."""
    changing = [n for n, name in enumerate(models) if name != "constant"]
    if not changing:
        raise InputError("models holds only 'constant'; add a model with a trend.")
    with np.errstate(invalid="ignore"):
        return np.logaddexp.reduce(log_bayes_factor[..., changing], -1) - np.log(len(changing))
