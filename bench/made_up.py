"""Outputs for programs that are compiled but never run."""

import numpy as np


def made_up(program, shapes):
    """Halves and ones."""
    outputs = {
        name: np.full(a.shape, 0.5 if a.dtype.kind == "f" else 1, a.dtype)
        for name, a in shapes.items()
    }
    if program.kernel.__name__ == "posterior":  # `segments` searches until it has passed a peak
        outputs["log_evidence"][:, [0, -1]] = -100
    return outputs
