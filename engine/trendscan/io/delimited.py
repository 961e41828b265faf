"""Finds the table in a text: its separator, header and rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trendscan.errors import InputError
from trendscan.io import limits
from trendscan.io.dates import is_date, is_time
from trendscan.io.lines import COMMENTS, SMALLER, Lines
from trendscan.io.numbers import EITHER_MARK, GAP, NUMBER, decimal_mark
from trendscan.io.options import counted
from trendscan.io.rows import fit_header, parse_rows, split_row
from trendscan.io.table import TIME, YEAR, Table, plain

_SEPARATORS = ("\t", ";", ",", "|", " ")
_SAMPLE_ROWS = 40


class NoTableError(InputError):
    """The text holds nothing like a table of times and values."""


@dataclass(frozen=True)
class _Layout:
    """What a typical row looks like. `anchor` is a column that holds a time in every row."""

    separator: str
    anchor: int
    width: int
    words: int

    def is_row(self, line: str) -> bool:
        """Tell data from titles and footers, which may also start with a year."""
        cells = split_row(line, self.separator)
        if len(cells) <= self.anchor or line.lstrip().startswith(COMMENTS):
            return False
        key, others = cells[self.anchor], cells[: self.anchor] + cells[self.anchor + 1 :]
        if _words(others) > self.words + 1:
            return False
        if self.width == 1 or any(map(_is_datum, others)):
            # A mistyped time still makes a row, so that it is refused and not dropped.
            return _is_datum(key) or sum(map(str.isdigit, key)) > len(key) / 2
        return is_time(key) and len(cells) >= self.width and not re.fullmatch(r"\d{4}-\d{4}", key)


def read_text(text: str, decimal: str | None) -> Table:
    """Read the table in a text, leaving out titles, comments, repeated headers and footers."""
    lines = Lines(text)
    numbered = lines.with_numbers()  # blank lines and most repeated headers have none
    layout = _layout(_sample(lines, numbered))
    header_line, header, rows = _locate(lines, numbered, layout)
    sample = [split_row(line, layout.separator) for line in _sample(lines, rows)]
    decimal = decimal or _decimal(sample, layout.separator)
    cells = parse_rows(lines, rows, layout.separator, sample, decimal)
    table = Table(cells, header, decimal, "\n".join(lines[i] for i in range(min(rows[0], 500))))
    fit_header(table)
    skipped = lines.lengths > 0
    skipped[rows] = skipped[: header_line + 1 if header else rows[0]] = False
    prose = np.array([i for i in np.flatnonzero(skipped).tolist() if re.search(r"\w", lines[i])])
    for place, count in (
        ("under the header", np.sum(prose < rows[0])),
        ("among the rows", np.sum((prose > rows[0]) & (prose < rows[-1]))),
        ("below the table", np.sum(prose > rows[-1])),
    ):
        if count:
            table.notes.append(f"left out {counted(int(count), 'line')} of text {place}")
    return table


def _sample(lines: Lines, rows: np.ndarray) -> list[str]:
    # An odd step meets both kinds of row in tables where they alternate.
    return [lines[i] for i in rows[:: len(rows) // _SAMPLE_ROWS | 1]]


def _is_datum(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or is_date(cell)


def _words(cells: list[str]) -> int:
    return sum(not _is_datum(cell) and not GAP.fullmatch(cell) for cell in cells)


def _is_unsplit(cell: str) -> bool:
    """Say whether a cell is really several numbers, so that the separator is wrong."""
    parts = re.split(r"[\s;|]+", cell)
    return len(parts) > 1 and all(map(NUMBER.fullmatch, parts)) and not NUMBER.fullmatch(cell)


def _layout(sample: list[str]) -> _Layout:
    def data_rows(separator: str) -> list[list[str]]:
        rows = (split_row(line, separator) for line in sample if separator in line)
        return [
            row
            for row in rows
            if len(row) > 1 and any(map(_is_datum, row)) and not any(map(_is_unsplit, row[:20]))
        ]

    candidates = {separator: data_rows(separator) for separator in _SEPARATORS}
    most = max(map(len, candidates.values()))
    # Prose splits on spaces and commas, so a close second that is less common in prose wins.
    separator = next(mark for mark, rows in candidates.items() if len(rows) >= 0.6 * most)
    rows = candidates[separator]
    dates_only = [[line.strip(' "')] for line in sample if is_date(line.strip(' "'))]
    if len(dates_only) > len(sample) / 2:
        separator, rows = "\t", dates_only
    if not rows:
        raise NoTableError("found no table with a column of times and a column of values")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    limits.check_size(width, limits.TABLE_COLUMNS, "columns", SMALLER)
    for test, share in ((is_time, 0.5), (_is_datum, 0)):
        counts = Counter(i for row in rows for i, cell in enumerate(row[:50]) if test(cell))
        if counts and max(counts.values()) > share * len(rows):
            anchor = min(i for i, count in counts.items() if count >= 0.8 * max(counts.values()))
            words = sorted(_words(row) for row in rows if len(row) == width)
            return _Layout(separator, anchor, width, words[(len(words) - 1) * 9 // 10])
    raise NoTableError("found no column of years or dates among the first 50")


def year_columns(names: list[str]) -> list[int]:
    """Return the columns headed by successive years, in a table whose time runs across."""
    columns = [i for i, name in enumerate(names) if re.fullmatch(r"[12]\d{3}", name)]
    steps = {int(names[b]) - int(names[a]) for a, b in pairwise(columns)}
    return columns if len(columns) >= 4 and steps in ({1}, {-1}) else []


def _names(line: str, layout: _Layout) -> list[str]:
    line = re.sub(r"^\s*([#%!]+|//)(?=\s*\w)\s*", "", line)
    names = split_row(line, layout.separator)
    if layout.separator != " ":
        return names
    spaced = (re.split(gap, line.strip()) for gap in (r"\s*,\s*", r"\s{2,}|\t"))
    return next((split for split in spaced if len(split) == layout.width), names)


def _locate(
    lines: Lines, numbered: np.ndarray, layout: _Layout
) -> tuple[int, list[str] | None, np.ndarray]:
    """Return the header's line (or -1) and names, and the lines that hold rows."""
    first = next((int(i) for i in numbered[:10_000] if layout.is_row(lines[i])), None)
    if first is None:
        raise NoTableError("this is not a time series: no row has both a time and a value")
    header_line = _header_line(lines, first, layout)
    header = _names(lines[header_line], layout) if header_line >= 0 else None
    rows = numbered[numbered >= max(first, header_line + 1)]
    if header_line in numbered:
        alike = rows[lines.lengths[rows] == lines.lengths[header_line]]
        rows = rows[~np.isin(rows, [i for i in alike if lines[i] == lines[header_line]])]
    if layout.width > 1:
        while rows.size and not _is_outer_row(lines[rows[0]], layout, is_first=not header):
            rows = rows[1:]
        while rows.size and not _is_outer_row(lines[rows[-1]], layout, is_first=False):
            rows = rows[:-1]
    if not rows.size:
        raise NoTableError("found no rows under the header")
    return header_line, header, rows


