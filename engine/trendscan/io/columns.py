"""Chooses the time, value and station columns that the caller left open."""

import re
from difflib import get_close_matches

import numpy as np
import pandas as pd

from trendscan.errors import InputError
from trendscan.io import table as names
from trendscan.io.dates import distinct_texts, holds_dates, is_time
from trendscan.io.header import year_columns
from trendscan.io.numbers import is_gap, to_number
from trendscan.io.options import Options, as_list, counted, listing
from trendscan.io.table import Table, plain

_LIKE_NUMBER = re.compile(r"[-+\u2212\u2013<>~(]?[.,]?\d|[-+]?inf(inity)?$|=", re.I)
_MEMBER = re.compile(r"^(reali[sz]ation|member|ensemble( member)?|ens|run|sim|simulation) ?\d+$")
_QUANTITY = re.compile(r"\d ?(yr|years?)\b|\b(mean|average|avg|total|per)\b")  # "5-yr mean"
LAST_YEAR = 2500  # of a column whose name does not say that it holds years
_MAX_SUGGESTED = 20_000  # values searched for a near miss


def lengthen(table: Table) -> None:
    """Turn a table with a column per year into one with a row per year."""
    across = year_columns(table.header or [])
    if not across:
        return
    keys = [i for i in table.cells if i not in across and table.cells[i].notna().any()]
    table.keep_as_labels(keys)
    table.as_text, table.units = None, {}
    long = table.cells.melt(keys, across, "year", ignore_index=False)
    long["year"] = long["year"].map({i: int(table.name(i)[:4]) for i in across})
    table.header = [*(table.header[i] or "series" for i in keys if table.header), "year", "value"]
    table.cells = long.set_axis(range(long.shape[1]), axis=1)


def select_rows(table: Table, options: Options) -> list[int]:
    """Keep the rows that `where` asks for, and return the columns it names."""
    columns, before = [], len(table.cells)
    for key, wanted in options.where.items():
        columns.append(table.find(key, "where"))
        codes, texts = distinct_texts(table.cells[columns[-1]])
        keep = np.zeros(len(texts), bool)
        spellings = np.array([_comparable(text) for text in texts])
        for item in as_list(wanted) or [None]:
            text = str(item).strip()
            is_number = to_number(text, ".") is not None  # "1.10" as written, but else 60 is 60.0
            exact = is_number and text in texts
            matches = np.array(texts) == text if exact else spellings == _comparable(text)
            if not matches[codes].any():
                near = get_close_matches(text, texts[:-1][:_MAX_SUGGESTED], 1)
                hint = f"did you mean {near[0]!r}? Its" if near else "its"
                raise InputError(
                    f"where= (--where) finds no row with {table.name(columns[-1])} = {item!r}; "
                    f"{hint} values are {listing(texts[:-1], 12)}"
                )
            keep |= matches
        table.cells = table.cells[keep[codes]]
        table.notes.append(f"only {table.name(columns[-1])} = {listing(as_list(wanted), 6)}")
    if len(table.cells) < before:
        table.notes.append(f"left out {counted(before - len(table.cells), 'other row')}")
    return columns


def _comparable(text: str) -> str:
    number = to_number(text, ".")
    return names.folded(text) if number is None else repr(number)


