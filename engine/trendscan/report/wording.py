"""Numbers and sweeps in words, and the tables that the terminal and the page share."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from trendscan.io.migration import stored_settings

SWEEP_PREFIX = "sweep_"


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


@dataclass
class Summary:
    """What to tell a reader about one result. All of it is plain text."""

    title: str
    verdict: str
    findings: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    methods: str = ""


def settings_of(result: xr.Dataset) -> dict[str, Any]:
    return stored_settings(result.attrs)


def sweep_part(result: xr.Dataset) -> xr.Dataset | None:
    """The sensitivity result inside a result of `trendscan upticks`."""
    names = [name for name in result.data_vars if str(name).startswith(SWEEP_PREFIX)]
    if not names:
        return None
    part = result[names].drop_vars(
        [name for name, coord in result.coords.items() if not coord.dims]
    )
    part = part.rename(
        {name: str(name).removeprefix(SWEEP_PREFIX) for name in {*part.variables, *part.dims}}
    )
    return part.assign_attrs(
        analysis="sensitivity", settings=json.dumps(settings_of(result)["sweep"])
    )


def figure(value: Any, digits: int = 3) -> str:
    """A number to a few significant figures, or a label as it is."""
    value = np.asarray(value).item()
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e7 else f"{value:.{digits}g}"


def when(value: Any) -> str:
    return "-" if np.isnan(value) else f"{float(value):.2f}".removesuffix(".00")


def percent(value: Any) -> str:
    share = 100 * float(value)
    if math.isnan(share):
        return "-"
    return "<0.1%" if 0 < share < 0.05 else ">99.9%" if 99.95 <= share < 100 else f"{share:.1f}%"


def factor(log_value: Any) -> str:
    """A Bayes factor from its logarithm, which may be beyond a float's range."""
    power = float(log_value) / math.log(10)
    if not math.isfinite(power):
        return figure(math.exp(power))
    if abs(power) >= 5:
        mantissa, _, carry = f"{10 ** (power % 1):.1e}".partition("e")
        return f"{mantissa}e{math.floor(power) + int(carry)}"
    return f"{float(f'{10**power:.3g}'):,g}"


def tally(count: Any, one: str, many: str) -> str:
    """A count with the words that agree with it, such as "1 prior conflicts"."""
    return f"{int(count):,} {one if int(count) == 1 else many}"


def with_interval(row: Any, name: str, show: Any = figure) -> str:
    return f"{show(row[name])} ({show(row[f'{name}_lower'])} to {show(row[f'{name}_upper'])})"


def spoken(name: Any) -> str:
    return "time" if name == "at" else str(name).replace("_", " ")


def place(array: xr.DataArray | xr.Dataset, index: dict[Any, int]) -> str:
    """A position in a sweep, such as "prior mean 0.5, prior sd 0.05"."""
    return ", ".join(f"{spoken(dim)} {figure(array[dim].values[at])}" for dim, at in index.items())


def caption(array: xr.DataArray | xr.Dataset, index: dict[Any, int]) -> str:
    """A position for a legend, in which a label that is text speaks for itself."""
    return ", ".join(
        str(array[dim].values[at]) if array[dim].dtype.kind in "UO" else place(array, {dim: at})
        for dim, at in index.items()
    )


def peak(array: xr.DataArray) -> dict[Any, int]:
    """The position of the greatest value."""
    flat = np.nan_to_num(array.values * 1.0, nan=-np.inf).argmax()
    return dict(zip(array.dims, map(int, np.unravel_index(flat, array.shape)), strict=True))


def shown_position(result: xr.Dataset) -> dict[Any, int]:
    """Where the figures and the tables of `sensitivity` all cut a sweep of many dimensions."""
    return peak(result.most_sceptical if result.most_sceptical.any() else result.conclusion)


