"""Finds a text table's header, and any units under it."""

import re
from itertools import pairwise

from trendscan.io.dates import is_time
from trendscan.io.layout import Layout, is_datum
from trendscan.io.lines import COMMENTS, Lines
from trendscan.io.rows import split_row
from trendscan.io.table import AGE, TIME, YEAR, plain

_BARE_TIME = re.compile(r"year|yy(yy)?|date|time|age")
_TIME_UNIT = re.compile(r"(yyyy\w*|k?yrs?|years|cal|ka)\b")


def year_columns(names: list[str]) -> list[int]:
    """Return the columns headed by evenly spaced years, in a table whose time runs across."""
    columns = [i for i, name in enumerate(names) if re.fullmatch(r"[12]\d{3}( \[\w+\])?", name)]
    steps = {int(names[b][:4]) - int(names[a][:4]) for a, b in pairwise(columns)}
    return columns if len(columns) >= 4 and steps in ({1}, {-1}, {2}, {5}, {10}) else []


def names_in(line: str, layout: Layout) -> list[str]:
    line = re.sub(r"^\s*([#%!]+|//)(?=\s*\w)\s*", "", line)
    names = split_row(line, layout.separator)
    if layout.separator != " ":
        return names
    spaced = (re.split(gap, line.strip()) for gap in (r"\s*,\s*", r"\s{2,}|\t"))
    return next((split for split in spaced if len(split) == layout.width), names)


def header_line(lines: Lines, first: int, layout: Layout) -> int:
    """Return the nearest line that names a time column, or else the line above the first row."""
    above = [i for i in range(first - 1, max(first - 60, -1), -1) if re.search(r"\w", lines[i])]
    # Metadata such as "Station,1234" passes for a row, but a header soon follows it.
    below = range(first, min(first + 30, len(lines)))
    for i in [first, *above]:
        names = names_in(lines[i], layout)
        if year_columns(names) and (i == first or abs(len(names) - layout.width) <= 1):
            return i
    unnamed = -1
    rows_passed = 0
    for i in [*above[:4], *below]:
        names = names_in(lines[i], layout)
        is_comment = lines[i].lstrip().startswith(COMMENTS)
        if i >= first and layout.is_row(lines[i]):
            rows_passed += len(names) >= layout.width and is_time(names[layout.anchor])
            if rows_passed > (2 if unnamed < 0 or layout.anchor else 0):
                break
            continue
        filled = [name for name in names if name]
        # R quotes its names, and gives none to its row numbers.
        exact = is_comment or (layout.separator == " " and not lines[i].startswith('"'))
        if (exact and len(names) != layout.width) or len(filled) < min(2, layout.width):
            continue
        if any(names_time(name) for name in filled):
            return i - 1 if i and _heads_units(lines[i - 1], lines[i], layout) else i
        is_terse = layout.separator != " " and len(filled) > 2 and " " not in "".join(filled)
        if i == (above or [-1])[0] and (is_terse or not is_comment):
            unnamed = i
    if unnamed < 0 and above and layout.separator != " ":
        names = names_in(lines[above[0]], layout)
        unnamed = above[0] if len(names) == layout.width and not names[0] else -1
    return unnamed


def names_time(name: str) -> bool:
    words = plain(name)
    return len(words.split()) <= 3 and bool(
        YEAR.search(words) or TIME.search(words) or AGE.search(words)
    )


def _heads_units(upper: str, lower: str, layout: Layout) -> bool:
    """Say whether the line above is the header, so that `lower` only spells out its columns."""
    names, units = names_in(upper, layout), names_in(lower, layout)
    alike = upper.lstrip().startswith(COMMENTS) == lower.lstrip().startswith(COMMENTS)
    if not alike or len(names) != len(units) or not all(names) or any(map(is_datum, names)):
        return False
    pairs = zip(map(plain, names), map(plain, units), strict=True)
    return any(_BARE_TIME.fullmatch(name) and _TIME_UNIT.match(unit) for name, unit in pairs)


def units_under(header: str, line: str, layout: Layout) -> dict[int, str]:
    """Each column's units, from the line between the header and the rows."""
    units = dict(enumerate(names_in(line, layout)))
    if layout.separator == " " and len(units) < layout.width:  # blanks leave only their positions
        ends = [name.end() for name in re.finditer(r"\S+", header)]
        aligned = [unit for unit in re.finditer(r"\S+", line) if unit.end() in ends]
        whole = len(aligned) == len(line.split())
        units = {ends.index(unit.end()): unit[0] for unit in aligned if whole}
    elif len(units) != len(names_in(header, layout)):
        return {}
    formats = all(re.fullmatch(r"\d+[sdn]", unit) for unit in units.values())  # as in RDB files
    return {i: unit.strip("()[]") for i, unit in units.items() if unit.strip("-=") and not formats}
