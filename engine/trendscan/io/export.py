"""Results as tables. Variables share rows only when they have the same dimensions."""

import math
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from trendscan.io.limits import check_size

XLSX_ROWS = 1_048_576
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r])")


def to_table(result: xr.Dataset) -> pd.DataFrame:
    """Return one table: a column per coordinate and variable, a block of rows per dimension set.

    Cells that do not apply to a block are empty, so unrelated dimensions are never crossed.
    """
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


def _groups(result: xr.Dataset) -> list[xr.Dataset]:
    names: dict[frozenset[Hashable], list[Hashable]] = {}
    for name, array in result.data_vars.items():
        names.setdefault(frozenset(array.dims), []).append(name)
    return [result[names[dims]] for dims in sorted(names, key=len)] or [result]


def _block(group: xr.Dataset) -> pd.DataFrame:
    if not group.sizes:
        return pd.DataFrame({name: [group[name].item()] for name in (*group.coords, *group)})
    table = group.to_dataframe().reset_index()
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
    to_table(result).to_parquet(path, index=False)


def write_xlsx(result: xr.Dataset, path: Path) -> None:
    """Write a sheet per dimension set, and a last one with the attributes."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def as_cell(sheet: Any, item: Any) -> Any:
        if isinstance(item, float) and not math.isfinite(item):
            item = None if math.isnan(item) else str(item)
        if not isinstance(item, str):
            return item
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", item))
        cell.data_type = "s"  # otherwise "=1+1" is stored as a formula
        return cell

    groups = _groups(result)
    for group in groups:
        rows = math.prod(group.sizes.values()) + 1
        check_size(rows, XLSX_ROWS, "rows in an xlsx sheet", "write .nc, .parquet or .csv")
    sheets = [(" x ".join(map(str, group.sizes)) or "summary", _block(group)) for group in groups]
    about = pd.DataFrame(list(result.attrs.items()), columns=["name", "value"], dtype=object)
    book = Workbook(write_only=True)
    for title, table in [*sheets, ("about", about)]:
        # Excel allows 31 characters, and openpyxl numbers repeated titles.
        sheet = book.create_sheet(re.sub(r"[^\w ]", "_", title)[:29])
        sheet.append([as_cell(sheet, name) for name in table.columns])
        for row in table.itertuples(index=False, name=None):
            sheet.append([as_cell(sheet, item) for item in row])
    book.save(path)
