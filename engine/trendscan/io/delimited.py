"""Finds the table in a text: its separator, header and rows."""

import re
from functools import partial

import numpy as np

from trendscan.errors import InputError
from trendscan.io.dates import is_time
from trendscan.io.header import header_line, names_in, names_time, units_under, year_columns
from trendscan.io.layout import (
    Layout,
    NoTableError,
    count_words,
    is_datum,
    is_marked_row,
    layout_of,
)
from trendscan.io.lines import COMMENTS, Lines
from trendscan.io.numbers import EITHER_MARK, decimal_mark
from trendscan.io.options import counted
from trendscan.io.rows import fit_header, parse_rows, split_row
from trendscan.io.table import Table, plain

_SAMPLE_ROWS = 40


def read_text(text: str, decimal: str | None) -> Table:
    """Read the table in a text, leaving out titles, comments, repeated headers and footers."""
    lines = Lines(text)
    numbered, marked = lines.with_numbers()  # blank lines and most repeated headers have none
    marked = np.array([i for i in marked.tolist() if is_marked_row(lines[i])], int)
    layout = layout_of(_sample(lines, np.union1d(numbered, marked) if len(marked) else numbered))
    if len(marked) and layout.anchor:
        numbered = np.union1d(numbered, marked[[layout.is_row(lines[i]) for i in marked]])
    top, header, rows = _locate(lines, numbered, layout)
    skipped = lines.lengths > 0
    skipped[rows] = skipped[: top + 1 if header else rows[0]] = False
    prose = np.array(
        [i for i in np.flatnonzero(skipped).tolist() if re.search(r"\w", lines[i])], int
    )
    _refuse_second_table(lines, prose, rows, header, layout)
    sample = [split_row(line, layout.separator) for line in _sample(lines, rows)]
    decimal = decimal or _decimal(sample, layout.separator)
    parse = partial(parse_rows, lines, rows, layout.separator, sample, decimal)
    preamble = "\n".join(lines[i] for i in range(min(rows[0], 500)))
    units = units_under(lines[top], lines[top + 1], layout) if header and top + 1 in prose else {}
    table = Table(parse(), header, decimal, preamble, units, parse)
    fit_header(table)
    prose = prose[1:] if units else prose
    for place, count in (
        ("under the header", np.sum(prose < rows[0])),
        ("among the rows", np.sum((prose > rows[0]) & (prose < rows[-1]))),
        ("below the table", np.sum(prose > rows[-1])),
    ):
        if count:
            table.notes.append(f"left out {counted(int(count), 'line')} of text {place}")
    return table


def _refuse_second_table(
    lines: Lines, prose: np.ndarray, rows: np.ndarray, header: list[str] | None, layout: Layout
) -> None:
    """A header among the rows must repeat the first."""
    suspects = prose[(prose > rows[0]) & (prose < rows[-1])]
    if header and names_time(header[0]):  # one with a digit in a name passes for a row
        again = re.compile(rb"\n\W{0,9}" + re.escape(header[0].encode()) + rb"\b", re.I)
        suspects = np.union1d(suspects, np.intersect1d(lines.starting_with(again), rows))
    known = [plain(name) for name in header or []]
    for i in suspects.astype(int).tolist():
        names = [name for name in names_in(lines[i], layout) if name]
        is_prose = layout.separator == " " or lines[i].lstrip().startswith(COMMENTS)
        if len(names) < 2 or (is_prose and len(names) != layout.width) or any(map(is_datum, names)):
            continue
        if any(map(names_time, names)) and [*map(plain, names)] != [*filter(None, known)] != []:
            is_units = i and [*map(plain, names_in(lines[i - 1], layout))] == known
            if not is_units:
                raise InputError(
                    f"line {i + 1} starts a second table, headed {lines[i].strip()[:60]!r}; save "
                    "each table in a file or sheet of its own"
                )


def _sample(lines: Lines, rows: np.ndarray) -> list[str]:
    # An odd step meets both kinds of row in tables where they alternate.
    return [lines[i] for i in rows[:: len(rows) // _SAMPLE_ROWS | 1]]


def _locate(
    lines: Lines, numbered: np.ndarray, layout: Layout
) -> tuple[int, list[str] | None, np.ndarray]:
    """Return the header's line (or -1) and names, and the lines that hold rows."""
    first = next((int(i) for i in numbered[:10_000] if layout.is_row(lines[i])), None)
    if first is None:
        raise NoTableError("this is not a time series: no row has both a time and a value")
    top = header_line(lines, first, layout)
    header = names_in(lines[top], layout) if top >= 0 else None
    across = year_columns(header or [])
    rows = numbered[numbered >= (top + 1 if across else max(first, top + 1))]
    if top in numbered:
        alike = rows[lines.lengths[rows] == lines.lengths[top]]
        rows = rows[~np.isin(rows, [i for i in alike if lines[i] == lines[top]])]

    def is_row(line: int, is_first: bool) -> bool:
        if across:  # a series may start late, or end early
            return any(map(is_datum, split_row(lines[line], layout.separator)[across[0] :]))
        return _is_outer_row(lines[line], layout, is_first)

    if layout.width > 1:
        while rows.size and not is_row(rows[0], is_first=not header):
            rows = rows[1:]
        while rows.size and not is_row(rows[-1], is_first=False):
            rows = rows[:-1]
    if not rows.size:
        raise NoTableError("found no rows under the header")
    return top, header, rows


def _is_outer_row(line: str, layout: Layout, is_first: bool) -> bool:
    cells = split_row(line, layout.separator)
    if is_first and layout.width > 12 and len(cells) == 2:  # NOAA PSL's first and last year
        return False
    if layout.is_row(line):
        return True
    # With a real time and the table's width, even a wordy line is a row; so is a lost time.
    key = cells[layout.anchor] if len(cells) == layout.width else "?"
    lost_time = not key and count_words(cells) <= layout.words and layout.anchor == 0
    return layout.separator != " " and (is_time(key) or lost_time)


def _decimal(sample: list[list[str]], separator: str) -> str | None:
    mark = decimal_mark([cell for row in sample for cell in row[:50]])
    if mark or separator != ";":
        return mark
    for column in zip(*sample, strict=False):
        unclear = [cell for cell in column if EITHER_MARK.fullmatch(cell)]
        if unclear and any(re.fullmatch(r"\d{3}", cell) for cell in column):
            raise InputError(
                f"{unclear[0]!r} may hold a decimal mark or a thousands mark; "
                "set decimal= (--decimal) to ',' or '.'"
            )
    return None
