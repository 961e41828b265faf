"""The likeliest cutting with the most probable number of changes, and its segments."""

import numpy as np

from trendscan.analyses.segments.integral import Integral
from trendscan.marginal.cutting import best_cutting
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job
from trendscan.series.records import Records
from trendscan.study.plan import ENDS

OF_SEGMENTS = ("segment_start", "segment_end", "segment_sd", "segment_line_probability")
OF_SEGMENTS += tuple(f"segment_{name}{end}" for name in ("level", "rate") for end in ENDS)  # type: ignore[assignment]
RHOS = 8  # the likeliest, over which a segment's intervals are averaged


def likeliest_cutting(
    integral: Integral, posterior: Arrays, records: Records, rows: np.ndarray, upper: float
) -> Arrays:
    """`OF_SEGMENTS`, whose ends are places in the record; and its values' `segment` and `fit`."""
    series, grid = np.arange(len(rows))[:, None], posterior["joint"].shape[2]
    changes = posterior["joint"].sum(1).argmax(1)[:, None]
    rho = np.argsort(-posterior["joint"][series[:, 0], :, changes[:, 0]], 1)[:, :RHOS]
    weights, precision = (posterior[name][series, rho, changes] for name in ("joint", "precision"))
    lanes, counts = (
        integral.lanes(series + 0 * rho, rho),
        2 ** max(int(changes.max()), 4).bit_length(),
    )
    given = {
        "lanes": lanes,
        "precision": np.where(precision > 0, precision, 1),
        "changes": changes[:, 0],
    }
    inputs = {name: Along("series", one) for name, one in given.items()}
    static, floats = {"own": integral.prior.own, "counts": counts}, integral.length * (counts + 200)
    job = Job(best_cutting, {"series": len(rows)}, inputs, static, floats, passes=integral.length)
    raw = run(job, integral.runtime)
    numbers = np.arange(grid)
    in_order = series, np.maximum(changes - numbers, 0)
    raw = {name: found[in_order] for name, found in raw.items()}
    centre, unit = (np.asarray(a)[rows, None] for a in (records.record.level, records.record.unit))
    stops = np.where(numbers < changes, np.roll(raw["starts"], -1, 1), integral.counts[:, None])
    found = {"segment_start": raw["starts"], "segment_end": stops - 1}
    scales = centre, unit, unit * (integral.prior.line_share > 0), upper
    found |= _averaged(raw, weights, *scales)
    if nodes := integral.unbroken:
        weights = np.exp(nodes["log_evidence"] - nodes["log_evidence"].max(1, keepdims=True))
        whole = _averaged({name: one[:, None] for name, one in nodes.items()}, weights, *scales)
        found |= {name: np.where(changes == 0, one, found[name]) for name, one in whole.items()}
    time, marks = np.asarray(lanes.time)[:, 0], np.zeros((len(rows), integral.length), int)
    marks[series, raw["starts"]] = 1
    segment = marks.cumsum(1) - 1
    middles = (time[series, raw["starts"]] + time[series, stops - 1]) / 2
    rates = found["segment_rate"] * (found["segment_line_probability"] > 0.5)
    level, rate, middle = (a[series, segment] for a in (found["segment_level"], rates, middles))
    found = {name: np.where(numbers <= changes, one, np.nan) for name, one in found.items()}
    return found | {"segment": segment, "fit": level + rate * (time - middle)}


def _averaged(
    raw: Arrays,
    weights: np.ndarray,
    centre: np.ndarray,
    unit: np.ndarray,
    rate_unit: np.ndarray,
    upper: float,
) -> Arrays:
    """From the segments' posteriors [series, segment, node], with weights [series, node]."""
    from scipy.special import ndtri

    weights = (weights / weights.sum(1, keepdims=True))[:, None]
    found = {"segment_sd": unit * (weights * np.sqrt(raw["variance"])).sum(2)}
    found["segment_line_probability"] = (weights * raw["is_line"]).sum(2)
    for name, shift, scale in (("level", centre, unit), ("rate", 0, rate_unit)):
        mean = (weights * raw[name]).sum(2)
        variance = (weights * (raw[f"{name}_variance"] + (raw[name] - mean[..., None]) ** 2)).sum(2)
        for end, z in zip(ENDS, (0, -ndtri(upper), ndtri(upper)), strict=True):
            found[f"segment_{name}{end}"] = shift + scale * (mean + z * np.sqrt(variance))
    return found
