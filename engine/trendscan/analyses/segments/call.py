"""How many changes are there, and when?"""

from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.analyses.segments.cutting import OF_SEGMENTS, likeliest_cutting
from trendscan.analyses.segments.integral import UNBROKEN_ODDS, Integral, Prior, rho_counts
from trendscan.errors import InputError
from trendscan.runtime.job import Arrays, assembled
from trendscan.runtime.options import RunOptions, Runtime, client_for_chunks
from trendscan.series.batch import Batch
from trendscan.series.records import Records, Rules, over_records
from trendscan.series.status import Status
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import PERSISTENCE, Domain, choice, interval_ends, number, sweepable, whole
from trendscan.study.outliers import with_screening
from trendscan.study.plan import Plan
from trendscan.study.study import Study
from trendscan.sweeps import Axis, Sweep

LINE_SHARES = {"either": 0.5, "level": 0.0, "line": 1.0}
MAX_LENGTH, MOST_CHANGES = 20_000, 255
EXPECTED = Domain("a number from 1e-6 to 1000", lambda x: (x >= 1e-6) & (x <= 1e3))
SERIES_FLOATS = 2**15  # of the records that are integrated together, each at many rhos


def segments(
    y: Any,
    expected_changes: Any = 1.5,
    *,
    shape: str = "either",
    variance: str = "common",
    rho: float | None = None,
    min_segment: int | None = None,
    outliers: str = "aside",
    level: float = 0.95,
    frequency: str = "annual",
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The exact posterior over every way of cutting a record into levels and lines.

    The noise is AR(1), and its correlation and variance are integrated out. The answer does not
    depend on the units or origin of the values or of time.

    Args:
        y: One series or a batch, of up to 20,000 times.
        expected_changes: The prior on the number of changes is about Poisson with this mean, except
            that none is ten times as likely. A list is a sweep.
        shape: Each segment is a "level", a "line", or "either" with even odds.
        variance: "common", or "segment" to give each segment its own.
        rho: Fixes the noise's correlation; 0 makes it white.
        min_segment: The fewest values in a segment. By default 5, or a quarter of a short record.
        outliers: As in `compare`.
        level: The probability inside intervals.
        frequency: As in `compare`.
        **options: See `RunOptions`.

    Returns:
        `changes_posterior` and `changes_prior` over `changes_grid`, and the most probable number
        of `changes`; `change_probability`, the chance that each time starts a segment; the noise's
        mean `rho`; and the likeliest cutting with that many changes. It gives each time's
        `segment` (from 0, and -1 at a gap) and `fit`; and over `segment_number`, `segment_start`,
        `segment_end`, `segment_sd`, `segment_line_probability`, and with their intervals the
        `segment_level` at its middle and its `segment_rate` as a line.

    Example:
        >>> import trendscan as ts
        >>> segments(ts.load("nile")).segment_start.values
        array([1871., 1899.])
    """
    batch = Batch(y, frequency, client=client_for_chunks(options))
    settings = {"expected_changes": expected_changes, "shape": shape, "variance": variance}
    settings |= {"rho": rho, "min_segment": min_segment, "outliers": outliers, "level": level}
    study = Study("segments", settings | {"frequency": frequency}, options, batch)
    if len(batch.time) > MAX_LENGTH:
        raise InputError(
            f"y has {len(batch.time):,} times, and segments weighs every pair of up to "
            f"{MAX_LENGTH:,}; average y into longer periods."
        )
    if study.runtime.precision != "float64":
        raise InputError("precision is 'float32', too coarse for segments' sums; leave it out.")
    sweep = Sweep.of(
        {"expected_changes": sweepable("expected_changes", expected_changes, EXPECTED)}
    )
    fixed = (
        LINE_SHARES[choice("shape", shape, LINE_SHARES)],
        None if min_segment is None else whole("min_segment", min_segment, 2, MAX_LENGTH),
        None if rho is None else number("rho", rho, PERSISTENCE),
        choice("variance", variance, ("common", "segment")) == "segment",
    )
    priors = [Prior(expected, *fixed) for expected in sweep.values["expected_changes"]]
    plan = _plan(batch.times, priors, sweep.axis, interval_ends(level)[1], study.runtime)
    result = study.run(with_screening(plan, outliers, batch.times, study.runtime))
    return result.isel(segment_number=slice(int(result.changes.max()) + 1))


def _plan(
    times: TimeAxis, priors: list[Prior], sweep: Axis, upper: float, runtime: Runtime
) -> Plan:
    lengths = np.arange(1, len(times) + 1)
    most = int(np.clip((lengths // priors[0].segment_lengths(lengths)).max() - 1, 1, MOST_CHANGES))
    numbers, over_time = np.arange(most + 1), (sweep, Axis.over("time", times.values))
    outputs: dict[str, tuple[Axis, ...]] = dict.fromkeys(("changes", "rho"), (sweep,))
    grid = Axis.over("changes_grid", numbers)
    outputs |= dict.fromkeys(("changes_posterior", "changes_prior"), (sweep, grid))
    outputs |= dict.fromkeys(("change_probability", "segment", "fit"), over_time)
    outputs |= dict.fromkeys(OF_SEGMENTS, (sweep, Axis.over("segment_number", numbers)))

    def on_records(prior: Prior, records: Records) -> Arrays:
        kinds = rho_counts(np.broadcast_to(records.layout.counts, records.size))
        parts = [
            (rows, _answers(times, records, rows, prior, most, upper, runtime))
            for alike in (np.flatnonzero(kinds == kind) for kind in np.unique(kinds))
            for rows in np.array_split(
                alike, -(-len(alike) * records.layout.length // SERIES_FLOATS)
            )
        ]
        return assembled(parts, records.size)

    def compute(values: np.ndarray) -> Arrays:
        each = [
            over_records(times, values, partial(on_records, prior), Rules.MIXED) for prior in priors
        ]
        found = {name: np.stack([one[name] for one in each], 1) for name in each[0]}
        crowded = (found["changes_posterior"][..., -1] > 0.01).any(1) & (most == MOST_CHANGES)
        return found | {"status": np.where(crowded, Status.TOO_MANY_CHANGES, Status.OK)}

    shortest = max(6, 2 * (priors[0].min_segment or 0))
    return Plan(outputs, compute, shortest, dtypes={"changes": np.int64, "segment": np.int64})


def _answers(
    times: TimeAxis,
    records: Records,
    rows: np.ndarray,
    prior: Prior,
    most: int,
    upper: float,
    runtime: Runtime,
) -> Arrays:
    from scipy.special import gammaln, softmax

    integral = Integral(records, rows, prior, runtime)
    found, counts = integral.posterior(most), integral.counts[:, None]
    posterior, numbers = found["joint"].sum(1), np.arange(most + 1)
    spare = counts - (numbers + 1) * prior.segment_lengths(counts)
    log_ways = gammaln(np.maximum(spare, 0) + numbers + 1) - gammaln(np.maximum(spare, 0) + 1)
    log_prior = log_ways - gammaln(numbers + 1) + numbers * prior.log_odds(counts)
    log_prior[:, 0] += np.log(UNBROKEN_ODDS)
    real = np.arange(records.layout.length) < counts
    columns = np.broadcast_to(records.columns, (records.size, real.shape[1]))[rows]
    cutting = likeliest_cutting(integral, found, records, rows, upper)

    def over_time(packed: np.ndarray, at_gaps: float) -> np.ndarray:
        whole = np.full((len(rows), len(times) + 1), at_gaps)
        np.put_along_axis(whole, np.where(real, columns, len(times)), packed, 1)
        return whole[:, :-1]

    for name in ("segment_start", "segment_end"):
        places = np.take_along_axis(columns, np.nan_to_num(cutting[name]).astype(int), 1)
        cutting[name] = times.values[places] + 0 * cutting[name]
    return cutting | {
        "changes": posterior.argmax(1),
        "rho": found["joint"].sum(2) @ integral.rhos,
        "changes_posterior": posterior,
        "changes_prior": softmax(np.where(spare >= 0, log_prior, -np.inf), 1),
        "change_probability": over_time(found["change"].clip(0, 1), 0.0),
        "segment": over_time(cutting["segment"], -1),
        "fit": over_time(cutting["fit"], np.nan),
    }
