"""Finds the table in a text: its separator, header and rows."""

import re
from functools import partial

import numpy as np

from trendscan.errors import InputError
from trendscan.io.dates import is_time
from trendscan.io.header import header_line, names_in, names_time, units_under, year_columns
from trendscan.io.layout import (
    MARKS,
    Layout,
    NoTableError,
    count_words,
    is_datum,
    layout_of,
    marked_label,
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
    own = _labelled(lines, numbered, marked)
    labelled = np.union1d(numbered, own) if len(own) else numbered
    layout = layout_of(_sample(lines, labelled))
    top, header, rows = _locate(lines, labelled if layout.anchor else numbered, layout)
    if year_columns(header or []):  # where each series has one line
        marked = marked[marked > top]
        widths = np.array([len(split_row(lines[i], layout.separator)) for i in marked])
        rows = np.union1d(rows, marked[widths == len(header or [])])
    skipped = lines.lengths > 0
    skipped[rows] = skipped[: top + 1 if header else rows[0]] = False
    prose = np.array(
        [i for i in np.flatnonzero(skipped).tolist() if re.search(r"\w", lines[i])], int
    )
    if header:
        _refuse_second_table(lines, prose, rows, header, layout)
    sample = [split_row(line, layout.separator) for line in _sample(lines, rows)]
    decimal = decimal or _decimal(sample, layout.separator)
    parse = partial(parse_rows, lines, rows, layout.separator, sample, decimal)
    preamble = "\n".join(lines[i] for i in range(min(rows[0], 500)) if i != top)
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


def _labelled(lines: Lines, plain_rows: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """The lines that start like comments only because their label does, such as "#3 Pond".

    Such a label has several rows, and it is no other row's label with a mark before it.
    """
    rows: dict[str, list[int]] = {}
    for i in marked.tolist():
        if label := marked_label(lines[i]):
            rows.setdefault(label, []).append(i)
    if not (rows := {label: own for label, own in rows.items() if len(own) > 1}):
        return marked[:0]
    others = {re.split(r"[\t;,|]", lines[i])[0].strip('" ') for i in plain_rows.tolist()}
    others |= {label.partition(" ")[0] for label in others}
    return np.array(
        [i for label in rows if label.strip(MARKS) not in others for i in rows[label]], int
    )


def _refuse_second_table(
    lines: Lines, prose: np.ndarray, rows: np.ndarray, header: list[str], layout: Layout
) -> None:
    """A header among the rows must repeat the first, or the line of units under it."""
    suspects = prose[(prose > rows[0]) & (prose < rows[-1])]
    if re.search(r"[^\W\d]", header[0]):  # one with a digit in a name passes for a row
        again = re.compile(rb"\n[^\w\n]{0,9}" + re.escape(header[0].encode()) + rb"\b", re.I)
        suspects = np.union1d(suspects, np.intersect1d(lines.starting_with(again), rows)[:1000])
    known, across = [plain(name) for name in header if name], year_columns(header)
    for i in suspects.tolist():
        names = names_in(lines[i], layout)
        repeated = (
            [plain(name) for name in names_in(lines[j], layout) if name] for j in (i, i - 1)
        )
        if known in repeated or (lines[i].lstrip().startswith(COMMENTS) and i not in rows):
            continue
        key = names[layout.anchor] if len(names) > layout.anchor else "?"
        names_key = key.casefold() == header[min(layout.anchor, len(header) - 1)].casefold()
        if layout.separator != " " or len(names) == layout.width:
            names_key |= names_time(key)
        is_header = names_key and any(names[1:]) and not any(map(is_datum, names))
        if year_columns(names) if across else is_header:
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
    for heading in range(top, top + 1 if across else min(first, top + 2)) or [top]:
        if heading in numbered:  # it may be repeated among the rows
            alike = rows[lines.lengths[rows] == lines.lengths[heading]]
            rows = rows[~np.isin(rows, [i for i in alike if lines[i] == lines[heading]])]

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
