"""The nodes that matter for a long record, in a noise with two free parameters.

A rule that is fine everywhere has nodes in proportion to the record's length, but the posterior
narrows as fast. So the unit square is cut into cells with a 3 x 3 Gauss rule in each, and the
cells that may hide the largest errors are halved, across the direction in which they are rougher.
"""

from collections.abc import Callable

import jax
import numpy as np

from trendscan.marginal.noise import NEGLIGIBLE, Nodes, Noise, node_count, unit_nodes
from trendscan.marginal.stated_errors import with_errors
from trendscan.runtime.tuning import WHOLE_RULE_LENGTH
from trendscan.series.records import Layout

POINTS, WEIGHTS = unit_nodes(3)
LOG_WEIGHTS = np.log(np.outer(WEIGHTS, WEIGHTS))
HALVED = 7  # cells in each round, which then has 126 nodes
MOST_ROUNDS = 100
CELL_ERROR = 5e-4  # as a share of a sum
CELL_SHARE = 2e-5  # of every sum, below which a cell is dropped


def is_refined(layout: Layout, noise: Noise) -> bool:
    """Judged by the count of nodes, which records in one layout share."""
    if np.ndim(layout.spacing) or not noise.square_rows():
        return False
    return noise.ROUGH_NODES or layout.node_count > node_count(WHOLE_RULE_LENGTH, layout.spacing)


def relevant_nodes(layout: Layout, noise: Noise, terms_at: Callable[[Nodes], np.ndarray]) -> Nodes:
    """The noise's rule, or each series' own [series or 1, setting, node].

    `terms_at` gives the log terms [series, sum, node] of each sum that is wanted.
    """
    if not is_refined(layout, noise):
        return with_errors(layout.rule(noise), layout.log_ratios)

    def nodes_in(cells: np.ndarray) -> Nodes:
        """Cells are [series, cell, (start, width), direction]."""
        start, width = cells[:, :, 0, :, None], cells[:, :, 1, :, None]
        across, down = np.moveaxis(start + width * POINTS, 2, 0)
        nodes = noise.on_square(across[..., None], down[..., None, :], layout.spacing)
        log_weight = nodes.log_weight + LOG_WEIGHTS + np.log(width.prod(2))[..., None]
        return jax.tree.map(
            lambda a: np.broadcast_to(a, log_weight.shape).reshape(len(cells), 1, -1),
            nodes._replace(log_weight=log_weight),
        )

    def terms_in(cells: np.ndarray) -> np.ndarray:
        ratios = 1 if layout.log_ratios is None else len(layout.log_ratios)
        terms = terms_at(with_errors(nodes_in(cells), layout.log_ratios)).astype(float)
        terms = np.nan_to_num(terms[..., : 9 * cells.shape[1] * ratios], nan=NEGLIGIBLE)
        return np.logaddexp.reduce(terms.reshape(*terms.shape[:2], -1, 3, 3, ratios), -1)

    cells, shares = _refined(terms_in, noise.square_rows())
    counts = (shares > CELL_SHARE).sum(1, keepdims=True)
    width = 2 * HALVED << int((counts.max() - 1) // (2 * HALVED)).bit_length()  # for few programs
    kept = np.argsort(-shares, 1, kind="stable").take(np.arange(width), 1, mode="clip")
    nodes = nodes_in(np.take_along_axis(cells, kept[..., None, None], 1))
    padding = np.arange(nodes.log_weight.shape[-1]) >= 9 * counts
    nodes = nodes._replace(log_weight=np.where(padding[:, None], NEGLIGIBLE, nodes.log_weight))
    return with_errors(nodes, layout.log_ratios)


def _refined(
    terms_in: Callable[[np.ndarray], np.ndarray], strips: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each series' cells, and their greatest share of any sum, which is 0 once one is halved."""
    size = 1 / np.array([HALVED, strips])
    starts = np.indices((HALVED, strips)).reshape(2, -1).T * size
    cells = np.stack([starts, size + 0 * starts], 1)[None]
    terms = np.concatenate([terms_in(part) for part in np.split(cells, strips // 2, 1)], 2)
    cells, rows = cells.repeat(len(terms), 0), np.arange(len(terms))[:, None]
    in_use = np.ones(cells.shape[:2], bool)
    for _ in range(MOST_ROUNDS):
        masses = np.where(in_use[:, None], np.logaddexp.reduce(terms, (3, 4)), -np.inf)
        log_shares = masses - np.logaddexp.reduce(masses, 2, keepdims=True)
        errors = (log_shares[..., None] + _log_errors(terms)).max(1)
        worst = np.argsort(-errors.max(2), 1, kind="stable")[:, :HALVED]
        halved = errors[rows, worst].max(2) > np.log(CELL_ERROR)
        if not halved.any():
            break
        start, width = np.moveaxis(cells[rows, worst], 2, 0)
        cut = width / 2 * (errors[rows, worst].argmax(2)[..., None] == np.arange(2))
        halves = np.hstack([np.stack([at, width - cut], 2) for at in (start, start + cut)])
        in_use[rows, worst] &= ~halved
        cells, in_use = np.hstack([cells, halves]), np.hstack([in_use, halved, halved])
        terms = np.concatenate([terms, terms_in(halves)], 2)
    return cells[:, : log_shares.shape[2]], np.exp(log_shares).max(1)


def _log_errors(terms: np.ndarray) -> np.ndarray:
    """About how wrong each cell's sum may be, relative to itself, from each direction.

    The log integrand's rise and bend between the nodes give the rule's error on an exponential
    and on a Normal curve, and bound how far an unseen peak can stand above them.
    """
    height = terms - LOG_WEIGHTS
    found, hidden = [], 0
    for axis in (-2, -1):
        first, middle, last = np.moveaxis(np.logaddexp.reduce(height, -3 - axis), -1, 0)
        rise, bend = np.abs(last - first), np.abs(first - 2 * middle + last)
        found.append(np.hypot(rise / 9, np.sqrt(bend / 6)))
        hidden += 0.15 * rise + 0.3 * bend
    roughness = np.stack(found, -1) + 1e-9
    lesser = np.log(roughness / roughness.max(-1, keepdims=True))
    return 6 * np.log(np.minimum(roughness, 1)) + lesser + np.maximum(hidden - 2, 0)[..., None]
