"""Draws a source's series, and measures and calibrates detectors on them."""

import itertools
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from trendscan.errors import InputError
from trendscan.marginal.record import Prefixes
from trendscan.montecarlo.detectors.detector import Detector, Setup, Test
from trendscan.montecarlo.power import trials
from trendscan.montecarlo.sources.source import CALIBRATING, MEASURING, Source
from trendscan.runtime import tuning
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, Reduction, add, side_by_side
from trendscan.runtime.options import Runtime, require_memory
from trendscan.sampling.draws import stream_key
from trendscan.series.records import Layout, spacing_of
from trendscan.spec import Domain, numbers
from trendscan.sweeps import Sweep

FALSE_ALARM = Domain("a rate from 0.0001 to 0.5", lambda x: (x >= 1e-4) & (x <= 0.5))
NULL_EXCEEDANCES = (200, 10_000)  # calibration draws until about this many pass the threshold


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


class Draws(NamedTuple):
    """What all the simulations of one study share."""

    lengths: np.ndarray
    replicates: int
    seed: int
    stopping: bool
    runtime: Runtime


class Simulation:
    """A source on its time axis, with each setting's matching null."""

    def __init__(self, source: Source, sweep: Sweep, draws: Draws) -> None:
        self.lengths, self.replicates, self.seed, self.stopping, self.runtime = draws
        lengths, replicates = draws.lengths, draws.replicates
        nulls = source.null(sweep.values)
        both = {name: np.append(values, nulls[name]) for name, values in sweep.values.items()}
        self.settings, which = _distinct(both)
        self.real, self.null = np.split(which, 2)
        self.nulls, self.null_of = _distinct(source.null(self.settings))
        time, observed = source.timeline(int(lengths[-1]))
        self.process, self.observed = source.process(time), np.flatnonzero(observed)
        self.counts = np.cumsum(observed)[lengths - 1]
        self.time, self.step = time[observed].astype(float), source.step(time)
        self.noise, self.may_tie = source.true_noise(), source.may_tie()
        self.independent = np.minimum(replicates, source.independent(lengths))

    def surface(self, detector: Detector, sweep: Sweep, false_alarm: float | None) -> Arrays:
        """The outputs [setting, rule, length] over one detector's sweep."""
        if self.counts[0] < detector.shortest():
            raise InputError(
                f"n is {self.lengths[0]}, with {self.counts[0]} values observed, and "
                f"{type(detector).__name__} needs {detector.shortest()}; start n (--n) from a "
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
        return {name: array[:, order] for name, array in reduce(side_by_side, parts).items()}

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
        prefixes = Prefixes(self.time, self.counts, steps, gaps[first], pools, self._spans())
        layout = Layout(self.counts, len(self.time), int(spacings.max()))
        return Setup(prefixes, layout, self.step, self.noise, self.may_tie, self.runtime)

    def _spans(self) -> tuple[tuple[int, int, int], ...]:
        """Short lengths get shorter arrays, where the saving repays compiling for each."""
        counts = self.counts
        padding = self.replicates * len(self.null_of) * (counts[-1] - counts).sum()
        parts = int(np.clip(np.sqrt(padding / tuning.WORTH_A_SPAN), 1, 4))
        stops = np.searchsorted(counts, np.linspace(counts[0], counts[-1], parts + 1)[1:], "right")
        bounds = itertools.pairwise([0, *np.unique(stops).tolist()])
        return tuple((start, stop, int(counts[stop - 1])) for start, stop in bounds)

    def _job(
        self,
        kernel: Any,
        test: Test,
        settings: Arrays,
        stream: int,
        replicates: int,
        reduction: Reduction,
        more_inputs: dict[str, Any],
        **more_static: bool,
    ) -> Job:
        key = stream_key(self.seed, stream)
        trial = trials.Trial(
            self.process, test.statistic, self.setup.prefixes, self.observed, key, replicates
        )
        inputs = {
            "trial": trial,
            "settings": Along("setting", settings),
            "replicates": Along("replicate", range(replicates)),
            **more_inputs,
        }
        axes = {"setting": len(next(iter(settings.values()))), "replicate": replicates}
        static = {"length": int(self.lengths[-1]), **more_static}
        floats = test.statistic.footprint(len(self.time), len(self.counts))
        floats = max(floats, len(test.positions) * len(self.counts))  # the rules' verdicts
        # A CPU takes a tile's settings in turn: they share its shocks, and add no memory.
        fitting = tuning.CPU_TILE_BYTES // (8 * floats)
        widest = {"replicate": max(8, fitting), "setting": tuning.SETTINGS_PER_TILE}
        return Job(kernel, axes, inputs, static, floats, widest, reduction, cpu_footprint=1)

    def _calibrated(self, test: Test, rates: np.ndarray) -> np.ndarray:
        """Thresholds [setting, rule, 3, length]: the null's quantile, and one sd to each side."""
        draws = int(np.clip(self.replicates, *(count / rates.min() for count in NULL_EXCEEDANCES)))
        spread = np.sqrt(draws * rates * (1 - rates))[:, None] * np.array([0, 1, -1])
        passing = np.floor(draws * rates[:, None] + spread).astype(int)
        count = int(passing.max()) + 1
        size = 24 * count * len(self.counts) * min(tuning.SETTINGS_PER_TILE, self.null_of.max() + 1)
        require_memory(
            size, "calibration", "sweep fewer noise settings or lengths, or use fewer replicates."
        )
        reduction = Reduction("replicate", partial(_largest, count), partial(_ranked, passing))
        job = self._job(trials.statistics, test, self.nulls, CALIBRATING, draws, reduction, {})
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
        flat = {
            "thresholds": Along(
                "setting", thresholds.reshape(len(thresholds), -1, len(self.counts))
            )
        }
        job = self._job(
            trials.detections,
            test,
            self.settings,
            MEASURING,
            self.replicates,
            total,
            flat,
            stopping=self.stopping,
        )
        counts = run(job, self.runtime)

        def estimate(name: str, error_name: str, count: np.ndarray) -> Arrays:
            """A share with its Monte Carlo error, which includes that of a calibrated threshold."""
            shares = count / self.replicates
            share, moved = shares[:, :, 0], np.ptp(shares, axis=2) / 2
            # A few stretches that all agree do not make the share certain.
            few = self.independent < self.replicates
            doubted = np.where(few, (share * self.independent + 1) / (self.independent + 2), share)
            error = np.sqrt(doubted * (1 - doubted) / self.independent + moved**2)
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