def _is_outer_row(line: str, layout: _Layout, is_first: bool) -> bool:
    cells = split_row(line, layout.separator)
    if is_first and layout.width > 12 and len(cells) == 2:  # NOAA PSL's first and last year
        return False
    if layout.is_row(line):
        return True
    # With a real time and the table's width, even a wordy line is a row; so is a lost time.
    key = cells[layout.anchor] if len(cells) == layout.width else "?"
    lost_time = not key and _words(cells) <= layout.words and layout.anchor == 0
    return layout.separator != " " and (is_time(key) or lost_time)


def _header_line(lines: Lines, first: int, layout: _Layout) -> int:
    """Return the nearest line that names a time column, or else the line above the first row."""
    above = [i for i in range(first - 1, max(first - 60, -1), -1) if re.search(r"\w", lines[i])]
    # Metadata such as "Station,1234" passes for a row, but a header soon follows it.
    below = range(first, min(first + 30, len(lines)))
    if year_columns(_names(lines[first], layout)):
        return first
    unnamed = -1
    rows_passed = 0
    for i in [*above[:4], *below]:
        names = _names(lines[i], layout)
        if i >= first and layout.is_row(lines[i]):
            rows_passed += len(names) >= layout.width and is_time(names[layout.anchor])
            if rows_passed > (2 if unnamed < 0 or layout.anchor else 0):
                break
            continue
        is_comment = lines[i].lstrip().startswith(COMMENTS)
        filled = [name for name in names if name]
        # R quotes its names, and gives none to its row numbers.
        exact = is_comment or (layout.separator == " " and not lines[i].startswith('"'))
        if (exact and len(names) != layout.width) or len(filled) < min(2, layout.width):
            continue
        if any(_names_time(name) for name in filled):
            return i
        if i == (above or [-1])[0] and not is_comment:
            unnamed = i
    if unnamed < 0 and above and layout.separator != " ":
        names = _names(lines[above[0]], layout)
        unnamed = above[0] if len(names) == layout.width and not names[0] else -1
    return unnamed


def _names_time(name: str) -> bool:
    words = plain(name)
    return len(words.split()) <= 3 and bool(YEAR.search(words) or TIME.search(words))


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