def _texts(cells: pd.Series) -> list[str]:
    known = cells.dropna()
    texts = distinct_texts(known.iloc[:: len(known) // 50 + 1])[1]
    return [text for text in texts if not is_gap(text, [])]


def _holds_times(cells: pd.Series, share: float = 0.5) -> bool:
    texts = _texts(cells)
    return sum(map(is_time, texts)) > share * len(texts)


def _holds_values(cells: pd.Series) -> bool:
    if cells.dtype.kind in "iuf":
        return bool(cells.notna().any())
    texts = _texts(cells)
    numbers = sum(bool(_LIKE_NUMBER.match(text)) for text in texts)
    return numbers >= max(1, len(texts) / 2) or holds_dates(cells)


def time_column(table: Table) -> int:
    """Prefer a column that is named like a time and holds one, then ages, then any with years."""
    cells = table.cells
    others = [i for kind in (names.DAY_OF_YEAR, names.MONTH) for i in table.named(kind)]
    named = [i for i in table.named(names.YEAR) + table.named(names.TIME) if i not in others]
    for column in named:
        if _holds_times(cells[column], 0):
            return column
    keys = [i for kind in (names.STATION, names.ANCILLARY) for i in table.named(kind)]
    named += table.named(names.AGE)
    only_time = [i for i in named if not _QUANTITY.search(plain(table.name(i))) and i not in keys]
    for column in only_time:
        if _holds_values(cells[column]):
            return column
    unnamed = [i for i in cells if not (table.header and table.header[i])]
    keys += table.named(names.NOT_TIME) + table.named(names.POSITION)
    for column in cells:
        # Flows and counts also run to hundreds, so a record that ends early needs a named column.
        recent = cells[column].dtype.kind not in "iuf" or cells[column].max() >= 1500
        late = cells[column].dtype.kind in "iuf" and LAST_YEAR < cells[column].max() < 10_000
        is_free = column in unnamed or column not in keys
        if is_free and recent and not late and _holds_times(cells[column]):
            return column
    raise InputError(
        "this is not a time series: no column holds years or dates. If one does, "
        f"choose it with time= (--time) from {table.choices()}"
    )


def calendar_columns(table: Table, year: int) -> list[int]:
    """Return the month column that goes with a year column, and the day column if any."""
    if table.header:
        month = [i for i in table.named(names.MONTH) if i != year]
        return month[:1] + table.named(names.DAY)[:1] if month else []
    found = []
    for column, top in ((year + 1, [12]), (year + 2, range(28, 32))):
        cells = table.cells.get(column)
        if cells is None or cells.dtype.kind != "i" or cells.min() < 1 or cells.max() not in top:
            break
        found.append(column)
    return found if table.cells[year].duplicated().any() else []


def station_columns(table: Table, taken: list[int]) -> list[int]:
    """Return the column that tells stations apart, if the table holds more than one."""
    varied = (i for i in table.named(names.STATION) if i not in taken)
    return [i for i in varied if table.cells[i].nunique() > 1][:1]


def check_one_phase(table: Table, keys: list[int]) -> None:
    """Refuse to run different phases or species together in one series."""
    for column in table.named(names.PHASE):
        cells = table.cells[column]
        if column in keys or cells.nunique() < 2:
            continue
        if (
            not keys
            or cells.groupby([table.cells[key].to_numpy() for key in keys]).nunique().max() > 1
        ):
            raise InputError(
                f"{table.name(column)} mixes {listing(cells.dropna().unique(), 12)} in one series; "
                "keep one with where= (--where), or split with by= (--by) "
                + listing(table.name(i) for i in [*keys, column])
            )


def value_columns(table: Table, taken: list[int], years: np.ndarray, every: bool) -> list[int]:
    """Return the obvious value column or ensemble, or with `every` all columns of values."""
    kinds = (names.STATION, names.PHASE, names.POSITION, names.ANCILLARY)
    aside = {i for kind in kinds for i in table.named(kind)}
    free = [i for i in table.cells if i not in taken and not _repeats_time(table.cells[i], years)]
    usable = [i for i in free if _holds_values(table.cells[i])]
    found = [i for i in usable if i not in aside]
    if every and found:
        return found
    members = [i for i in table.named(_MEMBER) if i in found]
    if len(members) > 1:
        return members
    day_counts = [i for i in table.named(names.DAY_OF_YEAR) + table.named(names.DAY) if i in found]
    if day_counts:  # dates beside a day of the year say the same thing again
        dated = table.named(names.TIME)
        found = [i for i in found if i in day_counts or i not in dated]
    main = [i for i in table.named(names.MAIN_VALUE) if i in found]
    if len(found) == 1:
        return found
    if found and (not table.header or len({plain(table.name(i)) for i in main}) == 1):
        chosen = (main or found)[0]
        table.notes.append(f"left out {counted(len(found) - 1, 'other column')} of values")
        return [chosen]
    if found:
        raise InputError(
            "several columns hold values; choose with value= (--value), or 'all' for a batch: "
            + table.choices(found)
        )
    # A lone column, even of text, is read so that any error can point to its first bad cell.
    rest = [i for i in free if table.cells[i].notna().any()]
    rest = [
        i for i in rest if i not in aside or (i in usable and table.name(i).startswith("column "))
    ]
    return rest if len(rest) == 1 else []


def _repeats_time(cells: pd.Series, years: np.ndarray) -> bool:
    return cells.dtype.kind in "if" and bool((np.floor(cells.to_numpy()) == np.floor(years)).all())
