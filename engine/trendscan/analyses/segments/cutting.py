"""The likeliest cutting with the most probable number of changes, and its segments."""

import numpy as np

from trendscan.analyses.segments.integral import Integral
from trendscan.marginal.cutting import best_cutting
from trendscan.marginal.segment_fits import segment_fits
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job
from trendscan.series.records import Records
from trendscan.study.plan import ENDS

OF_SEGMENTS = ("segment_start", "segment_end", "segment_sd", "segment_line_probability")
OF_SEGMENTS += tuple(f"segment_{name}{end}" for name in ("level", "rate") for end in ENDS)  # type: ignore[assignment]


def likeliest_cutting(
    integral: Integral, posterior: Arrays, records: Records, rows: np.ndarray, upper: float
) -> Arrays:
    """`OF_SEGMENTS`, whose ends are places in the record; and its values' `segment` and `fit`."""
    from scipy.special import ndtri

    each, numbers = np.arange(len(rows)), np.arange(posterior["joint"].shape[2])
    changes = posterior["joint"].sum(1).argmax(1)
    rho = posterior["joint"][each, :, changes].argmax(1)
    lanes, precision = integral.lanes(each, rho), posterior["precision"][each, rho, changes]
    given = {"lanes": lanes, "precision": np.where(precision > 0, precision, 1), "changes": changes}
    inputs = {name: Along("series", one) for name, one in given.items()}
    counts = 2 ** max(int(changes.max()), 4).bit_length()
    static, floats = {"own": integral.prior.own, "counts": counts}, integral.length * (counts + 32)
    job = Job(best_cutting, {"series": len(rows)}, inputs, static, floats, passes=integral.length)
    raw = run(job, integral.runtime)
    raw |= integral.over_nodes(segment_fits, integral.whole_noise(), 6, cutting=raw)
    series, changes = each[:, None], changes[:, None]
    raw = {name: found[series, np.maximum(changes - numbers, 0)] for name, found in raw.items()}
    centre, unit = (np.asarray(a)[rows, None] for a in (records.record.level, records.record.unit))
    found = {"segment_start": raw["starts"], "segment_end": raw["stops"] - 1}
    found |= {"segment_sd": unit * raw["sd"], "segment_line_probability": raw["is_line"]}
    for name, shift, scale in (
        ("level", centre, unit),
        ("rate", 0, unit * (integral.prior.line_share > 0)),
    ):
        margin = ndtri(upper) * np.sqrt(raw[f"{name}_variance"])
        for end, side in zip(ENDS, (0, -1, 1), strict=True):
            found[f"segment_{name}{end}"] = shift + scale * (raw[name] + side * margin)
    time, marks = np.asarray(lanes.time), np.zeros((len(rows), integral.length), int)
    marks[series, raw["starts"]] = 1
    segment = marks.cumsum(1) - 1
    middles = (time[series, raw["starts"]] + time[series, raw["stops"] - 1]) / 2
    rates = found["segment_rate"] * (found["segment_line_probability"] > 0.5)
    level, rate, middle = (a[series, segment] for a in (found["segment_level"], rates, middles))
    found = {name: np.where(numbers <= changes, one, np.nan) for name, one in found.items()}
    return found | {"segment": segment, "fit": level + rate * (time - middle)}
