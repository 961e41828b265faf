"""The integral of `segments` over the noise's rho and variance.

A record's posterior is narrow in both, and each value of either costs a whole recursion. So a cheap
survey finds the rhos that matter and the variance that suits each, and only those are worked out.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np

from trendscan.marginal import segments
from trendscan.marginal.noise import JITTERED, Nodes, unit_nodes
from trendscan.marginal.segments import Lanes
from trendscan.models.noise.ar1 import AR1, decay_of
from trendscan.models.noise.arma import ARMA
from trendscan.runtime.execute import run
from trendscan.runtime.job import Along, Arrays, Job
from trendscan.runtime.options import Runtime
from trendscan.runtime.tuning import SEGMENT_LANES, SURVEY_LANES
from trendscan.series.records import Layout, Records
from trendscan.study.parts import DEFAULT_NOISE

LEVEL_SPREAD = 2.0  # the prior sd of a segment's level, in multiples of the record's sd
UNBROKEN_ODDS = 10  # by which the prior favours a record without any change
KEPT_SHARE, KEPT_MEAN = 0.9, 0.623  # of squared Normal changes, and their mean then
SHORT = 32  # values, up to which the integral is good to 1e-4; beyond, to about 0.003
MODEST = 71  # values, up to which the posterior is far from Normal, and a wider reach is cheap
SECOND_LOOK = 2.0  # in log precision
FIRST_RHOS = 8
FEWEST_COUNTS = 14  # of changes that are told apart; so many that one program serves most records


class Reach(NamedTuple):
    """How far the integral looks.

    Attributes:
        size: Of a window of precisions, which lie `spacing` posterior sds apart.
        of_rhos: The log mass below the peak at which a rho is left out.
        of_windows: The same, for a window beyond the last.
    """

    size: int
    spacing: float
    of_rhos: float
    of_windows: float


FINE, WIDE, NARROW = Reach(32, 0.8, 40, 18), Reach(12, 1.6, 9, 6), Reach(6, 1.6, 6, 4.5)


class Prior(NamedTuple):
    """`rho` is None where it is integrated out, and `own` gives each segment a variance."""

    expected_changes: float
    line_share: float
    min_segment: int | None
    rho: float | None
    own: bool

    def segment_lengths(self, counts: np.ndarray) -> np.ndarray:
        return (
            np.clip(counts // 4, 2, 5)
            if self.min_segment is None
            else self.min_segment + 0 * counts
        )

    def log_odds(self, counts: np.ndarray) -> np.ndarray:
        """Of each change, such that their number is about Poisson, but for `UNBROKEN_ODDS`."""
        return np.log(self.expected_changes / (counts - 2 * self.segment_lengths(counts) + 1))


@cache
def _rho_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's rule in the angle arcsin rho, in which the posterior's sd is 1 / sqrt(n)."""
    points, weights = unit_nodes(count)
    return np.sin(math.pi / 2 * points), np.log(
        math.pi / 2 * weights * np.cos(math.pi / 2 * points)
    )