def plane(array: xr.DataArray, through: dict[Any, int] | None = None) -> tuple[xr.DataArray, str]:
    """The two longest dimensions, cut through a position or the middle; and where the cut is."""
    others = sorted(array.dims, key=lambda dim: -array.sizes[dim])[2:]
    index = {dim: (through or {}).get(dim, array.sizes[dim] // 2) for dim in others}
    return array.isel(index, drop=True), place(array, index)


def spaced(size: int, most: int) -> np.ndarray:
    return np.unique(np.linspace(0, size - 1, min(size, most)).round().astype(int))


def grid_table(
    title: str,
    array: xr.DataArray,
    show: Any = figure,
    marks: xr.DataArray | None = None,
    through: dict[Any, int] | None = None,
) -> Table:
    """An evenly spaced selection from an array of two or more dimensions. Marked cells get *."""
    cut, where = plane(array, through)
    starred = np.zeros(cut.shape, bool) if marks is None else plane(marks, through)[0].values
    rows = spaced(cut.shape[0], 12 if cut.shape[0] > 16 else 16)
    columns = spaced(cut.shape[1], 7 if cut.shape[1] > 9 else 9)
    down, across = (cut[dim].values for dim in cut.dims)
    header = [
        f"{spoken(cut.dims[0])} \\ {spoken(cut.dims[1])}".replace("prior ", ""),
        *(figure(across[j], 2) for j in columns),
    ]
    cells = [
        [figure(down[i]), *("*" * int(starred[i, j]) + show(cut.values[i, j]) for j in columns)]
        for i in rows
    ]
    partial = len(rows) * len(columns) < array.size
    note = (
        f"{len(rows) * len(columns)} of {array.size:,} values{', at ' + where if where else ''}."
        * partial
    )
    return Table(title, header, cells, note)


def row_table(
    title: str, columns: dict[str, tuple[xr.DataArray, Any]], most: int = 40, order: Any = None
) -> Table:
    """One row for each combination of the columns' dimensions, or an even selection of them."""
    arrays = xr.broadcast(*(array for array, _ in columns.values()))
    first, size = arrays[0], arrays[0].size
    chosen = spaced(size, most) if order is None else order[:most]
    index = np.unravel_index(chosen, first.shape) if first.ndim else ()
    labels = [
        [figure(label, 5) for label in first[dim].values[at]]
        for dim, at in zip(first.dims, index, strict=True)
    ]
    shown = [
        [show(value) for value in np.atleast_1d(array.transpose(*first.dims).values[index])]
        for array, (_, show) in zip(arrays, columns.values(), strict=True)
    ]
    note = f"{len(chosen):,} of {size:,} rows; --output saves them all." * (len(chosen) < size)
    return Table(
        title,
        [*map(spoken, first.dims), *columns],
        [list(row) for row in zip(*labels, *shown, strict=True)],
        note,
    )


def units_of_change(result: xr.Dataset) -> str:
    units = result.attrs.get("units", "units")
    if units[:1].isdigit():  # so that it does not run into the number before it
        return f"x {units}"
    return "days" if units == "day of year" else units


def per_year(result: xr.Dataset) -> str:
    return f"{units_of_change(result)} a year"


def per_decade(result: xr.Dataset) -> str:
    return f"{units_of_change(result)} a decade"


def tenfold(rate: Any) -> str:
    """A rate a year, as one a decade."""
    return figure(10 * rate + 0.0, 3)


def headline_rate(result: xr.Dataset) -> tuple[str, str]:
    """The variable and its words. Results of 0.1.0 have only the rate now."""
    return ("trend", "trend") if "trend" in result else ("current_rate", "rate now")


def set_aside_values(result: xr.Dataset) -> str:
    """One series' outliers by name, or nothing."""
    if not (count := int(result.get("set_aside", 0))):
        return ""
    times, values = (result[f"set_aside_{name}"].values.ravel() for name in ("time", "value"))
    named = ", ".join(f"{figure(values[k], 5)} in {when(times[k])}" for k in range(count))
    return f"Set aside as {'a gross outlier' if count == 1 else 'gross outliers'}: {named}."


def reading(result: xr.Dataset) -> str:
    """What was read, and how it was changed."""
    parts = [
        result.attrs[key]
        for key in ("reading", "frequency", "covariate_reading", "coverage")
        if key in result.attrs
    ]
    return f"Read {result.attrs.get('source', 'the data')}: {'; '.join(parts)}." if parts else ""


def spec_text(described: Any) -> str:
    """A recorded setting in brief, such as "Normal(mean=32 values from 0.3 to 0.6, sd=0.05)"."""
    if isinstance(described, dict):
        if "digest" in described and "kind" not in described:  # a user's function or values
            return str(described.get("name", "as given"))
        items = {
            key: value
            for key, value in described.items()
            if key not in ("kind", "y", "digest") and value is not None
        }
        if "kind" not in described:  # alternatives, under the user's own labels
            return " and ".join(f"{spec_text(value)} ('{key}')" for key, value in items.items())
        listed = ", ".join(f"{key}={spec_text(value)}" for key, value in items.items())
        return f"{described['kind']}({listed})"
    if not isinstance(described, list):
        return figure(described)
    if len(described) > 4 and not isinstance(described[0], list | dict):
        return f"{len(described):,} values from {figure(described[0])} to {figure(described[-1])}"
    return f"[{', '.join(map(spec_text, described[:4]))}{', ...' * (len(described) > 4)}]"


def four_places(value: Any) -> str:
    return "-" if np.isnan(value) else f"{value:.4f}"


def two_places(value: Any) -> str:
    return "-" if np.isnan(value) else f"{value:.2f}"


def analysed(result: xr.Dataset) -> xr.DataArray:
    return ~result.status.isin(
        ["empty", "too short", "too large", "constant", "noise undefined", "covariates collinear"]
    )


def with_status(columns: dict, result: xr.Dataset) -> dict:
    return columns if (result.status == "ok").all() else columns | {"status": (result.status, str)}
