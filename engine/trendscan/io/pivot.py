"""Lays rows of times and values out as an array of series by time."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from trendscan.errors import InputError
from trendscan.io import limits
from trendscan.io.options import REPEATS, Options, counted, listing
from trendscan.io.table import POSITION, Table, folded
from trendscan.years import filled_axis


@dataclass(frozen=True)
class Records:
    """Observations, each from the table row at the same place in `rows`.

    Attributes:
        values: One column for each of `names`.
        time: The table's columns that `years` came from.
    """

    rows: np.ndarray
    years: np.ndarray
    values: np.ndarray
    names: list[str]
    time: list[int]
    are_dates: bool = False


def pivot(table: Table, records: Records, keys: list[int], options: Options) -> xr.DataArray:
    """Return an array with a dimension for `keys`, one for several value columns, and time."""
    inside = options.in_period(records.years)
    rows, years, values = records.rows[inside], records.years[inside], records.values[inside]
    observed = ~np.isnan(values).all(axis=1)
    if not observed.any():
        raise InputError(
            f"{listing(map(repr, records.names), 4)} holds no values in the rows read; "
            f"choose value= (--value) from {table.choices()}"
        )
    inside = (years >= years[observed].min()) & (years <= years[observed].max())
    if not inside.all():
        table.notes.append(
            f"left out {counted(len(np.unique(years[~inside])), 'empty time')} at the ends"
        )
        rows, years, values = rows[inside], years[inside], values[inside]
    times, time_codes = _time_axis(years)
    for key in keys:
        _unify_spellings(table, key, rows, time_codes, keys)
    series_codes, labels = _series_axis(table, rows, keys)
    shape = (int(series_codes.max()) + 1, len(times), values.shape[1])
    limits.check_size(
        shape[0] * shape[1] * shape[2],
        limits.ARRAY_VALUES,
        f"values ({shape[0] * shape[2]:,} series x {shape[1]:,} times)",
        "narrow it with where= (--where), start= (--from) or end= (--to)",
    )
    slots = series_codes * len(times) + time_codes
    repeated = pd.Index(slots).duplicated()
    if repeated.any():
        if options.repeats is None:
            raise _repeats_error(table, records, keys, rows, slots)
        table.notes.append(
            f"took the {options.repeats} at {counted(repeated.sum(), 'repeated time')}"
        )
        merged = pd.DataFrame(values).groupby(slots).agg(options.repeats)
        slots, values = merged.index.to_numpy(), merged.to_numpy()
    grid = np.full((shape[0] * shape[1], shape[2]), np.nan)
    grid[slots] = values
    batch = table.name(keys[0]) if len(keys) == 1 else "series"
    batch = "series" if batch.casefold() == "time" else batch.replace("/", " ")
    across = "column" if keys and batch == "series" else "series"
    dims = [batch] * bool(keys) + [across] * (shape[2] > 1) + ["time"]
    coords: dict[str, Any] = {"time": times}
    if keys:
        described = _descriptions(table, rows, series_codes, keys)
        coords |= {name: (batch, cells) for name, cells in described.items() if name not in dims}
        coords[batch] = labels
    if shape[2] > 1:
        coords[across] = _unique_names(records.names)
    array = grid.reshape(shape).transpose(0, 2, 1).reshape([len(coords[dim]) for dim in dims])
    name = records.names[0] if shape[2] == 1 else "value"
    return xr.DataArray(np.ascontiguousarray(array), coords, dims, name)


def _unique_names(names: list[str]) -> list[str]:
    repeated = pd.Index(names).duplicated()
    return [f"{name} ({i + 1})" if repeated[i] else name for i, name in enumerate(names)]


def _time_axis(years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted times and each row's place, with absent years or months put in as gaps."""
    codes, times = pd.factorize(years, sort=True)
    axis = filled_axis(times)
    return axis, np.searchsorted(axis, times - 1e-9)[codes]


