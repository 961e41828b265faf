"""Parses the rows of a text table with pandas, and checks that their cells line up."""

import csv
import io
import re

import numpy as np
import pandas as pd

from trendscan.errors import InputError
from trendscan.io import limits
from trendscan.io.lines import SMALLER, Lines
from trendscan.io.numbers import GAP_MARKS, NUMBER
from trendscan.io.table import Table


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
    lines: Lines,
    rows: np.ndarray,
    separator: str,
    sample: list[list[str]],
    decimal: str | None,
    as_text: list[int] | None = None,
) -> pd.DataFrame:
    """Return the cells of some lines, indexed by line from 1. `sample` holds a few, split.

    With `as_text`, only those columns are read, and none as numbers.
    """
    if separator == " ":
        content, width = _filled_out(lines, rows)
    else:
        content, width = lines.join(rows), int(lines.count(separator)[rows].max()) + 1
    limits.check_size(width, limits.TABLE_COLUMNS, "columns", SMALLER)
    limits.check_size(len(rows) * width, limits.TABLE_CELLS, "cells", SMALLER)
    # "NA" is a gap among numbers, but may be a name among names.
    numeric = {i for row in sample for i, cell in enumerate(row) if NUMBER.fullmatch(cell)}
    # A first row of the full width stops pandas from guessing an index column.
    ruler = separator.join(["0" if i in numeric else '""' for i in range(width)])
    try:
        cells = pd.read_csv(
            io.BytesIO(f"{ruler}\n".encode() + content),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            decimal="," if decimal == "," != separator else ".",
            dtype=object if as_text or decimal == "," == separator else None,
            usecols=as_text,
            keep_default_na=False,
            na_values={i: GAP_MARKS if i in numeric else [""] for i in range(width)},
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
        return cells.iloc[1:].set_axis(rows + 1)
    except (ValueError, OverflowError) as error:
        for row in rows[lines.count('"')[rows] % 2 == 1]:
            raise InputError(f"line {row + 1} opens a quote that it never closes") from error
        raise InputError(f"cannot split the rows into columns ({str(error).strip()})") from error


def _filled_out(lines: Lines, numbers: np.ndarray) -> tuple[bytes, int]:
    """Give all blank-separated rows one width, since a blank cell would shift its neighbours."""
    if lines.has_quotes:
        counts = np.array([len(split_row(lines[i], " ")) for i in numbers])
    else:
        counts = lines.count_words()[numbers]
    tally = np.bincount(counts)
    width = int(np.flatnonzero(tally >= tally.max() / 10)[-1])
    if tally[width] == len(numbers):
        return lines.join(numbers), width
    rows = [lines[i] for i in numbers]
    limits.check_size(len(rows) * width, limits.TABLE_CELLS, "cells", SMALLER)
    ends = [cell.end() for cell in re.finditer(r"\S+", rows[np.argmax(counts == width)])]
    filled = list(rows)
    for i in np.flatnonzero(counts != width):
        cells = {cell.end(): cell[0] for cell in re.finditer(r"\S+", rows[i])}
        # Year-by-month tables end with an unfinished year, or interleave rows of coverage.
        is_monthly = width > 12 and (i == len(rows) - 1 or (counts[i], width) == (13, 14))
        if cells.keys() <= set(ends) and "  " in rows[i]:
            filled[i] = " ".join(cells.get(end, '""') for end in ends)
        elif counts[i] == 1 or (is_monthly and counts[i] < width):
            filled[i] += ' ""' * (width - counts[i])
        elif _ends_in_remark(list(cells.values()), width):
            filled[i] = " ".join(list(cells.values())[:width])
        else:
            raise InputError(
                f"line {numbers[i] + 1} has {counts[i]} cells where other rows have {width}; "
                "mark empty cells with NA, and quote names that hold spaces"
            )
    return "\n".join(filled).encode(), width


def _ends_in_remark(cells: list[str], width: int) -> bool:
    """Say whether a full row of numbers is followed by words such as "Provisional"."""
    has_words = [bool(re.search(r"[^\W\d_]{2}", cell)) for cell in cells]
    return len(cells) > width and not any(has_words[:width]) and all(has_words[width:])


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
