"""Rules that declare a trend. Lists among their numbers are sweeps."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np

from trendscan.detection import statistics
from trendscan.detection.statistics import Design, Spans, Statistic
from trendscan.errors import InputError
from trendscan.grid.rises import conviction
from trendscan.marginal import noise, zellner
from trendscan.marginal.comparison import Nodes
from trendscan.marginal.regression import columns_of
from trendscan.runtime.options import Runtime, require_memory
from trendscan.runtime.user_function import UserFunction
from trendscan.spec import (
    FRACTION,
    PERSISTENCE,
    POSITIVE,
    REAL,
    Domain,
    Spec,
    choice,
    static,
    swept,
)
from trendscan.studies.compare import DEFAULT_MODELS, SCALE
from trendscan.studies.rise_model import RiseModel
from trendscan.studies.sweeps import Sweep, cross, positions
from trendscan.studies.upticks import DIRECTIONS, TIES, UNIFORM

SURGE_RHOS = np.tanh(np.linspace(-0.9, 2.2, 40))  # -0.72 to 0.98, closest where it matters most
WORTH_A_SPAN = 1.5e7  # padded values that take as long as one compilation
TRIM = Domain("a share from 0 to 0.4", lambda x: (x >= 0) & (x <= 0.4))


class Setup(NamedTuple):
    """What a detector may know of the records that it will see."""

    design: Design
    spacing: int
    adjacent: np.ndarray
    step: float  # of the source's time axis, gaps included
    source: dict[str, np.ndarray]
    may_tie: bool
    series: int  # to be tested at each length
    runtime: Runtime

    def spans(self) -> Spans:
        """Short lengths get shorter arrays, where the saving repays compiling for each."""
        counts = np.asarray(self.design.counts)
        parts = int(
            np.clip(np.sqrt(self.series * (counts[-1] - counts).sum() / WORTH_A_SPAN), 1, 4)
        )
        stops = np.unique(
            np.searchsorted(counts, np.linspace(counts[0], counts[-1], parts + 1)[1:], "right")
        )
        bounds = itertools.pairwise([0, *stops.tolist()])
        return tuple((start, stop, int(counts[stop - 1])) for start, stop in bounds)


class Test(NamedTuple):
    """One statistic, and its thresholds [rule, length] for some positions along the sweep."""

    positions: np.ndarray
    statistic: Statistic
    thresholds: np.ndarray


class Detector(Spec, ABC):
    """To add one: declare its arguments, and give `statistic` and `threshold_for`."""

    SHORTEST: ClassVar[int] = 3
    SHAPING: ClassVar[tuple[str, ...]] = ()  # the arguments that the statistic depends on

    @abstractmethod
    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        """The statistic under one value of each `SHAPING` argument."""

    @abstractmethod
    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        """What the statistic must exceed, for arguments [rule, 1] and counts [length]."""

    def own_false_alarm(self) -> Any:
        """A false-alarm rate to calibrate on, for a detector with no threshold of its own."""
        return None

    def sweep(self, runtime: Runtime) -> Sweep:
        return Sweep.of(self.hyperparameters(), "detector_")

    def tests(self, setup: Setup) -> Iterator[Test]:
        axis, values = self.sweep(setup.runtime)
        shaping = [name for name in self.SHAPING if name in values]
        table = np.array([values[name] for name in shaping]).reshape(len(shaping), axis.size).T
        variants, which = table[:1], np.zeros(axis.size, np.intp)
        if shaping:
            variants, which = np.unique(table, axis=0, return_inverse=True)
        counts = np.asarray(setup.design.counts)
        for index, variant in enumerate(variants):
            chosen = np.flatnonzero(which == index)
            given = {name: value[chosen, None] for name, value in values.items()}
            thresholds = self.threshold_for(given, counts)
            statistic = self.statistic(setup, dict(zip(shaping, variant, strict=True)))
            yield Test(chosen, statistic, np.broadcast_to(thresholds, (len(chosen), len(counts))))


class BayesFactor(Detector):
    """`compare`'s Bayes factor for `model` passes `threshold`.

    `model` is "linear", "hinge", "step", or "any" for the three together. `rho` and `scale` are
    as in `compare`.
    """

    threshold: Any = swept(POSITIVE, default=10.0)
    model: str = static(default="linear")
    rho: Any = swept(PERSISTENCE, default=None)
    scale: Any = swept(SCALE, default=zellner.DEFAULT_SCALE)
    SHORTEST: ClassVar = 6
    SHAPING: ClassVar = ("rho", "scale")

    def __post_init__(self) -> None:
        super().__post_init__()
        choice(self.named("model"), self.model, (*DEFAULT_MODELS[1:], "any"))

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        counts = np.asarray(setup.design.counts)
        if "rho" in given:
            decay, log_weight = noise.decay_of(np.array([given["rho"]])), np.zeros(1)
        else:
            nodes = noise.node_count(int(counts.max()), setup.spacing)
            decay, log_weight = noise.rho_nodes(nodes, setup.spacing)
        models = DEFAULT_MODELS[1:] if self.model == "any" else (self.model,)
        factors = {
            k: zellner.fit_factors(counts, k, np.array(given["scale"]))
            for k in map(columns_of, models)
        }
        if self.model == "linear":
            return statistics.LinearFactor(decay, log_weight, factors[1])
        return statistics.ModelFactor(
            Nodes(decay[None], log_weight[None]), factors, models, setup.spans()
        )

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return np.log(given["threshold"])


class Upticks(Detector):
    """`upticks`'s probability of a trend in `direction` passes `threshold`."""

    prior: Any = UNIFORM
    threshold: Any = swept(FRACTION, default=0.95)
    direction: str = static(default="either")
    ties: str = static(default="drop")
    SHORTEST: ClassVar = 2
    SHAPING: ClassVar = ("prior",)

    def __post_init__(self) -> None:
        super().__post_init__()
        choice(self.named("direction"), self.direction, DIRECTIONS)
        choice(self.named("ties"), self.ties, TIES)

    def sweep(self, runtime: Runtime) -> Sweep:
        own, priors = super().sweep(runtime), RiseModel(self.prior, None, runtime).priors.axis
        axis = cross(priors, own.axis)
        return Sweep(axis, own.along(axis) | {"prior": positions(priors, axis)})

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        most = np.cumsum(np.append(0, setup.adjacent))[np.asarray(setup.design.counts) - 1]
        ties_dropped = setup.may_tie and self.ties == "drop"  # any count of changes can then occur
        changes = np.arange(most.max() + 1) if ties_dropped else np.unique(most)
        possible = np.arange(most.max() + 1) <= changes[:, None]
        require_memory(
            100 * possible.size, "the up-tick detector's table", "give fewer or shorter lengths."
        )
        row, ups = np.nonzero(possible)
        model = RiseModel(self.prior, None, setup.runtime).only(int(given["prior"]))
        table = np.zeros(possible.shape)
        summaries = model.summaries_on_own_grids(np.c_[ups, changes[row] - ups])
        table[possible] = conviction(summaries, self.direction)[:, 0]
        table[changes == 0] = 0  # the prior alone is no detection
        rows = np.searchsorted(changes, np.arange(most.max() + 1))
        return statistics.Conviction(table, rows, setup.adjacent, self.ties)

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return given["threshold"]


