"""Tallies of each analysis's conclusion over a source's replicates, which stay on the device.

Up-ticks and slopes pick their grids from a few numbers per replicate, so only those come back.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from trendscan.detection import tallies
from trendscan.marginal.box import Box
from trendscan.marginal.noise import decay_of
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job, Reduction, pad, padded_length
from trendscan.runtime.options import Runtime
from trendscan.runtime.progress import progress_bar
from trendscan.sampling.draws import stream_key
from trendscan.studies.compare import Comparison
from trendscan.studies.evidence import Evidence, in_units
from trendscan.studies.records import groups_of, per_case
from trendscan.studies.rise_model import distinct_counts
from trendscan.studies.slope import Slope
from trendscan.studies.sources import MEASURING, Source
from trendscan.studies.sweeps import positions
from trendscan.studies.upticks import UpticksAnalysis

RUN_FLOATS = 2**21  # that come back at once


def pooled(first: Arrays, second: Arrays) -> Arrays:
    """Two tallies as one, without cancellation in the variance (Chan et al. 1983)."""
    used = first["used"].astype(np.int64) + second["used"]
    gap, share = second["mean"].astype(float) - first["mean"], second["used"] / np.maximum(used, 1)
    return {
        "used": used,
        "reached": first["reached"] + second["reached"],
        "mean": first["mean"] + gap * share,
        "squares": first["squares"] + gap**2 * share * first["used"] + second["squares"],
    }


def _greater(first: Arrays, second: Arrays) -> Arrays:
    return {name: np.fmax(first[name], second[name]) for name in first}


def _empty(priors: int) -> Arrays:
    return {name: np.zeros(priors) for name in ("used", "reached", "mean", "squares")}


class Resampled:
    """`count` replicates of `source`, of length `n`, judged against `bar`."""

    def __init__(
        self, source: Source, n: int, count: int, seed: int, bar: float, runtime: Runtime
    ) -> None:
        self.source, self.count, self.seed = source, count, seed
        self.bar, self.runtime = bar, runtime
        self.time, self.observed = source.timeline(n)
        self.length = padded_length(n, count)
        pattern = np.broadcast_to(np.where(self.observed, 0, np.nan), (min(count, 64), n))
        ((_, self.group),) = groups_of(self.time, pattern)

    def _replicates(self, numbers: range) -> tallies.Replicates:
        return tallies.Replicates(
            self.source.process(pad(self.time, self.length)),
            {name: values[0] for name, values in self.source.sweep().values.items()},
            stream_key(self.seed, MEASURING),
            pad(self.observed, self.length, False),
            self.group.record_input()._replace(values=np.zeros((1, 1))),
            self.group.columns[0],
            Along("series", numbers),
        )

    def _runs(self, floats: int) -> Iterator[range]:
        step = max(1, RUN_FLOATS // floats)
        starts = range(0, self.count, step)
        with progress_bar(len(starts), self.runtime.progress) as advance:
            for start in starts:
                yield range(self.count)[start : start + step]
                advance()

    def _tally(
        self, judge: tallies.Judge, axes: dict[str, int], footprint: float, **widest: int
    ) -> Arrays:
        rows = axes["series"]
        axes = {"setting": axes["setting"], "series": rows}  # the reduced axis comes last
        inputs = {
            "judge": judge,
            "rows": Along("series", range(rows)),
            "count": rows,
            "bar": self.bar,
        }
        total = Reduction("series", pooled)
        job = Job(tallies.tally, axes, inputs, {}, footprint, widest, total, fill_first="setting")
        return run(job, self.runtime)

    def upticks(self, analysis: UpticksAnalysis) -> Arrays:
        """Replicates with equal counts share one conclusion, and there are few distinct counts."""
        model, adjacent = analysis.model, pad(analysis.adjacent, self.length - 1, False)
        total = _empty(priors := model.priors.axis.size)
        for numbers in self._runs(8):
            inputs = {"replicates": self._replicates(numbers), "adjacent": adjacent}
            axes, static = {"series": len(numbers)}, {"ties": analysis.ties}
            found = run(
                Job(tallies.rise_counts, axes, inputs, static, 6 * self.length), self.runtime
            )
            counts, which = distinct_counts(found["ups"], found["downs"])
            weights = np.bincount(which) * counts.any(1)
            for cells, rows in model.by_grid(counts.sum(1)):
                judge = tallies.Convictions(
                    Along("series", counts[rows]),
                    Along("series", weights[rows]),
                    Along("setting", model.log_prior(cells)),
                    model.points(cells),
                    analysis.direction,
                )
                axes = {"setting": priors, "series": len(counts[rows])}
                found = self._tally(judge, axes, 8, setting=256, series=2**18 // cells)
                total = pooled(total, found)
        return total

    def slope(self, analysis: Slope) -> Arrays:
        empty = _empty(analysis.priors.axis.size)
        per_rho = [reduce(pooled, self._rates(analysis, r), empty) for r in np.ravel(analysis.rho)]
        chosen = tuple(positions(a, analysis.axis) for a in (analysis.rhos, analysis.priors.axis))
        return {name: np.stack([one[name] for one in per_rho])[chosen] for name in empty}

    def _rates(self, analysis: Slope, rho: float) -> Iterator[Arrays]:
        nodes, priors = self.group.nodes(np.array([rho]), self.length), analysis.priors.axis.size
        for numbers in self._runs(3 * nodes.decay.size):
            inputs = {"replicates": self._replicates(numbers), "nodes": nodes}
            job = Job(tallies.rate_curves, {"series": len(numbers)}, inputs, {}, 10 * self.length)
            curves = run(job, self.runtime)
            varies = curves.pop("varies")
            curves = {name: found[varies] for name, found in curves.items()}
            counts = self.group.counts.repeat(varies.sum())
            for rows, cells in analysis.grids(curves, counts) if varies.any() else ():
                judge = tallies.RateFactors(
                    Along("series", {name: found[rows] for name, found in curves.items()}),
                    Along("series", (counts[rows] - 1) / 2),
                    Along("setting", analysis.log_prior(cells)),
                    cells.points,
                )
                footprint = 8 + len(cells.points) * nodes.decay.size / (2 * min(priors, 1024))
                axes = {"setting": priors, "series": len(rows)}
                yield self._tally(judge, axes, footprint, setting=1024)

    def compare(self, analysis: Comparison) -> Arrays:
        nodes, factors, footprint = analysis.ingredients(self.group)
        replicates, settings = self._replicates(range(self.count)), analysis.sweep.axis.size
        judge = tallies.TrendFactors(
            replicates, per_case(nodes), per_case(factors), analysis.scored
        )
        return self._tally(judge, {"setting": settings, "series": self.count}, footprint)

    def evidence(self, analysis: Evidence) -> Arrays:
        """The constant model takes two passes: the first finds each replicate's best prior."""
        some = self.source.draw(len(self.time), range(16), self.seed, self.runtime)[0]
        reach = np.nanmax(some, keepdims=True)[0] / 2 - np.nanmin(some) / 2
        members = [(*member, analysis.shifts(reach, member[1])[0]) for member in analysis.members()]

        def cases(numbers: range, best: np.ndarray) -> Iterator[tuple]:
            for prior, given, rho, shift in members:
                judge = tallies.Evidences(
                    self._replicates(numbers),
                    Along("setting", in_units(given, shift)),
                    Along("setting", None if isinstance(prior, Box) else decay_of(rho)),
                    2.0**-shift,
                    Along("series", best),
                    analysis.model,
                )
                footprint, widest = analysis.tiling(self.group, len(rho))
                footprint += 6 * self.length / min(len(rho), widest)
                yield judge, {"series": len(numbers), "setting": len(rho)}, footprint, widest

        total, highest = _empty(analysis.axis.size), Reduction("setting", _greater)
        for numbers in self._runs(8):
            best = np.zeros(len(numbers))
            if analysis.model == "constant":
                jobs = (
                    Job(tallies.greatest, axes, {"judge": j}, {}, floats, {"setting": w}, highest)
                    for j, axes, floats, w in cases(numbers, best)
                )
                best = reduce(_greater, (run(job, self.runtime) for job in jobs))["greatest"]
            parts = [self._tally(*case, setting=widest) for *case, widest in cases(numbers, best)]
            total = pooled(total, {n: np.concatenate([part[n] for part in parts]) for n in total})
        return total
