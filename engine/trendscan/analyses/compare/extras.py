"""What a comparison gives besides its Bayes factors: what to ask the kernel, and its answers."""

from typing import Any

import numpy as np

from trendscan.analyses.compare.rho_posterior import RHO_GRID, rho_summaries
from trendscan.errors import InputError
from trendscan.marginal.noise import Nodes
from trendscan.marginal.student import student_table
from trendscan.marginal.trend import TrendModel
from trendscan.runtime.job import Arrays, pad, padded_length
from trendscan.runtime.tuning import MANY_SERIES
from trendscan.series.records import Records
from trendscan.spec import REAL, choices, interval_ends, numbers
from trendscan.study.plan import ENDS
from trendscan.sweeps import Axis

EXTRAS = ("trend", "change_point", "change_size", "fit", "rate", "rho")
CHANGE_NAMES = ("change_point", "second_change_point")
DTYPES: dict[str, type] = {
    name + end: np.float64 for name in (*CHANGE_NAMES, "crossing_time") for end in ENDS
}
DTYPES["crossing_upwards"] = np.bool_


class Extras:
    """With one time `at`, a rate is that at the end of each series' own record."""

    def __init__(
        self,
        names: Any,
        models: tuple[TrendModel, ...],
        time: np.ndarray,
        at: np.ndarray | None,
        level: float,
        threshold: Any,
    ) -> None:
        self.names, self.levels = choices("extras", names, EXTRAS), interval_ends(level)
        self.time, self.at = time, time if at is None else at
        self.padded_times = padded_length(len(self.at), MANY_SERIES) if len(self.at) > 1 else 1
        bands = tuple(name for name in ("fit", "rate") if name in self.names)
        self.curves: tuple[str, ...] = ("forecast",) if self.at[0] > time[-1] else bands
        self.changes = max(model.CHANGES for model in models)
        effects = [name for model in models for name in model.EFFECTS]
        self.effects = effects if "change_size" in self.names else []
        asked = {"trend": "trend" in self.names, "effects": self.effects}
        self.wanted = tuple(name for name, is_asked in asked.items() if is_asked)
        self.threshold = None if threshold is None else numbers("threshold", threshold, REAL)
        if np.ndim(threshold) > 1 or hasattr(threshold, "dims"):
            raise InputError("threshold has dimensions of its own; give a number or a flat list.")
        for name, present in (("change_point", self.changes), ("change_size", effects)):
            if name in self.names and not present:
                raise InputError(
                    f"extras has {name!r}, but no model has one; add 'hinge' or 'step'."
                )

    def outputs(self, sweep: Axis, models: Axis) -> dict[str, tuple[Axis, ...]]:
        times = Axis.over("time", self.at)
        with_ends: dict[str, tuple[Axis, ...]] = dict.fromkeys(self.curves, (sweep, times))
        with_ends |= dict.fromkeys(self.effects, (sweep,))
        others: dict[str, tuple[Axis, ...]] = {}
        if "trend" in self.names:
            with_ends["trend"] = (sweep,)
        for name in CHANGE_NAMES[: self.changes] if "change_point" in self.names else ():
            with_ends[name] = (sweep, models)
            others[f"{name}_posterior"] = (sweep, models, Axis.over("change_point_grid", self.time))
        if self.threshold is not None:
            thresholds = Axis.of("threshold", self.threshold)
            with_ends["crossing_time"] = others["crossing_upwards"] = (sweep, thresholds)
            others["crossing_probability"] = (sweep, thresholds, times)
        if "rho" in self.names:
            others |= dict.fromkeys(("rho_mean", "rho_lower", "rho_upper"), (sweep,))
            others["rho_posterior"] = (sweep, Axis.over("rho_grid", RHO_GRID))
        return {name + end: axes for name, axes in with_ends.items() for end in ENDS} | others

    def asked(self, records: Records) -> Arrays:
        """For the kernel, as [series or 1, 1, ...]."""
        record, counts, asked = records.record, records.record.effective_count.tolist(), {}
        origin = np.asarray(record.origin)[:, None]
        if self.curves:
            at = pad(self.at, self.padded_times)
            at_end = len(at) == 1 and "forecast" not in self.curves
            asked["at"] = np.asarray(record.time[:, -1:]) if at_end else at - origin
        if self.curves or self.effects:
            asked["table"] = np.array([student_table(count - 1) for count in counts])
        if "trend" in self.names:
            asked["trend_table"] = np.array([student_table(count - 2) for count in counts])
        if self.threshold is not None:
            asked["now"] = self.time[-1] - origin
            asked["thresholds"] = np.asarray(
                (self.threshold.ravel() - record.level[:, None]) / record.unit[:, None]
            )
        return {name: array[:, None] for name, array in asked.items()}

    def described(self, raw: Arrays, nodes: Nodes | None, records: Records) -> Arrays:
        level, unit = (
            np.asarray(a)[:, None, None] for a in (records.record.level, records.record.unit)
        )
        triples = {name: raw["effects"][:, :, n] * unit for n, name in enumerate(self.effects)}
        if "trend" in self.names:
            triples["trend"] = raw["trend"] * unit
        for number, curve in enumerate(self.curves):
            bands = raw["bands"][:, :, number, : len(self.at)] * unit[..., None]
            triples[curve] = bands if curve == "rate" else bands + level[..., None]
        found = {name + end: a[..., n] for name, a in triples.items() for n, end in enumerate(ENDS)}
        if self.threshold is not None:
            found |= self._crossing(raw["above"][:, :, : len(self.at) + 1].swapaxes(2, 3), records)
        if "rho" in self.names:
            found |= rho_summaries(raw["log_nodes"], raw["lag_one"], nodes, self.levels)
        for which, name in (
            enumerate(CHANGE_NAMES[: self.changes]) if "change_point" in self.names else ()
        ):
            found |= self._change_point(name, raw["change_points"][:, :, :, which], records)
        return found

    def _crossing(self, above: np.ndarray, records: Records) -> Arrays:
        """`above` starts at the record's end, and a crossing leads away from the record's mean."""
        upwards = (
            np.reshape(np.asarray(self.threshold), (-1, 1))
            > records.record.level[:, None, None, None]
        )
        crossed = np.maximum.accumulate(np.where(upwards, above, 1 - above), -1).clip(0, 1)
        times = np.concatenate([self.time[-1:], self.at, [np.nan]])
        found = {
            f"crossing_time{end}": times[(crossed < level).sum(-1)]
            for end, level in zip(ENDS, (0.5, *self.levels), strict=True)
        }
        return found | {
            "crossing_probability": crossed[..., 1:],
            "crossing_upwards": np.broadcast_to(upwards[..., 0], above.shape[:-1]),
        }

    def _change_point(self, name: str, compact: np.ndarray, records: Records) -> Arrays:
        mass = np.zeros((*compact.shape[:-1], len(self.time) + 1), compact.dtype)
        real = np.arange(records.layout.length) < records.layout.counts[:, None]
        columns = np.where(real, records.columns, len(self.time))[:, None, None]
        np.put_along_axis(mass, columns, compact, -1)
        mass = mass[..., :-1]
        cumulative = mass.cumsum(-1)
        cells = [mass.argmax(-1), *((cumulative >= level).argmax(-1) for level in self.levels)]
        absent = ~(cumulative[..., -1] > 0)
        times = {
            name + end: np.where(absent, np.nan, self.time[cell])
            for end, cell in zip(ENDS, cells, strict=True)
        }
        return times | {f"{name}_posterior": mass}
