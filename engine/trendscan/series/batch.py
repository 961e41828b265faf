"""The one input layer: arrays, pandas and xarray objects become rows over a time axis."""

import copy
import operator
import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from trendscan.errors import InputError
from trendscan.runtime.checkpoint import fingerprint
from trendscan.runtime.tuning import FEWEST_TASKS
from trendscan.series.calendar import Calendar
from trendscan.series.chunks import OnWorkers, read_chunks, whole_in_time
from trendscan.series.frequency import TOO_BRIEF, Resampled
from trendscan.series.time_axis import MAX_LENGTH, TimeAxis
from trendscan.spec import choice
from trendscan.sweeps import Axis
from trendscan.years import CALENDAR_YEARS, calendar_attrs, dates_to_years

DESCRIPTIONS = ("source", "units", "reading", "checksum")


class Batch:
    """One series or many, on a shared, increasing time axis.

    Attributes:
        axis: The dimensions other than time.
        times: The time axis.
        time_attrs: Those of calendar years, if that is what the times are.
        attrs: What a result records about its data.
        given_time: The times as they came, before any sorting or averaging.
        errors: Any stated standard errors, shaped like the values, or [time] if they are shared.
        client: The Dask client whose workers hold the chunks, or None if they are to come here.
    """

    def __init__(
        self,
        y: Any,
        frequency: str | None = "annual",
        name: str = "y",
        clock: tuple[float, float] = (0, 1),
        client: Any = None,
    ) -> None:
        """`frequency=None` keeps every value. Values without times get `clock`'s start and step."""
        self.name = name
        self._data, self.axis, index, self.attrs = _unpack(y, name)
        self.has_time = index is not None
        spreads = not isinstance(self._data, np.ndarray) and self.axis.size >= FEWEST_TASKS
        self.client: Any = client if spreads else None
        length = self._data.shape[-1]
        if length > MAX_LENGTH:
            raise InputError(f"{name} has {length:,} times; the limit is {MAX_LENGTH:,}.")
        if length == 0 or self.axis.size == 0:
            raise InputError(f"{name} is empty; give at least one series with values.")
        time, self.time_attrs = (
            _as_years(index, name)
            if self.has_time
            else (clock[0] + clock[1] * np.arange(length), {})
        )
        self.given_time, self.errors = time, np.zeros(0)
        self._order = None if (time[1:] > time[:-1]).all() else _sorting(time, name)
        time = time if self._order is None else time[self._order]
        self.times = TimeAxis(time, bool(self.time_attrs))
        if frequency is not None:
            annual = choice("frequency", frequency, ("annual", "native")) == "annual"
            if self.time_attrs and not np.diff(np.floor(time + 1e-9)).all():
                self._resample(annual)

    def _resample(self, annual: bool) -> None:
        calendar, prepared = self.calendar, self.without_values().prepared
        rows = max(1, 2**22 // self.raw_length)

        def resampled(_: np.ndarray, block: np.ndarray) -> Resampled:
            return Resampled(calendar, prepared(block), annual)

        if self.client:
            held = self.on_workers(resampled, rows)
            tally = reduce(operator.add, self.client.gather(held.each(lambda one: one.tally)))
            time = tally.time(calendar)
            data = held.array(partial(Resampled.on, time=time), (len(time),), float)
        else:
            parts = [(block[0], resampled(*block)) for block in self.raw_blocks(rows)]
            tally = reduce(operator.add, (part.tally for _, part in parts))
            time = tally.time(calendar)
            data = np.empty((*self.axis.shape, len(time)))
            for positions, part in parts:
                data.reshape(-1, len(time))[positions] = part.on(time)
        if self.alone and TOO_BRIEF in tally.treatments:
            raise InputError(
                f"{self.name} spans under two years, too little to tell its seasonal cycle from a "
                "trend; give a longer record, or times as plain numbers to analyse it as it is."
            )
        self._data, self._order = data, None
        self.times, self.attrs["frequency"] = TimeAxis(time, True), tally.note

    def without_values(self) -> "Batch":
        """What a worker needs beside its own chunk."""
        bare = copy.copy(self)
        bare._data = bare.client = None
        return bare

    def on_workers(self, work: Callable[[np.ndarray, np.ndarray], Any], rows: int) -> OnWorkers:
        """`work` of `raw_blocks` of up to about so many rows, and of enough to share out."""
        tasks = max(FEWEST_TASKS, 2 * sum(self.client.nthreads().values()))
        rows = min(rows, -(-self.axis.size // tasks))
        return OnWorkers(work, whole_in_time(self._data, rows), self.client)

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.time, self.time_attrs.get("days_in_year"))

    @property
    def time(self) -> np.ndarray:
        return self.times.values

    @property
    def raw_length(self) -> int:
        return self._data.shape[-1]

    @property
    def alone(self) -> bool:
        return not self.axis.dims

    @cached_property
    def digest(self) -> str:
        lazy = not isinstance(self._data, np.ndarray)
        return fingerprint((self._data.name if lazy else self._data, self.time))

    def part(self, dim: str, window: slice) -> "Batch":
        """The series in a window along one dimension."""
        part, position = copy.copy(self), self.axis.dims.index(dim)
        part._data = self._data[(slice(None),) * position + (window,)]
        if self.errors.ndim > 1:
            part.errors = self.errors[(slice(None),) * position + (window,)]
        coords = {
            name: xr.as_variable(labels).isel({dim: window}, missing_dims="ignore")
            for name, labels in self.axis.coords.items()
        }
        part.axis = Axis(self.axis.dims, part._data.shape[:-1], coords)
        return part

    def at_times(self, kept: np.ndarray) -> "Batch":
        """Without the times at which `kept` is False."""
        part = copy.copy(self)
        part._order = np.flatnonzero(kept) if self._order is None else self._order[kept]
        part.times = TimeAxis(self.time[kept], self.times.is_calendar)
        return part

    def with_values(self, values: np.ndarray, axis: Axis) -> "Batch":
        """Other series on the same times."""
        other = copy.copy(self)
        other._data, other._order, other.axis = values.reshape(*axis.shape, -1), None, axis
        other.client = None
        return other

    def raw_blocks(self, rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield positions along the flattened axis and their values as given, `rows` at a time."""
        for positions, chunk in self._chunks():
            for start in range(0, len(chunk), rows):
                yield positions[start : start + rows], chunk[start : start + rows]

    def blocks(self, floats: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`raw_blocks` of about `floats` values, prepared."""
        for positions, block in self.raw_blocks(max(1, floats // self.raw_length)):
            yield positions, self.prepared(block)

    def values(self) -> np.ndarray:
        """All the rows at once."""
        values = np.empty((self.axis.size, len(self.time)))
        for positions, block in self.blocks(2**22):
            values[positions] = block
        return values

    def labelled(
        self, of_rows: Callable[[np.ndarray], np.ndarray], time: np.ndarray
    ) -> xr.DataArray:
        """`of_rows` of each block of raw rows, on new times. It is lazy if the batch is."""

        def of_chunk(chunk: np.ndarray) -> np.ndarray:
            return of_rows(chunk.reshape(-1, chunk.shape[-1])).reshape(*chunk.shape[:-1], len(time))

        if isinstance(data := self._data, np.ndarray):
            blocks = self.raw_blocks(max(1, 2**22 // self.raw_length))
            data = np.concatenate([of_rows(block) for _, block in blocks])
            data = data.reshape(*self.axis.shape, len(time))
        else:
            data = whole_in_time(data)
            data = data.map_blocks(of_chunk, chunks=(*data.chunks[:-1], len(time)), dtype=float)
        return xr.DataArray(data, {**self.axis.coords, "time": time}, (*self.axis.dims, "time"))

    def aligned(self, name: str, other: Any) -> np.ndarray:
        """A number, or values with this batch's times, as [series or 1, time]."""
        if other is None:
            raise InputError(f"{name} is missing; give a number, or one for each value of y.")
        if not np.iterable(other):
            other = np.full(len(self.time), other)
        given = Batch(other, None, name)
        fits = given.alone or given.axis.shape == self.axis.shape
        timed = given.has_time and self.has_time
        if (
            not fits
            or len(given.time) != len(self.time)
            or (timed and (given.time != self.time).any())
        ):
            raise InputError(
                f"{name} does not match y's times or shape; give one for each value of y."
            )
        values = given.values()
        return values if given.has_time or self._order is None else values[:, self._order]

    def _chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if isinstance(self._data, np.ndarray):
            yield np.arange(self.axis.size), self._data.reshape(-1, self.raw_length)
        else:
            yield from read_chunks(self._data, self.client)

    def prepared(self, block: np.ndarray) -> np.ndarray:
        """Raw values as floats on `time`."""
        values = np.ascontiguousarray(
            block if self._order is None else block[:, self._order], float
        )
        if np.isinf(values).any():
            raise InputError(f"{self.name} holds an infinite value; remove it, or mark it NaN.")
        return values


def _unpack(y: Any, name: str) -> tuple[Any, Axis, Any, dict[str, str]]:
    """Return the values with time last, the other dimensions, the times if any, and attrs."""
    if isinstance(y, xr.DataArray):
        if "time" not in y.dims:
            raise InputError(f"{name} has dimensions {y.dims}; rename one of them to 'time'.")
        variable = y.variable if y.dims[-1] == "time" else y.variable.transpose(..., "time")
        coords = {str(key): v for key, v in y.coords.variables.items() if "time" not in v.dims}
        axis = Axis(tuple(map(str, variable.dims[:-1])), variable.shape[:-1], coords)
        attrs = {key: str(y.attrs[key]) for key in DESCRIPTIONS if key in y.attrs}
        data = variable.data if variable.chunks else _numeric(variable.values, name)
        return data, axis, y.coords.variables.get("time"), _named(attrs, y.name)
    if isinstance(y, pd.Series):
        return _numeric(y, name), Axis(), y.index, _named({}, y.name)
    if isinstance(y, pd.DataFrame):
        if isinstance(y.index, pd.RangeIndex):
            _refuse_time_column(y, name)
        flat = isinstance(y.columns, pd.MultiIndex)
        labels = [" ".join(map(str, label)) for label in y.columns] if flat else y.columns
        dim = y.columns.name if isinstance(y.columns.name, str) else "series"
        return _numeric(y, name).T, Axis.over(dim, np.asarray(labels)), y.index, {}
    if isinstance(y, str | xr.Dataset | dict) or y is None:
        raise InputError(
            f"{name} is a {type(y).__name__}; give a DataArray, a pandas object or an array. "
            "ts.load reads files and bundled series."
        )
    lazy = "dask.array" in sys.modules and isinstance(y, sys.modules["dask.array"].Array)
    data = y if lazy else _numeric(y, name)
    if data.ndim == 0:
        raise InputError(f"{name} is one number, {y!r}; give a series.")
    dims = ("series",) if data.ndim == 2 else tuple(f"series_{n}" for n in range(data.ndim - 1))
    return data, Axis(dims, data.shape[:-1]), None, {}


def _named(attrs: dict[str, str], label: Any) -> dict[str, str]:
    return attrs if label is None else {"variable": str(label), **attrs}


def _refuse_time_column(frame: pd.DataFrame, name: str) -> None:
    for column in frame.columns:
        if str(column).lower() in ("time", "year", "date"):
            raise InputError(
                f"{name} has a column {column!r} but is indexed by row number; "
                f"give {name}.set_index({column!r})."
            )


def _unmasked(values: Any) -> Any:
    """With NaN for what masked arrays hide, also inside lists."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    nested = isinstance(values, list | tuple) and len(values) and np.iterable(values[0])
    return [_unmasked(one) for one in values] if nested else values


def _numeric(values: Any, name: str) -> np.ndarray:
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            kinds = {dtype.kind for dtype in np.atleast_1d(values.dtypes)}
            array = None if kinds & set("Mmc") else values.to_numpy(float, na_value=np.nan)
        else:
            array = np.asarray(_unmasked(values))
        if array is not None and array.dtype.kind not in "Mmc":
            return array if array.dtype.kind in "fiub" else array.astype(float)
        cause = "dates or complex numbers"
    except (TypeError, ValueError, OverflowError) as error:
        cause = f"something other than numbers ({error})"
    raise InputError(f"{name} holds {cause}; give real numbers, with NaN for a gap.")


def _as_years(index: Any, name: str) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the times as numbers, and their attributes if they are calendar years."""
    if index.dtype.kind in "iuf":
        real = index.dtype.kind == "f" or getattr(index, "hasnans", False)
        time = np.asarray(index, float if real else np.int64)
        if not np.isfinite(time).all():
            raise InputError(f"{name} has a missing or infinite time; drop that value.")
        attrs = getattr(index, "attrs", {})
        return time, attrs if attrs.get("long_name") == CALENDAR_YEARS["long_name"] else {}
    index = index.to_index() if isinstance(index, xr.Variable) else index
    if isinstance(index, pd.CategoricalIndex):
        return _as_years(pd.Index(index.tolist()), name)
    try:
        if index.inferred_type == "period":
            index = pd.PeriodIndex(index).to_timestamp()
        elif index.inferred_type in ("string", "integer", "floating", "mixed-integer-float"):
            as_numbers = pd.to_numeric(index, errors="coerce")
            if not as_numbers.hasnans:
                return _as_years(as_numbers, name)
            index = pd.to_datetime(index, format="ISO8601")
        if index.hasnans:
            raise ValueError("one is missing")
        return dates_to_years(index), calendar_attrs(getattr(index, "calendar", None))
    except (TypeError, ValueError, NotImplementedError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name}'s times are not numbers or ISO dates: {cause}") from None


def _sorting(time: np.ndarray, name: str) -> np.ndarray:
    order = np.argsort(time)
    repeats = time[order][1:][np.diff(time[order]) == 0]
    if len(repeats):
        raise InputError(
            f"{name} repeats the time {repeats[0]:g}; give one value per time, or split it "
            "into several series."
        )
    return order


def one_record(name: str, y: Any, frequency: str = "annual") -> tuple[TimeAxis, np.ndarray, Batch]:
    """One series' times and values, with a NaN wherever an even time axis skips a step."""
    batch = Batch(y, frequency, name)
    if batch.axis.size > 1:
        raise InputError(
            f"{name} holds {batch.axis.size:,} series; choose one, with .sel, where= (--where) or "
            "value= (--value)."
        )
    return *batch.times.filled(batch.values()[0]), batch
