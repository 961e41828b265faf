"""Results as tables. Variables share rows only when they have the same dimensions."""

import math
import re
from collections.abc import Hashable
from datetime import date
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from trendscan.io.limits import check_size

XLSX_ROWS, XLSX_LETTERS = 1_048_576, 32_767
SHEET_COLUMNS = 16_000  # that a spreadsheet can open
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def to_table(result: xr.Dataset) -> pd.DataFrame:
    """Return one table: a column per coordinate and variable, a block of rows per dimension set.

    Cells that do not apply to a block are empty, so unrelated dimensions are never crossed. A batch
    has a row for each series instead, with columns such as `probability_linear`, if they fit.
    """
    if (wide := _row_per_series(result)) is not None:
        return _block(wide)
    blocks = [_block(group) for group in _groups(result)]
    if len(blocks) == 1:
        return blocks[0]
    # Nullable types keep counts whole and flags boolean beside the empty cells.
    nullable = [
        block.astype(block.select_dtypes(["integer", "bool"]).convert_dtypes().dtypes.to_dict())
        for block in blocks
    ]
    table = pd.concat(nullable, ignore_index=True)
    return table[sorted(table.columns, key=lambda name: name in result.data_vars)]


def _row_per_series(result: xr.Dataset) -> xr.Dataset | None:
    series = result["status"].dims if "status" in result else ()
    others = {
        name: [d for d in one.dims if d not in series] for name, one in result.data_vars.items()
    }
    width = sum(math.prod(result.sizes[dim] for dim in dims) for dims in others.values())
    if not series or width > SHEET_COLUMNS:
        return None
    columns = {}
    for name, dims in others.items():
        for places in np.ndindex(*(result.sizes[dim] for dim in dims)):
            index = dict(zip(dims, places, strict=True))
            suffix = "".join(f"_{_label(result, dim, place)}" for dim, place in index.items())
            columns[f"{name}{suffix}"] = result[name].variable.isel(index)
    if len(columns) < width:  # two labels read alike
        return None
    return xr.Dataset(columns, result["status"].coords)


def _label(result: xr.Dataset, dim: Hashable, place: int) -> str:
    label = result[dim].values[place] if dim in result.coords else place + 1
    return f"{label:.7g}" if isinstance(label, float) else str(label)


def _groups(result: xr.Dataset) -> list[xr.Dataset]:
    names: dict[frozenset[Hashable], list[Hashable]] = {}
    for name, array in result.data_vars.items():
        names.setdefault(frozenset(array.dims), []).append(name)
    return [result[names[dims]] for dims in sorted(names, key=len)] or [result]


def _block(group: xr.Dataset) -> pd.DataFrame:
    if not group.sizes:
        return pd.DataFrame({name: [group[name].item()] for name in (*group.coords, *group)})
    stacked = [dim for dim in group.dims if isinstance(group.indexes.get(dim), pd.MultiIndex)]
    table = group.reset_index(stacked).to_dataframe().reset_index().drop(columns=stacked)
    return table[sorted(table.columns, key=lambda name: name in group.data_vars)]


def write_csv(result: xr.Dataset, path: Path) -> None:
    """Write CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    table = to_table(result).rename(columns=_as_text)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_text)
    table.to_csv(path, index=False)


def _as_text(cell: Any) -> Any:
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell


def write_parquet(result: xr.Dataset, path: Path) -> None:
    """Write the table of `to_table` as Parquet."""
    table = to_table(result)
    for name in [
        name for name, kind in table.dtypes.items() if str(kind) in ("object", "category")
    ]:  # a Parquet column has one type
        table[name] = table[name].astype(object).map(str, na_action="ignore")
    table.to_parquet(path, index=False)


def _in_cells(item: Any) -> list[Any]:
    if not isinstance(item, str) or not item:
        return [item]
    return [item[start : start + XLSX_LETTERS] for start in range(0, len(item), XLSX_LETTERS)]


def write_xlsx(result: xr.Dataset, path: Path) -> None:
    """Write a sheet per dimension set, and a last one with the attributes."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def as_cell(sheet: Any, item: Any) -> Any:
        if isinstance(item, float) and not math.isfinite(item):
            item = None if math.isnan(item) else str(item)
        if pd.isna(item) is True:
            return None
        if isinstance(item, Real | bool) or (
            isinstance(item, date) and not getattr(item, "tzinfo", None)
        ):
            return item
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", str(item)))
        cell.data_type = "s"  # otherwise "=1+1" is stored as a formula
        return cell

    groups = _groups(result)
    for group in groups:
        rows = math.prod(group.sizes.values()) + 1
        check_size(rows, XLSX_ROWS, "rows in an xlsx sheet", "write .nc, .parquet or .csv")
    sheets = [(" x ".join(map(str, group.sizes)) or "summary", _block(group)) for group in groups]
    attrs = [(name, part) for name, item in result.attrs.items() for part in _in_cells(item)]
    about = pd.DataFrame(attrs, columns=["name", "value"], dtype=object)
    book = Workbook(write_only=True)
    for title, table in [*sheets, ("about", about)]:
        # Excel allows 31 characters, and openpyxl numbers repeated titles.
        sheet = book.create_sheet(re.sub(r"[^\w ]", "_", title)[:29])
        sheet.append([as_cell(sheet, name) for name in table.columns])
        for row in table.itertuples(index=False, name=None):
            sheet.append([as_cell(sheet, item) for item in row])
    book.save(path)
