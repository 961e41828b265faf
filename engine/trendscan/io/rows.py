"""Parses the rows of a text table with pandas, and checks that their cells line up."""

import csv
import io
import re
from collections import Counter

import numpy as np
import pandas as pd

from trendscan.errors import InputError
from trendscan.io import limits
from trendscan.io.numbers import GAP_MARKS, NUMBER
from trendscan.io.table import Table

SMALLER = "split the file, or convert it to NetCDF"


def split_row(line: str, separator: str) -> list[str]:
    """Split one line into cells. A space as separator stands for any run of blanks."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(f"this is not a table ({error})") from error
    return [cell.strip() for cell in cells]


def parse_rows(
    rows: list[str], lines: np.ndarray, separator: str, sample: list[list[str]], decimal: str | None
) -> pd.DataFrame:
    """Return the cells of `rows`, indexed by `lines`. `sample` holds a few rows, split."""
    if separator == " ":
        rows = _filled_out(rows, lines)
        width = len(split_row(rows[0], separator))
    else:
        width = max(row.count(separator) for row in rows) + 1
    limits.check_size(width, limits.TABLE_COLUMNS, "columns", SMALLER)
    limits.check_size(len(rows) * width, limits.TABLE_CELLS, "cells", SMALLER)
    # "NA" is a gap among numbers, but may be a name among names.
    numeric = {i for row in sample for i, cell in enumerate(row) if NUMBER.fullmatch(cell)}
    # A first row of the full width stops pandas from guessing an index column.
    ruler = separator.join(["0" if i in numeric else '""' for i in range(width)])
    try:
        cells = pd.read_csv(
            io.BytesIO("\n".join([ruler, *rows]).encode(errors="replace")),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            decimal="," if decimal == "," != separator else ".",
            dtype=str if decimal == "," == separator else None,
            keep_default_na=False,
            na_values={i: GAP_MARKS if i in numeric else [""] for i in range(width)},
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            float_precision="round_trip",
        )
        return cells.iloc[1:].set_axis(lines)
    except (ValueError, OverflowError) as error:
        for line, row in zip(lines, rows, strict=True):
            if row.count('"') % 2:
                raise InputError(f"line {line} opens a quote that it never closes") from error
        raise InputError(f"cannot split the rows into columns ({str(error).strip()})") from error


def _filled_out(rows: list[str], lines: np.ndarray) -> list[str]:
    """Give all blank-separated rows one width, since a blank cell would shift its neighbours."""
    counts = [len(split_row(row, " ") if '"' in row else row.split()) for row in rows]
    tally = Counter(counts)
    if len(tally) == 1:
        return rows
    width = max(count for count, times in tally.items() if times >= max(tally.values()) / 10)
    limits.check_size(len(rows) * width, limits.TABLE_CELLS, "cells", SMALLER)
    ends = [cell.end() for cell in re.finditer(r"\S+", rows[counts.index(width)])]
    filled = list(rows)
    for i in np.flatnonzero(np.array(counts) != width):
        cells = {cell.end(): cell[0] for cell in re.finditer(r"\S+", rows[i])}
        # Year-by-month tables end with an unfinished year, or interleave rows of coverage.
        is_monthly = width > 12 and (i == len(rows) - 1 or (counts[i], width) == (13, 14))
        if cells.keys() <= set(ends) and "  " in rows[i]:
            filled[i] = " ".join(cells.get(end, '""') for end in ends)
        elif counts[i] == 1 or (is_monthly and counts[i] < width):
            filled[i] += ' ""' * (width - counts[i])
        else:
            raise InputError(
                f"line {lines[i]} has {counts[i]} cells where other rows have {width}; "
                "mark empty cells with NA, and quote names that hold spaces"
            )
    return filled


def fit_header(table: Table) -> None:
    """Give the header and the rows one width, refusing cells that no name accounts for."""
    cells = table.cells
    width = len(table.header or [0])
    while cells.shape[1] > width and cells.iloc[:, -1].isna().all():
        cells = cells.iloc[:, :-1]
    if table.header and cells.shape[1] > width:
        row_numbers = pd.Series(np.arange(1, len(cells) + 1), cells.index)
        if cells.shape[1] > width + 1 or not cells[0].eq(row_numbers).all():
            line = cells.iloc[:, width:].notna().any(axis=1).idxmax()
            raise InputError(
                f"line {line} has more cells than the header's {width}; name every column, and "
                "if commas are decimal marks, separate the columns with semicolons"
            )
        table.header = ["", *table.header]  # R leaves its row numbers unnamed
    table.cells = cells.reindex(columns=range(len(table.header))) if table.header else cells
