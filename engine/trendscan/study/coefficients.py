"""The covariates' coefficients for each series and noise."""

from functools import partial, reduce

import numpy as np

from trendscan.marginal.coefficients import coefficients
from trendscan.marginal.noise import Noise
from trendscan.marginal.student import student_table
from trendscan.runtime.execute import run
from trendscan.runtime.job import Arrays, Job, per_case, side_by_side
from trendscan.runtime.options import Runtime
from trendscan.series.records import Records, Rules
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import interval_ends
from trendscan.study.parts import NoiseSweep, over_suited_records
from trendscan.study.plan import ENDS
from trendscan.study.rate_curves import rate_nodes
from trendscan.sweeps import Axis


def fitted_coefficients(
    times: TimeAxis, values: np.ndarray, noises: NoiseSweep, level: float, runtime: Runtime
) -> Arrays:
    """`coefficient` [series, noise, covariate] with its interval, and the `log_evidence`."""
    levels = np.append(0.5, interval_ends(level))

    def on_records(settings: int, noise: Noise, records: Records) -> Arrays:
        layout, floats = records.layout, records.layout.length * (times.covariate_count + 1)
        nodes = layout.in_turns(rate_nodes(noise, records, runtime), floats)
        tables = [student_table(count - 2) for count in records.record.effective_count.tolist()]
        inputs = {"record": records.input, "nodes": per_case(nodes), "levels": levels}
        inputs["table"] = per_case(np.array(tables)[:, None])
        axes = {"series": records.size, "setting": settings}
        raw = run(Job(coefficients, axes, inputs, {}, layout.footprint(nodes, floats)), runtime)
        ends = raw["quantiles"] * np.asarray(records.record.unit)[:, None, None, None]
        found = {f"coefficient{end}": ends[..., number] for number, end in enumerate(ENDS)}
        return found | {"log_evidence": raw["log_evidence"]}

    each = [
        over_suited_records(times, values, noise, partial(on_records, axis.size), Rules.MIXED)
        for noise, axis in noises.crossed_with(Axis())
    ]
    return reduce(side_by_side, each)
