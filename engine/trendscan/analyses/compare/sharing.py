"""Swept priors on the noise, the change point and the models, run on one likelihood."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from trendscan.analyses.compare.conclusion import in_turn, log_trend_factor
from trendscan.analyses.compare.settings import Settings, distinct
from trendscan.marginal.change_prior import ChangePrior
from trendscan.marginal.comparison import Hypotheses
from trendscan.marginal.noise import NEGLIGIBLE
from trendscan.marginal.record import Record
from trendscan.marginal.reweighing import Weights, reweighed
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Cut, Job, per_case
from trendscan.runtime.options import Runtime, require_memory
from trendscan.series.records import Records
from trendscan.spec import Numbers
from trendscan.study.analysis import Case, Conclusion, Data


class SharedFactors(Conclusion):
    """[series, setting, noise prior, change prior, odds]."""

    hypotheses: Cut[Hypotheses]
    weights: Weights
    log_odds: Numbers | None

    def __call__(self, record: Record) -> Array:
        found = reweighed(record, self.hypotheses, self.weights)["log_bayes_factor"][..., None, :]
        return jnp.asarray(log_trend_factor(found, self.hypotheses.models, self.log_odds))


class Sharing(NamedTuple):
    """`picks` are each setting's places among the likelihoods, noise priors and change priors."""

    hypotheses: Hypotheses
    weights: Weights
    footprint: int
    picks: tuple[np.ndarray, ...]
    log_odds: np.ndarray | None

    @classmethod
    def of(
        cls,
        hypotheses: Hypotheses,
        footprint: int,
        changes: ChangePrior | None,
        dtype: np.dtype,
        settings: Settings,
        *picks: np.ndarray,
    ) -> "Sharing":
        """`hypotheses` have their nodes' weights by noise prior, and the rest by likelihood."""
        log_weight = np.asarray(hypotheses.nodes.log_weight)[0]
        greatest = log_weight.max(0)
        relative = np.where(greatest > NEGLIGIBLE / 2, log_weight - greatest, 0).swapaxes(0, 1)
        broad = relative.min() > np.log(np.finfo(dtype).tiny / np.finfo(dtype).eps)
        nodes = hypotheses.nodes._replace(log_weight=greatest[None, None])
        floats = 0 if broad else len(hypotheses.models) * relative.shape[2]
        if changes is not None:
            most = max(model.CHANGES for model in hypotheses.models)
            floats += len(changes.log_density) * len(changes.edges) ** most
        footprint += len(log_weight) * (floats + 4 * len(hypotheses.models))
        require_memory(16 * footprint, "one series under these priors", "sweep fewer.")
        picks += (0 * picks[0] if settings.change is None else settings.change,)
        weights = Weights(relative, bool(broad), changes)
        return cls(hypotheses._replace(nodes=nodes), weights, footprint, picks, settings.log_odds)

    def compared(self, records: Records, runtime: Runtime) -> Arrays:
        inputs: dict[str, Any] = {"record": records.input, "hypotheses": per_case(self.hypotheses)}
        axes = {"series": records.size, "setting": int(self.picks[0].max()) + 1}
        inputs["weights"] = self.weights
        job = Job(reweighed, axes, inputs, {}, self.footprint, shares_work=True)
        index: Any = (slice(None), *self.picks)
        return {name: found[index] for name, found in run(job, runtime).items()}

    def case(self, data: Data, rows: int, places: np.ndarray) -> Case:
        log_odds, which = distinct(self.log_odds, len(places))
        conclusion = SharedFactors(per_case(self.hypotheses), self.weights, log_odds)
        footprint = self.footprint + 8 * int(which.max() + 1)
        return in_turn(Case(conclusion, data, rows, places, footprint, {}, (*self.picks, which)))
