"""How long a record would I need?"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.errors import InputError, brief
from trendscan.montecarlo.detectors.custom import Custom
from trendscan.montecarlo.detectors.detector import Detector
from trendscan.montecarlo.power import planning
from trendscan.montecarlo.power.simulation import FALSE_ALARM, Simulation
from trendscan.montecarlo.sources.source import Source, checked_draws
from trendscan.runtime.job import side_by_side
from trendscan.runtime.options import RunOptions, require_memory
from trendscan.spec import FRACTION, Domain, choices, number, numbers
from trendscan.study.study import Study
from trendscan.sweeps import Axis, Family, cross, positions

MAX_LENGTH = 10_000
LENGTH = Domain(
    f"whole numbers from 2 to {MAX_LENGTH:,}",
    lambda x: (x >= 2) & (x <= MAX_LENGTH) & (x == x.round()),
)
CELL_BYTES = 400  # for each setting, rule and length: thresholds, counts, outputs and their copies
SETTING_BYTES = 500  # for sorting each setting beside its null


def power(
    source: Source,
    detector: Any,
    n: Any = None,
    replicates: int = 10_000,
    seed: int = 0,
    false_alarm: float | None = None,
    extras: str | Sequence[str] = (),
    *,
    target: float = 0.9,
    **options: Unpack[RunOptions],
) -> xr.Dataset:
    """The chance of a detection, by simulation, over every setting and record length.

    All settings, lengths and detectors see the same shocks, so curves are smooth and differences
    between them are more accurate than their standard errors suggest.

    Args:
        source: From `ts.simulate`. Lists among its arguments are sweeps, and a DataArray among
            them zips with a detector's that shares its dimension.
        detector: From `ts.detectors`; a JAX function of (time, values); or a dict of these.
        n: The record length or lengths, gaps included. By default a resampled record's own.
        replicates: Series per setting.
        seed: Fixes the answer, however the work is spread.
        false_alarm: If given, each threshold is set to this false-alarm rate on the source
            without its trend, using draws separate from those that measure power.
        extras: "stopping" treats the lengths as looks at one growing record.
        target: The power for `years_needed` and `detectable_slope`.
        **options: See `RunOptions`.

    Returns:
        `power` with its `standard_error`, `false_alarm_rate` with its `false_alarm_error`, and
        the `threshold` on the detector's statistic. Where lengths or slopes are swept,
        `years_needed` and `detectable_slope` with their errors. They are NaN if the sweep falls
        short, and only upper bounds, with NaN errors, if it starts above the target.

    Example:
        >>> import trendscan as ts
        >>> source = ts.simulate.Trend(slope=0.02, sd=0.1, rho=0.5)
        >>> int(power(source, ts.detectors.KnownNoise(), n=range(10, 31)).years_needed)
        20
    """
    if not isinstance(source, Source):
        raise InputError(
            f"source is {brief(source)}; give one from ts.simulate, such as Bootstrap(y) for a "
            "record's own noise."
        )
    n = source.own_length() if n is None else n
    if n is None:
        raise InputError("n is missing; give the record length, or a range of them.")
    if isinstance(n, range) and n[MAX_LENGTH:]:
        n = [n[0], n[-1]]  # refused below, without being listed
    lengths = np.unique(numbers("n", n, LENGTH)).astype(int)
    replicates, seed = checked_draws(replicates, seed)
    counts = np.cumsum(source.timeline(int(lengths[-1])).observed)[lengths - 1]
    if isinstance(detector, Mapping):
        detector = {str(name): _as_detector(one, counts) for name, one in detector.items()}
    else:
        detector = _as_detector(detector, counts)
    settings = {"source": source, "detector": detector, "n": n, "replicates": replicates}
    settings |= {"false_alarm": false_alarm, "extras": extras, "target": target}
    study = Study("power", settings, options, seed=seed)
    study.attrs |= source.provenance()
    rate = None if false_alarm is None else number("false_alarm", false_alarm, FALSE_ALARM)
    stopping = bool(choices("extras", extras, ["stopping"]))
    target = number("target", target, FRACTION)

    family = Family.of("detector", detector, Detector, None, lambda one: one.sweep(study.runtime))
    rules = family.axis
    sources = source.sweep()
    size = sources.axis.size * (SETTING_BYTES + CELL_BYTES * rules.size * len(lengths))
    require_memory(size, "this power surface", "sweep fewer settings or lengths.")
    swept = cross(sources.axis, rules)
    simulation = Simulation(source, sources, lengths, replicates, seed, stopping, study.runtime)
    arrays = reduce(side_by_side, [simulation.surface(*member, rate) for member in family.members])
    if set(sources.axis.dims) & set(rules.dims):  # zipped: keep the pairs that belong together
        pairs = positions(sources.axis, swept), positions(rules, swept)
        arrays = {name: array[pairs] for name, array in arrays.items()}
    axes = (swept, Axis.over("n", lengths) if np.ndim(n) else Axis())
    return planning.with_answers(study.label(dict.fromkeys(arrays, axes), arrays), target)


def _as_detector(detector: Any, counts: np.ndarray) -> Any:
    """A bare function becomes a `Custom`, which is tried on records of these lengths."""
    if callable(detector) and not isinstance(detector, type):
        detector = Custom(detector)
    return detector.checked(counts) if isinstance(detector, Custom) else detector
