"""What the kernels know of a noise.

A noise is a stationary correlation C between times, whose lag is counted in steps. To whiten is to
apply a lower-triangular W with W'W = Q, the inverse of C. Any noise can be whitened by C's Cholesky
factor, which defines the answer; one with more structure brings a quicker `Whitening`.

Arrays here are [time, column, node], where a node is one value of the noise's parameters. They are
0 in a record's padding, and an input may have one node for all.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import field, fields
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from trendscan.marginal.onsets import Fold
from trendscan.marginal.record import Prefixes, Record, lags_of
from trendscan.spec import Domain, Numbers, Spec
from trendscan.special import each_matrix, running_sum

WHOLE_STEPS, JITTERED, CLUSTERED = range(3)  # the kinds of spacing
_NODES_BY_ROOT = {WHOLE_STEPS: (2.5, 7), JITTERED: (2.5, 23), CLUSTERED: (14, 64)}
NEGLIGIBLE = -1e30  # a log weight that is never chosen, and never makes NaN


class Prediction(NamedTuple):
    """The noise at later times, given the record's: `loadings` times a few weighted sums of it."""

    places: Array  # [place] of the values that matter
    weights: Array  # [place, sum, node]
    loadings: Array  # [later, sum, node]
    variance: Array  # [later, node], that remains


class Whitening(ABC):
    """A noise on one record's times.

    Attributes:
        lags: The steps since the time before; 0 for the first time, and in padding.
        log_variances: [time, node], of each value given the earlier ones.
    """

    log_variances: Array

    def __init__(self, lags: Array) -> None:
        self.lags, self.real = lags, (lags > 0).at[0].set(True)

    @property
    def log_det(self) -> Float[Array, " node"]:
        return self.log_variances.sum(0)

    @abstractmethod
    def whiten(self, x: Array) -> Array:
        """Wx."""

    @abstractmethod
    def colour(self, shocks: Array) -> Array:
        """The inverse of `whiten`, which turns independent shocks into this noise."""

    @abstractmethod
    def solve(self, x: Array) -> tuple[Array, Array]:
        """Qx, and each column's x'Qx."""

    @abstractmethod
    def predict(self, ahead: Float[Array, " later"]) -> Prediction:
        """The noise so many steps after the last value."""

    def norms(self, x: Array) -> Array:
        return (self.whiten(x) ** 2).sum(0)

    def products(self, columns: list[Array]) -> list[list[Array]]:
        """The lower triangle of x'Qz, as [candidate, node], among columns [time, candidate]."""
        white = [self.whiten(x[..., None]) for x in columns]
        return [[(x * z).sum(0) for z in white[: n + 1]] for n, x in enumerate(white)]

    def spike_norms(self) -> Float[Array, "time node"]:
        """Q's diagonal."""
        return self.norms(jnp.eye(len(self.lags), dtype=self.lags.dtype)[..., None])

    def cross(self, z: Float[Array, " time"], x: Array, solved: Array) -> Array:
        """z'Qx, as [column, node]. `solved` is Qx."""
        return jnp.tensordot(z, solved, 1)

    def onset_norms(self, fold: Fold) -> tuple[Array, Array]:
        """x'Qx of each of the fold's steps, and of its ramps."""
        steps, ramps = (self.norms(x[..., None]) for x in fold.columns())
        return steps, ramps

    def scan_onsets(self, fold: Fold, columns: list[Array], ramps: bool, then: Callable) -> Any:
        """A quicker `then(products)`, if there is one. `columns` are 1, time and the values."""
        return None


class Cholesky(Whitening):
    """The general route."""

    def __init__(self, noise: "Noise", lags: Array, added: Array | None = None) -> None:
        super().__init__(lags)
        self.noise, self.place = noise, jnp.cumsum(lags)
        lag = jnp.abs(self.place[:, None] - self.place)[..., None]
        apart = (lag > 0) & (self.real[:, None] & self.real)[..., None]
        identity = jnp.eye(len(lags), dtype=lags.dtype)[..., None]
        diagonal = identity if added is None else identity * (1 + added)
        matrix = jnp.where(apart, noise.correlation(lag), diagonal)
        self.root = each_matrix(jnp.linalg.cholesky, jnp.moveaxis(matrix, -1, 0))
        self.log_variances = 2 * jnp.log(jnp.diagonal(self.root, 0, 1, 2)).T

    def _divided(self, x: Array, transposed: bool) -> Array:
        x = jnp.broadcast_to(jnp.moveaxis(x, -1, 0), (len(self.root), *x.shape[:-1]))
        solve = partial(solve_triangular, trans=int(transposed), lower=True)
        return jnp.moveaxis(each_matrix(solve, self.root, x), 0, -1)

    def whiten(self, x: Array) -> Array:
        return self._divided(x, False)

    def colour(self, shocks: Array) -> Array:
        return jnp.moveaxis(self.root @ jnp.moveaxis(shocks, -1, 0), 0, -1)

    def solve(self, x: Array) -> tuple[Array, Array]:
        white = self.whiten(x)
        return self._divided(white, True), (white**2).sum(0)

    def predict(self, ahead: Array) -> Prediction:
        lag = (self.place[-1] - self.place)[:, None, None] + ahead[:, None]
        weights, known = self.solve(self.real[:, None, None] * self.noise.correlation(lag))
        loadings = jnp.eye(len(ahead), dtype=ahead.dtype)[..., None]
        return Prediction(jnp.arange(len(self.lags)), weights, loadings, 1 - known)


