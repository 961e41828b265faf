"""How long a record would I need?"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from trendscan.detection import trials
from trendscan.detection.statistics import Design
from trendscan.errors import InputError, brief
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, Reduction, add
from trendscan.runtime.options import RunOptions, Runtime, require_memory
from trendscan.sampling.draws import stream_key
from trendscan.spec import FRACTION, Domain, choices, number, numbers
from trendscan.studies import planning
from trendscan.studies.detectors import Custom, Detector, Setup, Test
from trendscan.studies.records import spacing_of
from trendscan.studies.sources import CALIBRATING, MEASURING, Source, checked_draws
from trendscan.studies.study import Study
from trendscan.studies.sweeps import Axis, Family, Sweep, cross, positions

MAX_LENGTH = 10_000
LENGTH = Domain(
    f"whole numbers from 2 to {MAX_LENGTH:,}",
    lambda x: (x >= 2) & (x <= MAX_LENGTH) & (x == x.round()),
)
FALSE_ALARM = Domain("a rate from 0.0001 to 0.5", lambda x: (x >= 1e-4) & (x <= 0.5))
NULL_EXCEEDANCES = (200, 10_000)  # calibration draws until about this many pass the threshold
CELL_BYTES = 400  # for each setting, rule and length: thresholds, counts, outputs and their copies
SETTING_BYTES = 500  # for sorting each setting beside its null
SETTINGS_PER_TILE = 32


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
    family = Family.of("detector", detector, Detector)
    settings = {"source": source, "detector": detector, "n": n, "replicates": replicates}
    settings |= {"false_alarm": false_alarm, "extras": extras, "target": target}
    study = Study("power", settings, options, seed=seed)
    study.attrs |= source.provenance()
    rate = None if false_alarm is None else number("false_alarm", false_alarm, FALSE_ALARM)
    stopping = bool(choices("extras", extras, ["stopping"]))
    target = number("target", target, FRACTION)

    sweeps = [member.sweep(study.runtime) for member, _ in family.members]
    if isinstance(detector, Mapping) and any(sweep.axis.dims for sweep in sweeps):
        raise InputError("a dict of detectors cannot hold sweeps; give each single values.")
    rules = family.axis if isinstance(detector, Mapping) else sweeps[0].axis
    sources = source.sweep()
    size = sources.axis.size * (SETTING_BYTES + CELL_BYTES * rules.size * len(lengths))
    require_memory(size, "this power surface", "sweep fewer settings or lengths.")
    swept = cross(sources.axis, rules)
    simulation = _Simulation(source, sources, lengths, replicates, seed, stopping, study.runtime)
    members = zip(family.members, sweeps, strict=True)
    arrays = _joined([simulation.surface(member, sweep, rate) for (member, _), sweep in members])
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


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}


def _distinct(settings: Arrays) -> tuple[Arrays, np.ndarray]:
    """The distinct settings, and which of them each is. Adding 0 makes -0 and 0 one."""
    rows, which = np.unique(np.array(list(settings.values())).T + 0.0, axis=0, return_inverse=True)
    return dict(zip(settings, np.ascontiguousarray(rows.T), strict=True)), which.ravel()


def _largest(count: int, first: Arrays, second: Arrays) -> Arrays:
    """Pool two tiles' statistics, dropping now and then all but the `count` largest."""
    kept, new = first["statistic"], second["statistic"]
    floor = first.get("floor", np.full((*kept.shape[:-1], 1), -np.inf))
    fresh = min(new.shape[-1], 1 + int((new > floor).sum(-1).max()))
    pooled = np.concatenate([kept, np.partition(new, -fresh)[..., -fresh:]], -1)
    if pooled.shape[-1] > 1.5 * count:
        pooled = np.partition(pooled, -count)[..., -count:]
        floor = pooled[..., :1]
    return {"statistic": pooled, "floor": floor}