class TwoSidedTest(Detector):
    """A classical test at the significance `level`, by default with a Normal statistic."""

    level: Any = swept(FRACTION, default=0.05)

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        return -ndtri(given["level"] / 2)


class MannKendall(TwoSidedTest):
    """The two-sided Mann-Kendall test rejects at `level`. It assumes white noise."""

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        return statistics.KendallZ()


class LeastSquares(TwoSidedTest):
    """The least-squares slope's two-sided t test rejects at `level`. It assumes white noise."""

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        return statistics.SlopeT()

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        from scipy.special import stdtrit

        return -stdtrit(counts - 2, given["level"] / 2)


class KnownNoise(TwoSidedTest):
    """The two-sided z test that knows the source's sd and rho: a bound on what any test can do."""

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        if "sd" not in setup.source:
            raise InputError("KnownNoise needs a source with AR(1) noise; choose another detector.")
        return statistics.KnownNoiseZ(setup.step)


class Surge(Detector):
    """The test for a change of slope of Beaulieu et al. (2024, Commun. Earth Environ. 5, 576).

    Its statistic is the largest |change| / standard error over hinges, leaving out a share `trim`
    at each end, with AR(1) noise fitted at each hinge. Unless `threshold` is given, it is
    calibrated to a false-alarm rate of `level` on the source's own null.
    """

    level: Any = swept(FRACTION, default=0.05)
    threshold: Any = swept(POSITIVE, default=None)
    trim: Any = swept(TRIM, default=0.1)
    SHORTEST: ClassVar = 10
    SHAPING: ClassVar = ("trim",)

    def own_false_alarm(self) -> Any:
        return self.level if self.threshold is None else None

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        whole_steps = setup.spacing == noise.WHOLE_STEPS  # a negative rho has no fractional powers
        return statistics.SurgeT(
            SURGE_RHOS[whole_steps | (SURGE_RHOS > 0)], given["trim"], setup.spans()
        )

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return given.get("threshold", np.array(np.nan))


class Custom(Detector):
    """Your own JAX `function(time, values)` exceeds `threshold`.

    It sees one record without its gaps, and returns one number, or True for a detection.
    """

    function: Callable[..., Any] = static()
    threshold: Any = swept(REAL, default=0.0)
    SHORTEST: ClassVar = 2

    def checked(self, counts: np.ndarray) -> "Custom":
        """This detector, with its function tried on records of these lengths."""

        def probe() -> list:
            found = [self.function(jnp.zeros(n), jnp.ones(n)) for n in np.unique(counts)]
            if shapes := [jnp.shape(one) for one in map(jnp.asarray, found) if one.ndim]:
                raise ValueError(f"it returns shape {shapes[0]}")
            return [one * 1.0 for one in found]

        rule = "Custom's function must take (time, values), use jax.numpy and return one number"
        return self.replaced(function=UserFunction.of(self.function, probe, rule))

    def statistic(self, setup: Setup, given: dict[str, float]) -> Statistic:
        return statistics.UserStatistic(self.function, tuple(map(int, setup.design.counts)))

    def threshold_for(self, given: dict[str, np.ndarray], counts: np.ndarray) -> np.ndarray:
        return given["threshold"]
