"""Tallies of each analysis's conclusion over a source's replicates, which stay on the device.

Up-ticks and slopes pick their grids from a few numbers per replicate, so only those come back.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from trendscan.detection import tallies
from trendscan.marginal.box import Box, sample_of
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
        inputs = {
            "judge": judge,
            "rows": Along("series", range(rows)),
            "count": rows,
            "bar": self.bar,
        }
        total = Reduction("series", pooled)
        job = Job(tallies.tally, axes, inputs, {}, footprint, widest, total, sharing="setting")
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
        """The conclusions have no unit, so one that suits the first replicate serves them all."""
        first = sample_of(self.source.draw(len(self.time), range(1), self.seed, self.runtime)[0])
        reach = first.high / 2 - first.low / 2
        shift = max(analysis.shifts(reach, given)[0] for _, given, _ in analysis.members())
        replicates, scale = self._replicates(range(self.count)), 2.0**-shift
        priors = [
            (in_units(given, shift), None if isinstance(prior, Box) else decay_of(rho))
            for prior, given, rho in analysis.members()
        ]
        drawing = 6 * self.length
        if analysis.model == "constant":  # each replicate needs its best prior, so none are cut
            judge = tallies.Evidences(replicates, priors, scale, "constant")
            return self._tally(judge, {"series": self.count}, 16 * analysis.axis.size + drawing)
        parts = []
        for given, decay in priors:
            judge = tallies.Evidences(
                replicates, [Along("setting", (given, decay))], scale, analysis.model
            )
            axes = {"setting": len(given["alpha"]), "series": self.count}
            footprint, widest = analysis.tiling(self.group, axes["setting"])
            footprint += drawing / min(axes["setting"], widest)
            parts.append(self._tally(judge, axes, footprint, setting=widest))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