class RecordNoise(NamedTuple):
    """A noise on one record, with what any stated errors add to y'Qy, ln det C and its variance."""

    whitening: Whitening
    energy: Numbers | float = 0.0
    log_det: Array | float = 0.0
    variance: Array | float = 0.0


class Nodes(NamedTuple):
    """Values of a noise's parameters along the last axis, with their prior's log weights."""

    noise: "Noise"
    log_weight: Numbers


def parameter(low: int | float, high: int | float, domain: Domain | None = None) -> Any:
    """Declare a noise's parameter. Left out, it is integrated over Uniform(low, high).

    A value that is given must lie in that range too, unless `domain` says otherwise.
    """
    within = Domain(f"a number from {low:g} to {high:g}", lambda x: (x >= low) & (x <= high))
    return field(default=None, metadata={"domain": domain or within, "uniform": (low, high)})


class Noise(Spec, ABC):
    """To add one: declare each argument as a `parameter`, and give `correlation`."""

    LONGEST: ClassVar[float] = 3000  # values: the general route takes the cube of their number
    ROUGH_NODES: ClassVar[bool] = False  # if so, every record finds its own `on_square`

    def takes_prior(self, argument: str) -> bool:
        """Such a prior is confined to the range of the `parameter`."""
        return "uniform" in self.__dataclass_fields__[argument].metadata

    def check_times(self, steps: np.ndarray) -> None:
        """Refuse to simulate or detect on these gaps, if the noise is not defined there."""

    @abstractmethod
    def correlation(self, lag: Array) -> Array:
        """Between values `lag` > 0 steps apart. It broadcasts against the parameters."""

    def whitening(self, lags: Array) -> Whitening:
        return Cholesky(self, lags)

    def whitening_with(self, lags: Array, added: Float[Array, "time node"]) -> Whitening:
        """With independent errors of these variances added to the values."""
        return Cholesky(self, lags, added)

    def on_record(self, record: Record) -> "RecordNoise":
        return RecordNoise(self.whitening(record.lags))

    def floats(self, length: int) -> int:
        """The working memory of whitening on one set of times, for each node."""
        return 6 * length**2

    def free(self) -> list[str]:
        """The parameters that are integrated out."""
        declared = (item.name for item in fields(self) if "domain" in item.metadata)
        return [name for name in declared if getattr(self, name) is None]

    def nodes(self, count: int, spacing: int) -> Nodes:
        """A rule for the `free` parameters, as fine as `count` nodes are for one of them.

        The given parameters are arrays [setting, 1].
        """
        free, declared = self.free(), self.__dataclass_fields__
        points, weights = unit_nodes(count if len(free) < 2 else count // len(free))
        grid = np.indices([len(points)] * len(free)).reshape(len(free), len(points) ** len(free))
        values = {
            name: np.interp(points[index], [0, 1], declared[name].metadata["uniform"])
            for name, index in zip(free, grid, strict=True)
        }
        return Nodes(self.replaced(**values), np.log(weights)[grid].sum(0))

    def square_rows(self) -> int:
        """An even number of rows within which `on_square` is smooth; 0 if it has no such map."""
        return 0

    def on_square(self, across: np.ndarray, down: np.ndarray, spacing: int) -> Nodes:
        """Its two free parameters at points of the unit square, with the prior's log density."""
        raise NotImplementedError

    def slower(self) -> "Noise | None":
        """A prior of slower noise, under which a verdict should hold too."""
        return None

    def within_years(self) -> "Noise":
        """What stands for this noise where dates are finer than annual."""
        return self

    def for_step(self, step: Numbers) -> "Noise":
        """At its nodes, on a record whose lags count steps of so many years."""
        return self

    def white_alike(self) -> "Noise | None":
        """White noise that can share this one's compiled programs."""
        return None

    def as_node(self) -> "Noise":
        """This noise, whose parameters are traced numbers, as a single node."""
        return jax.tree.map(jnp.atleast_1d, self)

    def draw(self, lags: Array, shocks: Float[Array, "time series"]) -> Array:
        """Noise of unit variance, from independent shocks."""
        return self.as_node().whitening(lags).colour(shocks[..., None])[..., 0]

    def prefix_products(
        self, pairs: list[tuple[Array, Array]], prefixes: Prefixes
    ) -> tuple[list[Array], Array]:
        """Each pair's x'Qz, and ln det C, as [length, node, series], for x and z [time, series].

        Whitening looks only backwards, so running sums serve all prefixes that have one step.
        """
        whitening = self.whitening(lags_of(prefixes.time, prefixes.steps[-1]))
        white = {id(x): x for pair in pairs for x in pair}
        white = {key: whitening.whiten(x[..., None]).swapaxes(1, 2) for key, x in white.items()}
        terms = [white[id(x)] * white[id(z)] for x, z in pairs]
        *products, log_det = (
            running_sum(term)[prefixes.counts - 1]
            for term in (*terms, whitening.log_variances[..., None])
        )
        return products, log_det


def node_count(count: int, spacing: int) -> int:
    """Enough nodes for one parameter to hold ln BF to 1e-4, in multiples of the vector width."""
    slope, base = _NODES_BY_ROOT[spacing]
    return 8 * math.ceil((slope * math.sqrt(count) + base) / 8)


def longest_root(node_count: int, spacing: int) -> float:
    """The square root of the greatest length that gets this `node_count`."""
    slope, base = _NODES_BY_ROOT[spacing]
    return (node_count - base) / slope


@cache
def unit_nodes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights on (0, 1)."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
