"""What a text table's rows look like: their separator, their width and their column of times."""

import re
from collections import Counter
from dataclasses import dataclass

from trendscan.errors import InputError
from trendscan.io import limits
from trendscan.io.dates import is_date, is_time
from trendscan.io.lines import SMALLER
from trendscan.io.numbers import GAP, NUMBER, UNSAVED
from trendscan.io.rows import split_row

MARKS = "#%!/ "
_SEPARATORS = ("\t", ";", ",", "|", " ")


class NoTableError(InputError):
    """The text holds nothing like a table of times and values."""


@dataclass(frozen=True)
class Layout:
    """What a typical row looks like. `anchor` is a column that holds a time in every row."""

    separator: str
    anchor: int
    width: int
    words: int

    def is_row(self, line: str) -> bool:
        """Tell data from titles and footers, which may also start with a year."""
        cells = split_row(line, self.separator)
        if len(cells) <= self.anchor:
            return False
        key, others = cells[self.anchor], cells[: self.anchor] + cells[self.anchor + 1 :]
        is_remarked = self.separator == " " and len(cells) > self.width > 2
        words = count_words(others[: self.width - 1]) if is_remarked else count_words(others) - 1
        if words > self.words:
            return False
        if self.width == 1 or any(map(is_datum, others)):
            # A mistyped time still makes a row, so that it is refused and not dropped.
            return is_datum(key) or sum(map(str.isdigit, key)) > len(key) / 2
        return is_time(key) and len(cells) >= self.width and not re.fullmatch(r"\d{4}-\d{4}", key)


def is_datum(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.rstrip("*#"))) or is_date(cell) or cell == UNSAVED


def count_words(cells: list[str]) -> int:
    return sum(not is_datum(cell) and not GAP.fullmatch(cell) for cell in cells)


def _is_unsplit(cell: str) -> bool:
    """Say whether a cell is really several numbers, so that the separator is wrong."""
    parts = re.split(r"[\s;|]+", cell)
    return len(parts) > 1 and all(map(NUMBER.fullmatch, parts)) and not NUMBER.fullmatch(cell)


def layout_of(sample: list[str]) -> Layout:
    def data_rows(separator: str) -> list[list[str]]:
        rows = (split_row(line, separator) for line in sample if separator in line)
        return [
            row
            for row in rows
            if len(row) > 1 and any(map(is_datum, row)) and not any(map(_is_unsplit, row[:20]))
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
    for test, share in ((is_time, 0.5), (is_datum, 0)):
        counts = Counter(i for row in rows for i, cell in enumerate(row[:50]) if test(cell))
        if counts and max(counts.values()) > share * len(rows):
            anchor = min(i for i, count in counts.items() if count >= 0.8 * max(counts.values()))
            words = sorted(count_words(row) for row in rows if len(row) == width)
            return Layout(separator, anchor, width, words[(len(words) - 1) * 9 // 10])
    raise NoTableError("found no column of years or dates among the first 50")


def marked_label(line: str) -> str | None:
    """The first cell of a line that starts like a comment, if a time and a value follow it."""
    for separator in _SEPARATORS:
        label, *cells = split_row(line, separator) or [""]
        if label.strip(MARKS) and any(map(is_time, cells[:50])) and sum(map(is_datum, cells)) > 1:
            return label
    return None
