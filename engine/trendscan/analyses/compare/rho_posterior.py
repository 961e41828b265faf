"""The posterior of rho, the correlation across one step, from the posterior of the nodes."""

import numpy as np

from trendscan.marginal.noise import NEGLIGIBLE, Nodes
from trendscan.models.noise.ar1 import AR1
from trendscan.runtime.job import Arrays, assembled

RHO_GRID = (np.arange(100) + 0.5) / 100
SUBDIVISIONS = 8


def _cubic_interpolation(nodes: int, at: np.ndarray) -> np.ndarray:
    """The matrix from values at 0, 1, ... to the values at `at` of the nearest four's cubic."""
    first = np.clip(np.floor(at).astype(int) - 1, 0, nodes - 4)
    weights = np.vander(at - first, 4) @ np.linalg.inv(np.vander(np.arange(4.0), 4))
    matrix = np.zeros((nodes, len(at)))
    matrix[first[:, None] + np.arange(4), np.arange(len(at))[:, None]] = weights
    return matrix


def rho_summaries(
    log_mass: np.ndarray, rho: np.ndarray, rule: Nodes | None, levels: np.ndarray
) -> Arrays:
    """Unless `rule` is AR(1)'s own, its shape is that of the Beta with its mean and variance."""
    from scipy.special import betainc, betaincinv

    if rule and isinstance(rule.noise, AR1):
        return _by_rule(log_mass, np.asarray(rule.noise.decay), np.asarray(rule.log_weight), levels)
    mass, rho = np.exp(log_mass.astype(float)), np.clip(rho, 0, 1)
    mean = np.clip((mass * rho).sum(-1, keepdims=True), 1e-9, 1 - 1e-9)
    variance = (mass * (rho - mean) ** 2).sum(-1, keepdims=True)
    size = np.clip(mean * (1 - mean) / np.maximum(variance, 1e-30) - 1, 1e-3, 1e9)
    shapes, edges = (mean * size, (1 - mean) * size), np.linspace(0, 1, len(RHO_GRID) + 1)
    lower, upper = np.moveaxis(betaincinv(*shapes, levels), -1, 0)
    found = {"rho_mean": mean[..., 0], "rho_lower": lower, "rho_upper": upper}
    return found | {"rho_posterior": np.diff(betainc(*shapes, edges))}


def _by_rule(
    log_mass: np.ndarray, decay: np.ndarray, log_weight: np.ndarray, levels: np.ndarray
) -> Arrays:
    """The nodes are [setting, node]; or [series, setting, node], padded to the longest rule."""
    if decay.ndim == 2:
        return _interpolated(log_mass[..., : decay.shape[-1]], decay[0], log_weight[0], levels)
    _, firsts, which = np.unique(decay[:, 0], axis=0, return_index=True, return_inverse=True)
    parts = []
    for number, first in enumerate(firsts):
        rows, real = np.flatnonzero(which == number), log_weight[first, 0] > NEGLIGIBLE
        own = decay[first][:, real], log_weight[first][:, real]
        parts.append((rows, _by_rule(log_mass[rows], *own, levels)))
    return assembled(parts, len(log_mass))


def _interpolated(
    log_mass: np.ndarray, decay: np.ndarray, log_weight: np.ndarray, levels: np.ndarray
) -> Arrays:
    """Nodes lie a posterior sd apart, too coarse for an interval, but log density is smooth."""
    order, nodes = np.argsort(-decay), len(decay)
    log_mass, decay = log_mass[..., order], decay[order]
    places = np.arange(nodes * SUBDIVISIONS + 1) / SUBDIVISIONS - 0.5
    decays = np.exp(np.log(decay) @ _cubic_interpolation(nodes, places))
    decays[[0, -1]] = np.inf, 0
    edges = np.exp(-decays)
    log_width = np.log(np.maximum(-np.expm1(np.diff(decays)), 1e-300)) - decays[1:]
    middles = _cubic_interpolation(nodes, (places[1:] + places[:-1]) / 2)
    log_fine = (log_mass - log_weight[order]) @ middles + log_width
    fine = np.exp(log_fine - log_fine.max(-1, keepdims=True))
    fine /= fine.sum(-1, keepdims=True)
    cumulative = np.concatenate([np.zeros_like(fine[..., :1]), fine.cumsum(-1)], -1)
    place = np.interp(np.linspace(0, 1, len(RHO_GRID) + 1), edges, np.arange(len(edges)))
    place[0] = 0
    cell = np.minimum(place.astype(int), len(edges) - 2)
    found = {
        "rho_mean": np.exp(log_mass) @ np.exp(-decay),
        "rho_posterior": np.diff(cumulative[..., cell] + (place - cell) * fine[..., cell]),
    }
    for name, level in zip(("rho_lower", "rho_upper"), levels, strict=True):
        before = np.clip((level - cumulative[..., :-1]) / np.maximum(fine, 1e-30), 0, 1)
        found[name] = before @ np.diff(edges)
    return found
