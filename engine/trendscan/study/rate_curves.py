"""The likelihood of a linear rate at each node of the noise."""

import numpy as np

from trendscan.marginal.noise import Nodes, Noise
from trendscan.marginal.slope import slope_curves
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job, per_case
from trendscan.runtime.options import Runtime
from trendscan.series.records import Records
from trendscan.series.refinement import relevant_nodes

DISTANCES = np.append(0, 2.0 ** np.arange(1, 12))  # of a rate from the estimate, in standard errors


def _curves_at(
    nodes: Nodes, settings: int, records: Records, runtime: Runtime, power: float
) -> Arrays:
    layout = records.layout
    nodes = layout.in_turns(nodes, layout.length)
    inputs = {"record": records.input, "nodes": per_case(nodes), "power": power}
    axes = {"series": records.size, "setting": settings}
    return run(Job(slope_curves, axes, inputs, {}, layout.footprint(nodes, layout.length)), runtime)


def rate_nodes(noise: Noise, records: Records, runtime: Runtime, power: float = 1.0) -> Nodes:
    """Those that matter at a rate of 0, and at any distance from the estimate."""

    def terms_at(nodes: Nodes) -> np.ndarray:
        found = _curves_at(nodes, 1, records, runtime, power)
        estimate, width, height = (found[name] for name in ("estimate", "width", "log_height"))
        best, counts = (
            height.argmax(2, keepdims=True),
            np.asarray(records.record.effective_count)[:, None, None],
        )
        centre, error = (np.take_along_axis(a, best, 2) for a in (estimate, width / counts**0.5))
        rates = np.concatenate([0 * centre, centre + error * DISTANCES[:, None]], 1)
        return height - (power * counts - 1) / 2 * np.log1p(((rates - estimate) / width) ** 2)

    return relevant_nodes(records.layout, noise, terms_at)


def rate_curves(
    noise: Noise, settings: int, records: Records, runtime: Runtime, power: float = 1.0
) -> Arrays:
    """`slope_curves` [series, setting, node]."""
    return _curves_at(rate_nodes(noise, records, runtime, power), settings, records, runtime, power)
