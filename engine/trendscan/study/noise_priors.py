"""A noise whose parameters have priors: one rule serves a whole sweep of them.

Such a parameter's range is cut into panels with a Gauss rule in each. They are as fine as any
likelihood needs, and are halved until they resolve every prior too. The priors then differ only in
their weights, so the likelihood's work is done once.
"""

import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from trendscan.errors import InputError
from trendscan.grid.priors import Prior
from trendscan.marginal.noise import NEGLIGIBLE, Nodes, Noise, unit_nodes

POINTS, WEIGHTS = unit_nodes(6)
CROWDING = 3  # towards the top of the range, where a trend piles up the likelihood of any memory
TOLERANCE = 1e-3  # on a panel's share of a prior
MOST_ROUNDS, MOST_PANELS = 24, 2000


class UnderPriors(Noise):
    """`given` has arguments [setting or 1, 1], and its priors [prior or 1, 1]."""

    given: Noise

    def correlation(self, lag: Array) -> Array:
        raise TypeError("only its nodes have correlations")

    def free(self) -> list[str]:
        return [*self.given.free(), *self.given.priors()]

    @property
    def LONGEST(self) -> float:  # type: ignore[override]
        return self.given.LONGEST

    def nodes(self, count: int, spacing: int) -> Nodes:
        """The weights are [prior or 1, node], and the parameters [setting or 1, node]."""
        noise, alone = self.given, len(self.free()) == 1
        panels = math.ceil(count * (1.5 if alone else 0.75) / len(POINTS))
        rules = {name: _rule(noise, name, prior, panels) for name, prior in noise.priors().items()}
        places = np.indices([len(values) for values, _ in rules.values()]).reshape(len(rules), -1)
        log_weight = sum(rule[1][:, at] for rule, at in zip(rules.values(), places, strict=True))
        fixed = noise.replaced(**dict.fromkeys(rules)).hyperparameters()
        fixed |= {name: rules[name][0][None, at] for name, at in zip(rules, places, strict=True)}
        shape = np.broadcast_shapes(*map(np.shape, fixed.values()))
        flat = {name: np.broadcast_to(a, shape).reshape(-1, 1) for name, a in fixed.items()}
        inner = noise.replaced(**flat).nodes(count if alone else count // 2, spacing)
        rest = (math.prod(shape), inner.log_weight.shape[-1])
        inner = jax.tree.map(lambda a: np.broadcast_to(a, rest).reshape(shape[0], -1), inner)
        log_weight = np.repeat(log_weight, rest[1], 1) + inner.log_weight[:1]
        return Nodes(inner.noise, np.maximum(log_weight, NEGLIGIBLE))


def with_priors(noise: Noise) -> Noise:
    return UnderPriors(noise) if noise.priors() else noise


@np.errstate(invalid="ignore")
def _rule(noise: Noise, name: str, prior: Prior, panels: int) -> tuple[np.ndarray, np.ndarray]:
    """Values, and each prior's log weights [prior or 1, value]."""
    low, high = noise.__dataclass_fields__[name].metadata["uniform"]

    def in_panels(start: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, Any]:
        below = (start[:, None] + width[:, None] * POINTS).ravel()
        values = high - (high - low) * np.maximum(below**CROWDING, 1e-15)
        sizes = np.outer(width, WEIGHTS).ravel() * below ** (CROWDING - 1)
        return values, prior.log_density(values[None]) + np.log(sizes)

    jumps = ((high - prior.jumps()) / (high - low)).clip(0, 1) ** (1 / CROWDING)
    edges = np.union1d(np.linspace(0, 1, panels + 1), jumps)
    for _ in range(MOST_ROUNDS):
        if len(edges) > MOST_PANELS:
            raise InputError(
                f"{noise.named(name)} has too many narrow priors for one sweep; give fewer, or a "
                "list of fixed values."
            )
        start, width = edges[:-1], np.diff(edges)
        values, log_weight = in_panels(start, width)
        halves = in_panels(np.c_[start, start + width / 2].ravel(), width.repeat(2) / 2)[1]
        peak = np.maximum(log_weight.max(1), halves.max(1))[:, None]
        if np.isneginf(peak).any():
            raise InputError(
                f"{noise.named(name)} has a prior with no mass from {low:g} to {high:g}; move it."
            )
        coarse, fine = (
            np.exp(one - peak).reshape(len(peak), len(start), -1).sum(2)
            for one in (log_weight, halves)
        )
        rough = (np.abs(coarse - fine) > TOLERANCE * fine.sum(1, keepdims=True)).any(0)
        if not rough.any():
            break
        edges = np.union1d(edges, (start + width / 2)[rough])
    used, peak = np.isfinite(log_weight).any(0), log_weight.max(1, keepdims=True)
    log_weight = log_weight[:, used] - peak
    return values[used], log_weight - np.log(np.exp(log_weight).sum(1, keepdims=True))
