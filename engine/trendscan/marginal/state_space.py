"""Noise that is the first entry of a small linear state, plus white noise.

    state[t] = A state[t - 1] + Normal(0, Q),    noise[t] = state[t][0] + Normal(0, white)

The Kalman filter whitens it in one pass, and its adjoint gives products with the inverse
correlation in another (de Jong 1989). The gains depend on the times alone, so series that share
their times share them. Vectors and matrices are lists of arrays over the nodes.
"""

import math
from abc import abstractmethod
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.noise import Noise, Prediction, Whitening
from trendscan.marginal.onsets import Fold
from trendscan.special import time_scan

Vector = list[Array]
Matrix = list[list[Array]]


def dot(a: Vector, b: Vector) -> Array:
    return sum((x * y for x, y in zip(a[1:], b[1:], strict=True)), a[0] * b[0])


def applied(matrix: Matrix, vector: Vector) -> Vector:
    return [dot(row, vector) for row in matrix]


def transposed(matrix: Matrix) -> Matrix:
    return [list(column) for column in zip(*matrix, strict=True)]


def moved(move: Matrix, covariance: Matrix, added: Matrix) -> Matrix:
    """move covariance move' + added, for a symmetric covariance."""
    return jax.tree.map(jnp.add, [applied(move, applied(covariance, row)) for row in move], added)


class StateSpace(Noise):
    LONGEST: ClassVar = math.inf

    @abstractmethod
    def transition(self, lag: Array) -> tuple[Matrix, Matrix]:
        """A and Q across `lag` steps. At a lag of 0 they are 0 and the stationary covariance."""

    @abstractmethod
    def white_share(self) -> Array: ...

    def correlation(self, lag: Array) -> Array:
        return dot(self.transition(lag)[0][0], self.transition(0 * lag)[1][0])

    def whitening(self, lags: Array) -> Whitening:
        return Kalman(self, lags)

    def whitening_with(self, lags: Array, added: Array) -> Whitening:
        return Kalman(self, lags, added)

    def floats(self, length: int) -> int:
        return 8 * length


class Gains(NamedTuple):
    """At each time: the move into it, the gain, and 1 over the variance of its innovation."""

    move: Matrix
    gain: Vector
    precision: Array


def _filtered(noise: StateSpace, lags: Array, errors: Array | None) -> tuple[Gains, Matrix]:
    """For `lags` [time, column, 1]: the gains, and the state's covariance after each time."""
    move, added = noise.transition(lags)
    share = noise.white_share()

    def update(covariance: Matrix, now: tuple) -> tuple[Matrix, tuple]:
        ahead = moved(now[0], covariance, now[1])
        white = share if now[2] is None else share + now[2]
        precision = 1 / (ahead[0][0] + white)
        gain = [entry * precision for entry in ahead[0]]
        # The first row is a product, where a difference would cancel.
        after = [
            [
                white * gain[i + j] if i * j == 0 else entry - gain[i] * ahead[0][j]
                for j, entry in enumerate(row)
            ]
            for i, row in enumerate(ahead)
        ]
        return after, (gain, precision, after)

    start = jax.tree.map(lambda a: jnp.zeros_like(a[0]), added)
    gain, precision, covariance = time_scan(update, start, (move, added, errors))[1]
    return Gains(move, gain, precision), covariance


