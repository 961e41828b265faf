"""Tallies of an analysis's conclusion, over one series or over replicates on the device."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from trendscan.marginal.record import Record
from trendscan.montecarlo.sources.source import MEASURING, Source
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Cut, Job, Reduction, pad, padded_length
from trendscan.runtime.options import Runtime
from trendscan.runtime.tuning import MANY_SERIES
from trendscan.sampling.draws import Process, stream_key
from trendscan.series.records import Records, records_of
from trendscan.series.time_axis import TimeAxis
from trendscan.spec import Numbers, static
from trendscan.special import stored
from trendscan.study.analysis import Analysis, Conclusion, Data, Held, Rows


class Observed(Rows):
    """One real series."""

    def __init__(self, times: TimeAxis, values: np.ndarray) -> None:
        ((_, self.records),), self.count = records_of(times, values[None]), 1

    def data(self, numbers: range) -> Data:
        return Held(self.records.input, 1)

    def known(self) -> Records:
        return self.records

    def reach(self) -> np.ndarray:
        return np.asarray(self.records.record.unit)


class Drawn(Data):
    """Series that are drawn where they are used. A constant one is not usable."""

    process: Process
    setting: dict[str, Numbers]
    key: Numbers
    record: Record  # what they share: all but the values
    columns: Numbers  # of the record's times among those drawn
    numbers: Cut[Array]
    length: int = static()

    def __call__(self) -> tuple[PyTree, Numbers]:
        shocks = self.process.draw_shocks(self.key, self.numbers, self.length)
        setting = {name: jnp.asarray(value) for name, value in self.setting.items()}
        values = stored(self.process.series(shocks, setting)[self.columns].T)
        return stored(self.record.with_values(values)), (values != values[:, :1]).any(1)


class Replicates(Rows):
    """`count` replicates of `source`, on its own `times`."""

    def __init__(
        self, source: Source, times: TimeAxis, count: int, seed: int, runtime: Runtime
    ) -> None:
        self.source, self.count, self.seed, self.runtime = source, count, seed, runtime
        self.time, observed = source.timeline(n := len(times))
        one = np.where(observed, 0, np.nan)
        if times.errors is not None:  # whose nodes depend on the values' size
            one = source.draw(n, range(1), seed, runtime)[0, 0]
        ((_, self.records),) = records_of(times, np.broadcast_to(one, (min(count, MANY_SERIES), n)))

    def data(self, numbers: range) -> Data:
        length = padded_length(len(self.time), self.count)
        return Drawn(
            self.source.process(pad(self.time, length)),
            {name: values[0] for name, values in self.source.sweep().values.items()},
            stream_key(self.seed, MEASURING),
            jax.tree.map(lambda array: array[:1], self.records.record),
            self.records.columns[0],
            Along("series", numbers),
            length,
        )

    def reach(self) -> np.ndarray:
        some = self.source.draw(len(self.time), range(16), self.seed, self.runtime)[0]
        return np.nanmax(some, keepdims=True)[0] / 2 - np.nanmin(some) / 2


def tally(
    conclusion: Conclusion, data: Data, rows: Array, count: Array, bar: Array
) -> dict[str, Array]:
    """Kernel: for each prior, the replicates `used`, those that `reached` the bar, and the
    conclusions' `mean` and sum of `squares` about it. Rows from `count` on are padding."""
    given, weights = data()
    conclusions = conclusion(given)
    weights = jnp.where(rows < count, weights, 0).astype(jnp.int32)
    weights = jnp.expand_dims(weights, range(1, conclusions.ndim))
    conclusions, used = stored(jnp.where(weights > 0, conclusions, 0)), weights.sum()
    mean = (weights * conclusions).sum(0) / jnp.maximum(used, 1)
    return {
        "used": jnp.full(mean.shape, used),
        "reached": (weights * (conclusions > bar)).sum(0),
        "mean": mean,
        "squares": (weights * (conclusions - mean) ** 2).sum(0),
    }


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


@np.errstate(invalid="ignore")  # a prior that rules the data out has a conclusion of -inf
def tallied(analysis: Analysis, rows: Rows, bar: float, runtime: Runtime) -> Arrays:
    """`tally` over all the rows, for each of the analysis's settings."""
    total = {name: np.zeros(analysis.axis.size) for name in ("used", "reached", "mean", "squares")}
    for case in analysis.cases(rows):
        inputs = {"conclusion": case.conclusion, "data": case.data, "count": case.rows, "bar": bar}
        inputs["rows"] = Along("series", range(case.rows))
        settings = int(case.picks[0].max()) + 1 if case.picks else len(case.settings)
        axes, merge = {"setting": settings, "series": case.rows}, Reduction("series", pooled)
        job = Job(
            tally,
            axes,
            inputs,
            {},
            case.footprint,
            case.widest,
            merge,
            "setting",
            cpu_footprint=case.cpu_footprint,
        )
        before = {name: sums[case.settings] for name, sums in total.items()}
        found = {name: sums[case.picks] for name, sums in run(job, runtime).items()}
        for name, sums in pooled(before, found).items():
            total[name][case.settings] = sums
    return total
