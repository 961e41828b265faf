"""The nodes that matter for a long record, in a noise with two free parameters.

Such a rule has nodes in proportion to the record's length, but the posterior narrows as fast. So
coarse rules are tried first, and each finer one is kept only near the nodes that counted before.
"""

import itertools
from collections.abc import Callable

import jax
import numpy as np

from trendscan.marginal.noise import NEGLIGIBLE, Nodes, Noise
from trendscan.runtime.tuning import WHOLE_RULE_NODES
from trendscan.series.records import Layout

DEPTH = 10  # how far below its peak a sum's log terms still count


def relevant_nodes(layout: Layout, noise: Noise, terms_at: Callable[[Nodes], np.ndarray]) -> Nodes:
    """The noise's rule, or each series' part of it [series or 1, setting, node].

    `terms_at` gives the log terms [series, sum, node] of each sum that is wanted.
    """
    if np.ndim(layout.spacing):
        return layout.rule(noise)
    counts = [layout.node_count]
    while len(places := _places(noise, counts[0], layout)) > WHOLE_RULE_NODES:
        counts.insert(0, counts[0] // 2)
    nodes = layout.rule(noise, counts[0])
    if len(counts) == 1:
        return nodes
    from scipy.spatial import KDTree

    chosen = np.arange(len(places))[None]
    for coarse, fine in itertools.pairwise(counts):
        terms = terms_at(nodes)
        # A coarse rule misses a peak by up to the square of its coarseness.
        depth = DEPTH * (layout.node_count / coarse) ** 2 / 2
        counting = (terms >= terms.max(2, keepdims=True) - depth).any(1) | np.isnan(terms).all(
            1
        ) & (np.arange(terms.shape[2]) == 0)
        finer = _places(noise, fine, layout)
        parents = KDTree(places).query(finer, 3)[1]
        alive = np.zeros((len(terms), len(places) + 1), bool)
        np.put_along_axis(
            alive, np.where(counting[:, : chosen.shape[1]], chosen, len(places)), True, 1
        )
        kept = alive[:, parents].any(2)
        width = max(WHOLE_RULE_NODES // 4, 2 ** (int(kept.sum(1).max()) - 1).bit_length())
        chosen, places = (
            np.argsort(~kept, 1, kind="stable").take(np.arange(width), 1, mode="clip"),
            finer,
        )
        nodes = jax.tree.map(
            lambda a, chosen=chosen: a[0][chosen][:, None], layout.rule(noise, fine)
        )
        padding = np.arange(width) >= kept.sum(1, keepdims=True)
        nodes = nodes._replace(log_weight=np.where(padding[:, None], NEGLIGIBLE, nodes.log_weight))
    return nodes


def _places(noise: Noise, count: int, layout: Layout) -> np.ndarray:
    places = noise.places(count, layout.spacing)
    return np.empty(0) if places is None else places