class Kalman(Whitening):
    def __init__(self, noise: StateSpace, lags: Array, errors: Array | None = None) -> None:
        """`errors` are variances [time, node] that are added to the values."""
        super().__init__(lags)
        self.noise, self.last = noise, self.real.sum() - 1
        self.errors = None if errors is None else errors[:, None]
        self.gains, self.covariance = _filtered(noise, lags[:, None, None], self.errors)
        self.log_variances = -jnp.log(self.gains.precision[:, 0])

    def _zeros(self, x: Array) -> Vector:
        return [jnp.zeros_like(x[0] * gain[0]) for gain in self.gains.gain]

    def _innovations(self, x: Array) -> tuple[Array, Array]:
        """Each value less its prediction; and x'Qx."""

        def forwards(carry: tuple[Vector, Array], now: tuple[Array, Gains]) -> tuple[tuple, Array]:
            value, (move, gain, precision) = now
            state = applied(move, carry[0])
            error = value - state[0]
            state = [entry + k * error for entry, k in zip(state, gain, strict=True)]
            return (state, carry[1] + error**2 * precision), error

        zeros = self._zeros(x)
        (_, norms), errors = time_scan(forwards, (zeros, zeros[0]), (x, self.gains))
        return errors, norms

    def _adjoint(self, errors: Array, of_last_state: Vector | None = None) -> Array:
        """The gradient in x of half the innovations' weighted squares, or of the last state."""

        def backwards(state: Vector, now: tuple[Array, Gains, Array]) -> tuple[Vector, Array]:
            error, (move, gain, precision), is_last = now
            if of_last_state is not None:
                state = [a + is_last * b for a, b in zip(state, of_last_state, strict=True)]
            found = error * precision + dot(gain, state)
            return applied(transposed(move), [state[0] - found, *state[1:]]), found

        each = (errors, self.gains, jnp.arange(len(errors)) == self.last)
        return time_scan(backwards, self._zeros(errors), each, reverse=True)[1]

    def whiten(self, x: Array) -> Array:
        return self._innovations(x)[0] * jnp.sqrt(self.gains.precision)

    def colour(self, shocks: Array) -> Array:
        def forwards(state: Vector, now: tuple[Array, Gains]) -> tuple[Vector, Array]:
            shock, (move, gain, precision) = now
            state, error = applied(move, state), shock * jax.lax.rsqrt(precision)
            return [a + k * error for a, k in zip(state, gain, strict=True)], state[0] + error

        return time_scan(forwards, self._zeros(shocks), (shocks, self.gains))[1]

    def solve(self, x: Array) -> tuple[Array, Array]:
        errors, norms = self._innovations(x)
        return self._adjoint(errors), norms

    def predict(self, ahead: Array) -> Prediction:
        size, dtype = len(self.gains.gain), self.lags.dtype
        nothing = jnp.zeros((len(self.lags), size, 1), dtype)
        weights = self._adjoint(nothing, list(jnp.eye(size, dtype=dtype)[..., None]))
        move, added = self.noise.transition(ahead[:, None])
        last = jax.tree.map(lambda a: a[self.last], self.covariance)
        variance = moved(move, last, added)[0][0] + self.noise.white_share()
        return Prediction(jnp.arange(len(self.lags)), weights, jnp.stack(move[0], 1), variance)

    def onset_norms(self, fold: Fold) -> tuple[Array, Array]:
        """A column that starts at some time enters the filter as (state 0, value, slope).

        Its norm is a quadratic form in those three, which a backward pass gives for every time.
        The noise is the same backwards, so the reversed record serves the early candidates.
        """
        place = jnp.arange(len(self.lags))
        mirrored = self.lags.take(self.last + 1 - place, mode="clip") * (self.lags > 0)
        lags = jnp.stack([mirrored, self.lags], 1)[..., None]
        if (errors := self.errors) is not None:
            errors = jnp.concatenate([errors.take(self.last - place, 0, mode="clip"), errors], 1)
        (move, gain, precision), _ = _filtered(self.noise, lags, errors)

        def backwards(form: tuple, now: tuple) -> tuple[tuple, tuple[Array, Array]]:
            """`form` holds the next time's terms, in pairs of state (m), value (v), slope (s)."""
            mm, mv, ms, vv, vs, ss = form
            move, gain, precision, wait = now
            enters = applied(move, gain)
            stays = transposed(
                [[row[0] - g, *row[1:]] for row, g in zip(move, enters, strict=True)]
            )
            pulled = [a + b for a, b in zip(applied(mm, enters), mv, strict=True)]
            sloped = [a * wait + b for a, b in zip(mv, ms, strict=True)]
            ss, vs = ss + wait * (2 * vs + wait * vv), vs + wait * vv + dot(enters, sloped)
            vv = vv + precision + dot(enters, pulled) + dot(enters, mv)
            mm = [applied(stays, applied(mm, row)) for row in stays]
            mv, ms = applied(stays, pulled), applied(stays, sloped)
            mm[0][0], mv[0] = mm[0][0] + precision, mv[0] - precision
            return (mm, mv, ms, vv, vs, ss), (vv, ss)

        zero, size = jnp.zeros_like(precision[0]), len(gain)
        start = ([[zero] * size] * size, [zero] * size, [zero] * size, zero, zero, zero)
        move, wait = jax.tree.map(lambda a: jnp.roll(a, -1, 0), (move, lags * fold.record.step))
        each = (move, gain, precision * self.real[:, None, None], wait)
        steps, ramps = time_scan(backwards, start, each, reverse=True)[1]
        steps, ramps = steps[fold.outer[:, 1]], ramps[fold.inner[:, 1]]
        return jax.lax.collapse(steps, 0, 2), jax.lax.collapse(ramps, 0, 2)