class _Simulation:
    """A source on its time axis, with each setting's matching null."""

    def __init__(
        self,
        source: Source,
        sweep: Sweep,
        lengths: np.ndarray,
        replicates: int,
        seed: int,
        stopping: bool,
        runtime: Runtime,
    ) -> None:
        self.lengths, self.replicates, self.seed = lengths, replicates, seed
        self.stopping, self.runtime = stopping, runtime
        nulls = source.null(sweep.values)
        both = {name: np.append(values, nulls[name]) for name, values in sweep.values.items()}
        self.settings, which = _distinct(both)
        self.real, self.null = np.split(which, 2)
        self.nulls, self.null_of = _distinct(source.null(self.settings))
        time, observed = source.timeline(int(lengths[-1]))
        self.process, self.observed = source.process(time), np.flatnonzero(observed)
        self.counts = np.cumsum(observed)[lengths - 1]
        self.time, self.step = time[observed].astype(float), source.step(time)

    def surface(self, detector: Detector, sweep: Sweep, false_alarm: float | None) -> Arrays:
        """The outputs [setting, rule, length] over one detector's sweep."""
        if self.counts[0] < detector.SHORTEST:
            raise InputError(
                f"n is {self.lengths[0]}, with {self.counts[0]} values observed, and "
                f"{type(detector).__name__} needs {detector.SHORTEST}; start n (--n) from a "
                "longer record."
            )
        rates = None
        if detector.own_false_alarm() is not None:
            rates = numbers("level", sweep.values["level"], FALSE_ALARM)
        if false_alarm is not None:
            rates = np.full(sweep.axis.size, false_alarm)
        rules, parts = [], []
        for test in detector.tests(self.setup):
            rules.append(test.positions)
            parts.append(self.measure(test, rates))
        order = np.argsort(np.concatenate(rules))
        return {name: array[:, order] for name, array in _joined(parts).items()}

    @cached_property
    def setup(self) -> Setup:
        gaps = np.diff(self.time)
        _, first, kind = np.unique(
            np.round(gaps / self.step, 7), return_index=True, return_inverse=True
        )
        floats = len(gaps) * len(self.counts) * len(first)
        require_memory(32 * floats, f"{len(self.counts):,} record lengths", "give fewer.")
        inside = np.arange(1, len(self.time)) < self.counts[:, None]
        steps, spacings = spacing_of(np.where(inside, gaps, np.nan), self.counts)
        pools = (inside.T[:, :, None] & (kind[:, None, None] == np.arange(len(first)))) * 1.0
        design = Design(self.time, self.counts, steps, gaps[first], pools)
        may_tie = "rounding" in self.settings or "kept" in self.settings
        adjacent, spacing = gaps <= 1.5 * self.step, int(spacings.max())
        series = self.replicates * len(self.null_of)
        return Setup(
            design, spacing, adjacent, self.step, self.settings, may_tie, series, self.runtime
        )

    def _job(
        self,
        kernel: Any,
        test: Test,
        settings: Arrays,
        stream: int,
        replicates: int,
        reduction: Reduction,
    ) -> Job:
        key, together = stream_key(self.seed, stream), not self.runtime.hardware.is_cpu
        trial = trials.Trial(
            self.process, test.statistic, self.setup.design, self.observed, key, replicates
        )
        inputs = {
            "trial": trial,
            "settings": Along("setting", settings),
            "replicates": Along("replicate", range(replicates)),
        }
        axes = {"setting": len(next(iter(settings.values()))), "replicate": replicates}
        static = {"length": int(self.lengths[-1]), "together": together}
        floats = test.statistic.footprint(len(self.time), len(self.counts))
        floats = max(floats, len(test.positions) * len(self.counts))  # the rules' verdicts
        # A CPU takes a tile's settings in turn: they share its shocks, and add no memory.
        fitting = self.runtime.hardware.tile_bytes // (8 * floats)
        widest = {"replicate": max(8, fitting), "setting": SETTINGS_PER_TILE}
        return Job(kernel, axes, inputs, static, floats if together else 1, widest, reduction)

    def _calibrated(self, test: Test, rates: np.ndarray) -> np.ndarray:
        """Thresholds [setting, rule, 3, length]: the null's quantile, and one sd to each side."""
        draws = int(np.clip(self.replicates, *(count / rates.min() for count in NULL_EXCEEDANCES)))
        spread = np.sqrt(draws * rates * (1 - rates))[:, None] * np.array([0, 1, -1])
        passing = np.floor(draws * rates[:, None] + spread).astype(int)
        count = int(passing.max()) + 1
        size = 24 * count * len(self.counts) * min(SETTINGS_PER_TILE, self.null_of.max() + 1)
        require_memory(
            size, "calibration", "sweep fewer noise settings or lengths, or use fewer replicates."
        )
        reduction = Reduction("replicate", partial(_largest, count), partial(_ranked, passing))
        job = self._job(trials.statistics, test, self.nulls, CALIBRATING, draws, reduction)
        thresholds = run(job, self.runtime)["threshold"][self.null_of]
        # A discrete statistic ties with its threshold, and rounding must not break such ties.
        return thresholds * (1 + np.sign(thresholds) * np.finfo(self.runtime.dtype).eps ** 0.75)

    def measure(self, test: Test, rates: np.ndarray | None) -> Arrays:
        """The outputs [setting, rule, length] of one statistic."""
        if rates is None:
            shape = (len(self.null_of), len(test.positions), 1, len(self.counts))
            thresholds = np.broadcast_to(test.thresholds[:, None], shape)
        else:
            thresholds = self._calibrated(test, rates[test.positions])
        total = Reduction("replicate", add)
        job = self._job(trials.detections, test, self.settings, MEASURING, self.replicates, total)
        flat = thresholds.reshape(len(thresholds), -1, len(self.counts))
        job.inputs["thresholds"] = Along("setting", flat)
        job.static["stopping"] = self.stopping
        counts = run(job, self.runtime)

        def estimate(name: str, error_name: str, count: np.ndarray) -> Arrays:
            """A share with its Monte Carlo error, which includes that of a calibrated threshold."""
            shares = count / self.replicates
            share, moved = shares[:, :, 0], np.ptp(shares, axis=2) / 2
            error = np.sqrt(share * (1 - share) / self.replicates + moved**2)
            return {name: share, error_name: error}

        detected = counts["detected"].reshape(thresholds.shape)
        found = estimate("power", "standard_error", detected[self.real])
        found |= estimate("false_alarm_rate", "false_alarm_error", detected[self.null])
        found["threshold"] = thresholds[self.real, :, 0]
        with np.errstate(invalid="ignore"):  # a null without a statistic has the threshold -inf
            found["threshold_error"] = np.ptp(thresholds[self.real], axis=2) / 2
        if self.stopping:
            stopped = counts["stopped"].reshape(thresholds.shape)
            at_each_look = np.diff(stopped[self.real], prepend=0)
            found |= estimate("stopped_by", "stopped_by_error", stopped[self.real])
            found |= estimate("stopping_probability", "stopping_error", at_each_look)
            found |= estimate("misleading_rate", "misleading_error", stopped[self.null])
        return found


def _ranked(passing: np.ndarray, kept: Arrays) -> Arrays:
    """For each count in `passing`, the value that at most so many statistics exceed."""
    descending = -np.sort(-kept["statistic"])
    # Series without a statistic were not all kept, but the last value then stands for them.
    return {"threshold": np.moveaxis(descending.take(passing, -1, mode="clip"), 1, -1)}
