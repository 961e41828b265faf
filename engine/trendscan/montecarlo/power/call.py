"""How long a record would I need?"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.errors import InputError, brief
from trendscan.montecarlo.detectors.custom import Custom
from trendscan.montecarlo.power import planning
from trendscan.montecarlo.power.simulation import FALSE_ALARM, Draws
from trendscan.montecarlo.power.surface import surface
from trendscan.montecarlo.sources.source import Source, checked_draws
from trendscan.runtime.options import RunOptions
from trendscan.runtime.threads import concurrently
from trendscan.spec import FRACTION, Domain, choices, number, numbers
from trendscan.study.study import Study
from trendscan.sweeps import Axis

MAX_LENGTH = 10_000
LENGTH = Domain(
    f"whole numbers from 2 to {MAX_LENGTH:,}",
    lambda x: (x >= 2) & (x <= MAX_LENGTH) & (x == x.round()),
)
FEWEST_FOR_A_RANGE = 1000  # replicates in each extreme noise


def power(
    source: Source | Mapping[str, Source],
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
            them zips with a detector's that shares its dimension. A dict compares sources.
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
        short, and only upper bounds, with NaN errors, if it starts above the target. For a source
        whose noise is uncertain, these and the power get a 90% range, `_lower` to `_upper`.

    Example:
        >>> import trendscan as ts
        >>> source = ts.simulate.Trend(slope=0.02, sd=0.1, rho=0.5)
        >>> int(power(source, ts.detectors.KnownNoise(), n=range(10, 31)).years_needed)
        20
    """
    sources = _checked_sources(source, is_plan=n is not None)
    own = {one.own_length() for one in sources.values()}
    if n is None and (len(own) > 1 or (n := own.pop()) is None):
        raise InputError("n is missing; give the record length, or a range of them.")
    if isinstance(n, range) and n[MAX_LENGTH:]:
        n = [n[0], n[-1]]  # refused below, without being listed
    lengths = np.unique(numbers("n", n, LENGTH)).astype(int)
    replicates, seed = checked_draws(replicates, seed)
    timelines = [one.timeline(int(lengths[-1])) for one in sources.values()]
    counts = np.concatenate([np.cumsum(one.observed)[lengths - 1] for one in timelines])
    if isinstance(detector, Mapping):
        detector = {str(name): _as_detector(one, counts) for name, one in detector.items()}
    else:
        detector = _as_detector(detector, counts)
    several = isinstance(source, Mapping)
    settings = {"source": sources if several else sources[""], "detector": detector, "n": n}
    settings |= {"replicates": replicates, "false_alarm": false_alarm, "extras": extras}
    study = Study("power", settings | {"target": target}, options, seed=seed)
    study.attrs |= {} if several else sources[""].provenance()
    rate = None if false_alarm is None else number("false_alarm", false_alarm, FALSE_ALARM)
    stopping = bool(choices("extras", extras, ["stopping"]))
    target = number("target", target, FRACTION)

    def answered(source: Source, replicates: int) -> xr.Dataset:
        draws = Draws(lengths, replicates, seed, stopping, study.runtime)
        swept, arrays = surface(source, detector, draws, rate)
        axes = (swept, Axis.over("n", lengths) if np.ndim(n) else Axis())
        return planning.with_answers(study.label(dict.fromkeys(arrays, axes), arrays), target)

    def with_range(source: Source) -> xr.Dataset:
        fewer = min(replicates, max(replicates // 8, FEWEST_FOR_A_RANGE))
        result = answered(source, replicates)
        return planning.with_range(result, [answered(one, fewer) for one in source.extremes()])

    if not several:
        return with_range(sources[""])
    each = list(concurrently(partial(with_range, one) for one in sources.values()))
    if not all(one.coords.equals(each[0].coords) for one in each):
        raise InputError("the sources have different sweeps; give them all the same lists.")
    return xr.concat(each, xr.Variable("source", [*sources]), data_vars="all")


def _checked_sources(given: Any, is_plan: bool) -> dict[str, Source]:
    sources = {str(k): v for k, v in given.items()} if isinstance(given, Mapping) else {"": given}
    for one in sources.values() or [given]:
        if not isinstance(one, Source):
            raise InputError(
                f"source is {brief(one)}; give one from ts.simulate, such as Bootstrap(y) for a "
                "record's own noise."
            )
    return {name: one.settled(is_plan) for name, one in sources.items()}


def _as_detector(detector: Any, counts: np.ndarray) -> Any:
    """A bare function becomes a `Custom`, which is tried on records of these lengths."""
    if callable(detector) and not isinstance(detector, type):
        detector = Custom(detector)
    return detector.checked(counts) if isinstance(detector, Custom) else detector
