"""Year-by-month tables: twelve columns of months, and often an annual one."""

import re

import numpy as np

from trendscan.io.dates import MONTHS
from trendscan.io.numbers import mask_sentinels, read_numbers
from trendscan.io.table import DAY, Table, plain

_ANNUAL = re.compile(r"^(j d|ann|annual( \w+)?|year(ly)?|jahr|mean|avg|average|total|sum|annee)$")


def month_columns(table: Table, time: int) -> list[int]:
    """Return the columns of January to December, or none if this is another kind of table."""
    if table.header is None:
        cells = table.cells
        if time or cells.shape[1] not in (13, 14) or cells[0].dtype.kind != "i":
            return []
        # In a monthly series of as many columns, years repeat more than coverage rows explain.
        return list(range(1, 13)) if cells[0].value_counts().max() <= 2 else []
    months: dict[int, int] = {}
    for column, name in enumerate(map(plain, table.header)):
        number = re.fullmatch(r"m?(\d\d?)", name)
        months.setdefault(int(number[1]) if number else MONTHS.get(name, 0), column)
    return [months[i] for i in range(1, 13)] if months.keys() - {0} == set(range(1, 13)) else []


def day_column(table: Table, time: int, months: list[int]) -> int | None:
    """Return the column of days, in a table that has a row for each day and a column a month."""
    unnamed = [1] if table.header is None and not time and table.cells.shape[1] == 14 else []
    for column in table.named(DAY) if months else unnamed:
        days = table.cells[column]
        if days.dtype.kind == "i" and days.min() == 1 and days.max() == 31:
            return None if table.cells[time].is_unique else column
    return None


def annual_column(table: Table, time: int, years: np.ndarray) -> int | None:
    """Return the column that sums up each year, if there is one."""
    if table.header is None:
        return 13 if table.cells.shape[1] == 14 else None
    named = (i for i in table.named(_ANNUAL) if i != time)
    return next((i for i in named if not table.cells[i].eq(years).all()), None)


def read_months(
    table: Table, months: list[int], years: np.ndarray, missing: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the years and their twelve values, dropping CRU's coverage rows from the table."""
    values = np.column_stack([read_numbers(table, column, missing) for column in months])
    coverage = values[1::2]
    if (
        table.header is None
        and np.array_equal(years[::2], years[1::2])
        and np.isin(coverage, np.arange(101)).all()
    ):
        # Months still to come read 0.000, and only their coverage of 0 tells.
        values, years = np.where(coverage == 0, np.nan, values[::2]), years[::2]
        table.cells = table.cells.iloc[::2]
        table.notes.append("left out the rows of coverage, and any month with none")
    return years, mask_sentinels(values, missing, table.notes, table.preamble)


def sums_up(months: np.ndarray, annual: np.ndarray) -> bool:
    """Say whether an unnamed column is the mean or the total of the months beside it."""
    complete = ~np.isnan(months.sum(axis=1) + annual)
    if not complete.any():
        return False
    means, annual = months[complete].mean(axis=1), annual[complete]
    # Allows for rounding, and for months weighted by their length.
    slack = 0.05 * months[complete].std() + 0.01 * np.abs(means).mean() + 1e-9
    return any(np.median(np.abs(annual / count - means)) <= slack for count in (1, 12))


def unfinished(years: np.ndarray, months: np.ndarray, annual: np.ndarray) -> np.ndarray:
    """Flag annual values that are stated for a last year which lacks months."""
    known = ~np.isnan(months)
    last = years[known.any(axis=1)].max(initial=years.min())
    return (years == last) & known.any(axis=1) & ~known.all(axis=1) & ~np.isnan(annual)
