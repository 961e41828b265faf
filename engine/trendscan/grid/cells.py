"""One parameter's grid."""

from typing import NamedTuple

import numpy as np


class Cells(NamedTuple):
    """Each point stands for the cell between two successive edges."""

    points: np.ndarray
    edges: np.ndarray  # one more than the points


def cells_around(points: np.ndarray) -> Cells:
    """Cells that meet midway between points; the end cells are as wide as their neighbours."""
    if len(points) == 1:
        return Cells(points, points + np.array([-1e-6, 1e-6]) * (abs(points[0]) or 1))
    middles = (points[1:] + points[:-1]) / 2
    ends = 2 * points[[0, -1]] - middles[[0, -1]]
    return Cells(points, np.concatenate([ends[:1], middles, ends[1:]]))


def outermost(shape: tuple[int, ...]) -> np.ndarray:
    """1 for each cell of the flattened grid at an end of some axis with cells in between."""
    margins = [int(size > 2) for size in shape]
    inner = np.zeros([size - 2 * margin for size, margin in zip(shape, margins, strict=True)])
    return np.pad(inner, [(margin, margin) for margin in margins], constant_values=1).ravel()