def _unify_spellings(
    table: Table, key: int, rows: np.ndarray, times: np.ndarray, keys: list[int]
) -> None:
    """Give each label its commonest spelling. Spellings that keep sharing times are two labels."""
    cells = table.cells[key]
    if cells.dtype.kind in "iuf":
        return
    spellings: dict[str, list[str]] = {}
    for label in cells.value_counts().index:
        spellings.setdefault(folded(str(label)), []).append(label)
    merged: dict[str, str] = {}
    for usual, *others in spellings.values():
        if not others:
            continue
        among = cells.iloc[rows].isin([usual, *others]).to_numpy()
        slots = table.cells[keys].iloc[rows[among]].assign(time=times[among]).drop_duplicates()
        shared = slots.drop(columns=key).duplicated().sum()
        if (
            shared <= 1
            or len({unicodedata.normalize("NFC", s.strip()) for s in (usual, *others)}) == 1
        ):
            merged |= dict.fromkeys(others, usual)
    if merged:
        table.cells = table.cells.copy()
        table.cells[key] = cells.replace(merged)
        table.notes += [f"{a!r} read as {b!r}" for a, b in merged.items() if a.strip() != b.strip()]


def _labels(table: Table, rows: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
    cells = table.cells[column]
    codes, distinct = pd.factorize(cells)
    codes = codes[rows]
    if (codes < 0).any():
        raise table.complaint(
            cells.iloc[rows[codes < 0]], "so its series is unknown; fill it in or change by= (--by)"
        )
    labels = distinct.to_numpy()
    if labels.dtype.kind not in "iuf":
        labels = np.array([str(label).strip() for label in labels])
    elif (labels == np.round(labels)).all() and np.abs(labels).max() < 2**53:
        labels = labels.astype(np.int64)
    labels, merged = np.unique(labels, return_inverse=True)
    return merged[codes], labels


def _series_axis(table: Table, rows: np.ndarray, keys: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's series and their labels: the combinations of keys that occur."""
    codes, labels = np.zeros(len(rows), np.int64), np.array([""])
    for key in keys:
        key_codes, key_labels = _labels(table, rows, key)
        codes, pairs = pd.factorize(codes * len(key_labels) + key_codes, sort=True)
        earlier, latest = labels[pairs // len(key_labels)], key_labels[pairs % len(key_labels)]
        joined = (f"{a} / {b}" for a, b in zip(earlier, latest, strict=True))
        labels = latest if key == keys[0] else np.array(list(joined))
    return codes, labels


def _descriptions(
    table: Table, rows: np.ndarray, codes: np.ndarray, keys: list[int]
) -> dict[str, np.ndarray]:
    """Return the keys of a combined label, and positions that are constant within most series."""
    example = np.zeros(codes.max() + 1, np.int64)
    example[codes] = np.arange(len(codes))
    found = {}
    for key in keys if len(keys) > 1 else []:
        key_codes, labels = _labels(table, rows, key)
        found[table.name(key).replace("/", " ")] = labels[key_codes[example]]
    for column in table.named(POSITION):
        if table.cells[column].dtype.kind in "if":
            cells = table.cells[column].to_numpy(float)[rows]
            by_series = pd.Series(cells).groupby(codes)
            moved = int((by_series.nunique() > 1).sum())
            if moved <= len(example) / 2:
                found[table.name(column)] = by_series.last().to_numpy()
                if moved:
                    table.notes.append("a series with several positions has its last")
    return found


def _repeats_error(
    table: Table, records: Records, keys: list[int], rows: np.ndarray, slots: np.ndarray
) -> InputError:
    repeated = pd.Index(slots).duplicated()
    first, second = rows[slots == slots[repeated][0]][:2]
    cells = table.cells
    splitters = [
        table.name(i)
        for i in cells.columns[:100]
        if i not in records.time
        and table.name(i) not in records.names
        and cells[i].dtype.kind != "f"
        and cells[i].nunique() <= len(cells) / 2
        and not pd.DataFrame({"slot": slots, "key": cells[i].to_numpy()[rows]}).duplicated().any()
    ]
    where = "".join(f" for {table.name(key)} {cells[key].iloc[first]}" for key in keys)
    hint = f", such as {listing(map(repr, splitters), 6)}" if splitters else ""
    return InputError(
        f"repeated times in {counted(len(np.unique(rows[repeated])), 'row')}: "
        f"{cells[records.time[0]].iloc[first]}{where} is on lines {cells.index[first]} and "
        f"{cells.index[second]}. Add a column that tells them apart to by= (--by) or "
        f"where= (--where){hint}, or merge them with repeats= (--repeats): {listing(REPEATS)}"
    )