def roughness(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Half the mean square of successive changes, which neither a slope nor a few steps move."""
    real = np.arange(1, values.shape[1]) < counts[:, None]
    changes = np.where(real, np.diff(values), np.nan)
    squares = np.sort((changes - np.nanmedian(changes, 1, keepdims=True)) ** 2, 1)
    kept = np.arange(1, values.shape[1]) <= KEPT_SHARE * (counts[:, None] - 1)
    return np.mean(squares, 1, where=kept) / (2 * KEPT_MEAN)


class Integral:
    """For records that have equally many rhos. Arrays are [series, rho].

    Attributes:
        log_precision: The middle of the noise's posterior, or the centre of segments' own prior.
    """

    def __init__(self, records: Records, rows: np.ndarray, prior: Prior, runtime: Runtime) -> None:
        self.prior, self.runtime, size = prior, runtime, records.size
        time, values, self.counts, step = (
            np.broadcast_to(a, (size, *a.shape[1:]))[rows] for a in records.record[:4]
        )
        self.short, self.length = self.counts[0] <= SHORT, time.shape[1]
        self.reach = FINE if self.short else WIDE if self.counts[0] <= MODEST else NARROW
        if prior.rho is None:
            self.rhos, self.log_weights = _rho_rule(int(rho_counts(self.counts[:1])[0]))
        else:
            self.rhos, self.log_weights = np.array([prior.rho]), np.zeros(1)
        spread = np.var(values, 1, where=np.arange(self.length) < self.counts[:, None])
        self.roughness = np.maximum(roughness(values, self.counts), 1e-7 * spread)
        self.level_variance, precision = (
            LEVEL_SPREAD**2 * spread,
            np.outer(1 / self.roughness, 1 - self.rhos),
        )
        self.g, self.log_precision = self.level_variance[:, None] * precision, np.log(precision)
        self.record = jax.tree.map(lambda a: a[rows] if len(a) > 1 else a, records.record)
        counts, _, spacing, *_ = records.layout
        own = [a[rows] if np.size(a) > 1 else a for a in (counts, spacing)]
        self.layout = Layout(own[0], self.length, own[1])
        self._series = (time, values, step)

    def lanes(self, series: np.ndarray, rho: np.ndarray) -> Lanes:
        counts, prior = self.counts[series], self.prior
        time, values, step = (a[series] for a in self._series)
        return Lanes(
            time,
            values,
            counts,
            step,
            AR1.at(self.rhos[rho]),
            self.g[series, rho],
            prior.log_odds(counts),
            np.full(counts.shape, prior.line_share),
            prior.segment_lengths(counts),
        )

    def _run(
        self, kernel: Any, lanes: Lanes, precision: np.ndarray, width: int, **static: Any
    ) -> Arrays:
        """Lanes are padded to whole tiles, so that one program serves any number of them."""
        count, width = len(precision), width if self.length <= 512 else max(1, width // 4)
        padded = np.arange(-(-count // width) * width).clip(max=count - 1)
        given = jax.tree.map(lambda a: a[padded], {"lanes": lanes, "precision": precision})
        inputs = {name: Along("lane", one) for name, one in given.items()}
        footprint = self.length * precision[0].size * (static.get("counts", 0) + 16)
        axes, static = {"lane": len(padded)}, {"own": self.prior.own, **static}
        job = Job(
            kernel,
            axes,
            inputs,
            static,
            footprint,
            {"lane": width},
            cpu_footprint=1,
            passes=self.length,
        )
        return {name: a[:count] for name, a in run(job, self.runtime).items()}

    def _nearest_peak(
        self, series: np.ndarray, rho: np.ndarray, log_precision: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its rough log mass, mean changes and log precision, by the tangent there."""
        lanes, counts = self.lanes(series, rho), self.counts[series]
        found = self._run(segments.survey, lanes, np.exp(log_precision), SURVEY_LANES)
        log_mass, best = found["log_evidence"] + self.log_weights[rho], log_precision
        if not self.prior.own:
            best = np.log(counts / np.maximum(found["rss"], 1e-12))
            log_mass += counts / 2 * (best - 1 + np.exp(log_precision - best))
            log_mass += np.log(4 * np.pi / counts) / 2
        return log_mass, found["segments"] - 1, best

    def surveyed(self) -> tuple[np.ndarray, np.ndarray]:
        """Each rho's rough log mass, or -inf where it is negligible; and its mean changes."""
        shape = self.g.shape
        log_mass, changes = np.full(shape, -np.inf), np.zeros(shape)
        stride = 1 if self.short else 2 ** max(0, int(math.log2(shape[1] / FIRST_RHOS)))
        place = np.arange(shape[1])
        wanted = np.broadcast_to((place % stride == 0) | (place == place[-1]), shape)
        done = np.zeros(shape, bool)
        while wanted.any():
            series, rho = np.nonzero(wanted)
            before, moved, done = self.log_precision[wanted], np.zeros(shape), done | wanted
            log_mass[wanted], changes[wanted], after = self._nearest_peak(series, rho, before)
            moved[wanted] = np.abs(after - before) * np.sqrt(self.counts[series] / 2)
            self.log_precision[wanted] = after
            # A peak may hide between rhos that lie `stride` apart, each 1.6 sd from the next.
            near = log_mass > log_mass.max(1, keepdims=True) - self.reach.of_rhos - stride**2 / 2
            wanted, stride = near & (moved > 8), max(stride // 2, 1)
            wanted |= _beside(near, stride) & ~done
        return log_mass, changes

    def posterior(self, most_changes: int) -> Arrays:
        """The chance of a `change` at each time; the `joint` chance [series, rho, changes]; and
        the noise's mean `precision` given both."""
        found = self._where_it_matters(most_changes)
        series, rho, total = found["series"], found["rho"], np.full(len(self.g), -np.inf)
        np.logaddexp.at(total, series, found["log_mass"])
        share = np.exp(found["log_mass"] - total[series])[:, None]
        change = np.zeros((len(total), self.length))
        joint, precision = np.zeros((2, *self.g.shape, most_changes + 1))
        np.add.at(change, series, share * found["change"])
        np.add.at(joint, (series, rho), share * found["changes"])
        np.add.at(precision, (series, rho), share * found["precision"])
        precision /= np.maximum(joint, 1e-300)
        with np.errstate(divide="ignore"):
            log_none, log_changed = total + np.log(
                [joint[..., 0].sum(1), joint[..., 1:].sum((1, 2))]
            )
        rhos = joint[..., 0] + 1e-290 * joint.any(2)
        if self.prior.rho is None:
            log_none, rhos = self._unbroken()
        log_none += math.log(UNBROKEN_ODDS)
        whole = np.logaddexp(log_none, log_changed)
        rescaled = np.exp(np.minimum(total - whole, 700))[:, None]
        joint *= rescaled[..., None]
        joint[..., 0] = np.exp(log_none - whole)[:, None] * rhos / rhos.sum(1, keepdims=True)
        return {"change": rescaled * change, "joint": joint, "precision": precision}

    def _where_it_matters(self, most_changes: int) -> Arrays:
        """`_windows` at the rhos that the survey picks, and beside any that it underrated.

        It sees one peak in the variance, and a cutting with many changes can make a second. So it
        looks once more, from a far smaller variance.
        """
        expected, changes = self.surveyed()
        below = expected.max(1, keepdims=True) - expected
        mean = np.where(below < 2 * self.reach.of_rhos, changes, 0).max(1)
        series, rho = np.arange(len(below)), below.argmin(1)
        first = self.log_precision[series, rho]
        rise = np.zeros(len(series))
        if not self.prior.own:
            mass, more, second = self._nearest_peak(series, rho, first + SECOND_LOOK)
            matters = mass > expected.max(1) - 2 * self.reach.of_rhos
            rise, mean = matters * (second - first), np.maximum(mean, matters * more)
        needed = np.minimum(mean + 3 * np.sqrt(mean) + 4, most_changes + 1)
        needed = np.maximum(needed / FEWEST_COUNTS, 1)
        counts = np.minimum(FEWEST_COUNTS << np.ceil(np.log2(needed)).astype(int), 256)
        counts = np.full_like(counts, SHORT // 2) if self.short else counts
        wanted, log_mass, parts = below < self.reach.of_rhos, np.full(below.shape, -np.inf), []
        done = wanted
        while wanted.any():
            for count in np.unique(counts[wanted.any(1)]):
                one = self._windows(
                    wanted & (counts == count)[:, None], rise, int(count), most_changes
                )
                np.logaddexp.at(log_mass, (one["series"], one["rho"]), one["log_mass"])
                parts.append(one)
            least = np.maximum(expected + 1, log_mass.max(1, keepdims=True) - self.reach.of_rhos)
            wanted = _beside(log_mass > least, 1) & ~done
            done = done | wanted
        return _joined(parts)

    def whole_noise(self) -> Nodes:
        """That of `compare`, whose slow part mimics changes; unless rho is fixed."""
        if self.prior.rho is not None:
            return jax.tree.map(np.atleast_2d, self._plain_noise())
        if self.short:  # one fine rule for all
            return self.layout._replace(spacing=JITTERED).rule(DEFAULT_NOISE, 64)
        return self.layout.rule(DEFAULT_NOISE)

    def _plain_noise(self) -> Nodes:
        return Nodes(
            ARMA().replaced(decay=decay_of(self.rhos), white=0 * self.rhos), self.log_weights
        )

    def over_nodes(self, kernel: Any, nodes: Nodes, width: int, **more: Any) -> Arrays:
        """Run a kernel of each record in this noise, which holds `width` floats for each value."""
        nodes = self.layout.in_turns(nodes, floats := width * self.length)
        each = {"record": self.record, "nodes": jax.tree.map(lambda a: a[:, 0], nodes)}
        each |= {"roughness": self.roughness, "level_variance": self.level_variance, **more}
        inputs: dict[str, Any] = {name: Along("series", one, True) for name, one in each.items()}
        inputs["line_share"] = self.prior.line_share
        axes, footprint = {"series": len(self.counts)}, self.layout.footprint(nodes, floats)
        return run(Job(kernel, axes, inputs, {"own": self.prior.own}, footprint), self.runtime)

    def _unbroken(self) -> tuple[np.ndarray, np.ndarray]:
        """Without a change: the log evidence in the `whole_noise`, and each rho's weight."""
        both = jax.tree.map(
            lambda first, rest: np.concatenate([first + 0 * rest[..., :1], rest], -1),
            self._plain_noise(),
            self.whole_noise(),
        )
        found = self.over_nodes(segments.unbroken, both, 1)["log_evidence"]
        of_rhos, of_whole = np.split(found, [len(self.rhos)], 1)
        return np.logaddexp.reduce(of_whole, 1), np.exp(of_rhos - of_rhos.max(1, keepdims=True))

    def _windows(self, wanted: np.ndarray, rise: np.ndarray, counts: int, most: int) -> Arrays:
        """Even steps of the log precision, in as many windows as it takes to hold the posterior.

        They go on at least until it has grown by each series' `rise`.
        """
        size, spacing = (1, 1.0) if self.prior.own else self.reach[:2]
        series, rho = np.nonzero(wanted)
        window, parts, peak = np.zeros(len(series), int), [], np.full(len(self.counts), -np.inf)
        while len(series):
            steps = size * window[:, None] + np.arange(size) - (size - 1) / 2
            step = spacing * np.sqrt(2 / self.counts[series, None])
            precision = np.exp(self.log_precision[series, rho, None] + step * steps)
            found = self._run(
                segments.posterior, self.lanes(series, rho), precision, SEGMENT_LANES, counts=counts
            )
            terms = found["log_evidence"] + self.log_weights[rho, None] + np.log(step) * (size > 1)
            log_mass = np.logaddexp.reduce(terms, 1)
            changes = np.exp(terms - log_mass[:, None])[..., None] * found["changes"]
            changes = np.pad(changes, ((0, 0), (0, 0), (0, max(most + 1 - counts, 0))))
            changes = np.add.reduceat(changes, np.arange(most + 1), 2)
            parts.append(
                {"series": series, "rho": rho, "log_mass": log_mass, "change": found["change"]}
                | {"changes": changes.sum(1), "precision": (changes * precision[..., None]).sum(1)}
            )
            np.maximum.at(peak, series, terms.max(1))
            # Where the terms still rise at an end, their slope tells how high they will go.
            ends, inner = terms[:, [0, -1]], terms[:, [1 % size, -2 % size]]
            reach = ends + np.maximum((ends - inner) / spacing, 0) ** 2 / 2
            open_ends = reach > peak[series, None] - self.reach.of_windows
            open_ends[:, 1] |= (step * steps)[:, -1] < rise[series]
            lane, end = np.nonzero(open_ends & (window[:, None] * [-1, 1] >= 0) & (size > 1))
            series, rho, window = series[lane], rho[lane], window[lane] + 2 * end - 1
        return _joined(parts)


def _beside(marked: np.ndarray, distance: int) -> np.ndarray:
    padded = np.pad(marked, ((0, 0), (distance, distance)))
    return padded[:, : -2 * distance] | padded[:, 2 * distance :]


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([one[name] for one in parts]) for name in parts[0]}


def rho_counts(counts: np.ndarray) -> np.ndarray:
    return np.where(counts <= SHORT, 24, 4 * np.ceil((1.3 * np.sqrt(counts) + 1) / 4) + 1).astype(
        int
    )
