"""Cells as times in years, or as days of the year."""

import re
from datetime import date, datetime

import numpy as np
import pandas as pd

from trendscan.io.numbers import is_gap, to_number
from trendscan.io.table import Table, plain
from trendscan.years import dates_to_years

_MONTH_NAMES = (
    "jan january januar janvier janv ene enero",
    "feb february februar fevrier fev fevr febrero",
    "mar march marz maerz mrz mars marzo",
    "apr april avril avr abr abril",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juillet juil julio",
    "aug august aout ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember des decembre dic diciembre",
)
MONTHS = {name: i + 1 for i, names in enumerate(_MONTH_NAMES) for name in names.split()}

_CLOCK = (
    r"(?:[T ]+(?P<clock>\d\d?:\d\d(?::\d\d)?)(?:\.\d+)? ?(?P<half>[AP]M)?(?:Z|UTC|[-+][\d:]+)?)?"
)
_YEAR, _DAY = r"(?P<year>\d{3,4})", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH, _NAME, _GAP = r"(?P<month>\d\d?)", r"(?P<name>[^\W\d_]{3,10})", r"[-/., ]{0,2}"
_SPELLINGS = [
    re.compile(spelling + _CLOCK, re.I)
    for spelling in (
        rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
        rf"{_YEAR}[-/M]{_MONTH}",
        r"(?P<year>[12]\d{3})(?P<month>[01]\d)(?P<day>[0-3]\d)?",
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.]{_YEAR}",
        rf"{_MONTH}[-/]{_YEAR}",
        rf"{_DAY}{_GAP}{_NAME}\.?(?:{_GAP}{_YEAR})?",
        rf"{_NAME}{_GAP}{_YEAR}",
        rf"{_NAME}{_GAP}{_DAY}(?:{_GAP}{_YEAR})?",
        rf"{_YEAR}{_GAP}{_NAME}(?:{_GAP}{_DAY})?",
    )
]
_WINTER = re.compile(r"(\d{3,4}) ?[-/\u2013] ?(\d{1,4})")
_SHORT_YEAR = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d\d")
_YEAR_NUMBER = re.compile(r"\d{3}|[12]\d{3}([.,]\d+)?")


def _fields(text: str) -> dict[str, str] | None:
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            fields = {key: part for key, part in match.groupdict().items() if part}
            if "name" in fields:
                fields["month"] = str(MONTHS.get(plain(fields["name"]), ""))
            return fields if fields.get("month") != "" else None
    return None


def is_date(text: str) -> bool:
    """Say whether a cell is spelled like a date or a winter, valid or not."""
    return bool(_WINTER.fullmatch(text) or _SHORT_YEAR.fullmatch(text) or _fields(text))


def is_time(text: str) -> bool:
    """Say whether a cell is spelled like a year, a date or a winter."""
    return bool(_YEAR_NUMBER.fullmatch(text)) or is_date(text)


def distinct_texts(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each cell's code and the distinct texts. Code -1, for empty cells, picks ""."""
    codes, distinct = pd.factorize(cells)
    return codes, [*(str(cell).strip().removesuffix(".0") for cell in distinct), ""]


def holds_dates(cells: pd.Series) -> bool:
    """Say whether a column's values are days of the calendar, YYYYMMDD included."""
    if cells.dtype.kind in "iuf" and not 1e7 < cells.max() < 3e7:
        return False
    texts = distinct_texts(cells.dropna().head(200))[1]
    texts = [text for text in texts if not is_gap(text, []) and not text.startswith("-")]
    valid = sum(is_date(text) and (not text.isdecimal() or _is_compact(text)) for text in texts)
    return valid > 0.8 * len(texts) or (valid > len(texts) / 2 and cells.dtype.kind not in "iuf")


def _is_compact(text: str) -> bool:
    return len(text) == 8 and "01" <= text[4:6] <= "12" and "01" <= text[6:] <= "31"


def read_years(table: Table, column: int, dayfirst: bool | None) -> tuple[np.ndarray, bool]:
    """Return a time column in years, and whether it names winters such as 1855-56."""
    cells = table.cells[column]
    if cells.dtype.kind in "iu" and cells.abs().max() < 10_000:
        return cells.to_numpy(np.int64), False
    codes, texts = distinct_texts(cells)
    remedy = "correct it or choose another column with time= (--time)"
    if (codes < 0).any():
        raise table.complaint(cells[codes < 0], f"where a time is needed; {remedy}")
    texts.pop()
    numbers = np.array([to_number(text, table.decimal) for text in texts], dtype=float)
    is_year = np.abs(numbers) < 10_000
    if is_year.all():
        return regular_years(numbers)[codes], False
    if is_year.mean() >= 0.5:
        raise table.complaint(cells[~is_year[codes]], f"which is not a year; {remedy}")
    starts = [_winter_start(text) for text in texts]
    if None not in starts:
        table.notes.append(f"the winter {texts[0]} counts as {starts[0]}")
        return np.array(starts, np.int64)[codes], True
    if starts.count(None) < len(starts) / 2:
        raise table.complaint(
            cells[codes == starts.index(None)], f"which is not a winter; {remedy}"
        )
    fields = _dated_fields(table, cells, codes, texts, dayfirst)
    moments = []
    for code, parts in enumerate(fields):
        if parts and "year" not in parts:
            raise table.complaint(
                cells[codes == code],
                "a date without its full year, as spreadsheets write them; export the dates as "
                "YYYY-MM-DD, or choose another column with time= (--time)",
            )
        moments.append(_moment(parts))
        if moments[-1] is None:
            raise table.complaint(cells[codes == code], f"which is not a year or a date; {remedy}")
    return dates_to_years(np.array(moments, "datetime64[s]"))[codes], False


def regular_years(years: np.ndarray) -> np.ndarray:
    """Bring decimal years to the convention of `dates_to_years`."""
    distinct = len(np.unique(years))
    whole = np.floor(years)
    if len(np.unique(whole)) == distinct:
        return whole.astype(np.int64)
    hundredths = np.round(100 * (years - whole), 6)
    if np.isin(hundredths, np.arange(1, 13)).all():  # YYYY.MM
        return (12 * whole + hundredths - 1) / 12
    months = np.floor(12 * years + 0.1)  # the margin allows for 1850.08 as February
    return months / 12 if len(np.unique(months)) == distinct else years


def _winter_start(text: str) -> int | None:
    match = _WINTER.fullmatch(text)
    return int(match[1]) if match and str(int(match[1]) + 1).endswith(match[2]) else None


def _dated_fields(
    table: Table, cells: pd.Series, codes: np.ndarray, texts: list[str], dayfirst: bool | None
) -> list[dict[str, str]]:
    """Split dates into fields, settling day against month once for the whole column."""
    fields = [_fields(text) or {} for text in texts]
    for code, text in enumerate(texts):
        if _SHORT_YEAR.fullmatch(text):
            raise table.complaint(
                cells[codes == code], "a date without its full year; export dates as YYYY-MM-DD"
            )
    unordered = {code: parts for code, parts in enumerate(fields) if "first" in parts}
    if dayfirst is None:
        if any(int(parts["first"]) > 12 or parts["mark"] == "." for parts in unordered.values()):
            dayfirst = True
        elif any(int(parts["second"]) > 12 for parts in unordered.values()):
            dayfirst = False
    for code, parts in unordered.items():
        pair = parts["first"], parts["second"]
        if dayfirst is None and int(pair[0]) != int(pair[1]):
            raise table.complaint(
                cells[codes == code],
                "where day and month could be either way round; "
                "set dayfirst= (--dayfirst or --monthfirst)",
            )
        parts["day"], parts["month"] = pair if dayfirst else pair[::-1]
    return fields


def _moment(parts: dict[str, str]) -> datetime | None:
    hour, minute, second = map(int, [*parts.get("clock", "0:0").split(":"), "0"][:3])
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    try:
        year, month, day = int(parts["year"]), int(parts["month"]), int(parts.get("day", 1))
        return datetime(year, month, day, hour, minute, second)
    except KeyError, ValueError:
        return None


def read_calendar(table: Table, years: np.ndarray, columns: list[int]) -> np.ndarray:
    """Return the dates that years make with a month column and, if given, a day column."""
    parts = []
    for column, most in zip(columns, (12, 31), strict=False):
        codes, texts = distinct_texts(table.cells[column])
        numbers = [int(text) if text.isdecimal() else MONTHS.get(plain(text), 0) for text in texts]
        parts.append(np.array([number if number <= most else 0 for number in numbers])[codes])
    month, day = (*parts, np.ones(len(years), int))[:2]
    months = _new_year(years).astype("datetime64[M]") + (month - 1).astype("timedelta64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    for column, bad in zip(
        columns, (month == 0, days.astype(months.dtype) != months), strict=False
    ):
        if bad.any():
            raise table.complaint(
                table.cells[column][bad],
                "which does not make a date; correct it or name the columns with time= (--time)",
            )
    return days


def read_dates(
    table: Table, column: int, years: np.ndarray, missing: list[str], dayfirst: bool | None
) -> tuple[np.ndarray, bool]:
    """Return a column as dates, and whether the cells state their years or borrow `years`."""
    cells = table.cells[column]
    codes, texts = distinct_texts(cells)
    fields = _dated_fields(table, cells, codes, texts, dayfirst)
    moments: list[date | None] = []
    for code, (text, parts) in enumerate(zip(texts, fields, strict=True)):
        moments.append(_moment({"year": "2000", **parts}) if "day" in parts else None)
        if moments[-1] is None and not is_gap(text, missing) and not re.fullmatch("-9+", text):
            raise table.complaint(
                cells[codes == code],
                "which is not a day of the calendar; correct it or list it in missing= (--missing)",
            )
    days = np.array(moments, "datetime64[s]").astype("datetime64[D]")[codes]
    yearless = np.array(["month" in parts and "year" not in parts for parts in fields])[codes]
    months = days.astype("datetime64[M]")
    moved = _new_year(years).astype("datetime64[M]") + (months - np.datetime64("2000-01"))
    days = np.where(yearless, moved.astype("datetime64[D]") + (days - months), days)
    return days, not yearless.any()


def _new_year(years: np.ndarray) -> np.ndarray:
    return (np.floor(years).astype(np.int64) - 1970).astype("datetime64[Y]")


def day_of_year(days: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Count days from 1 January of the given years, running past 365 or below 1 if need be."""
    return (days - _new_year(years)) / np.timedelta64(1, "D") + 1


def after_new_year(day_numbers: np.ndarray) -> np.ndarray:
    """Flag the early days of a season that straddles 1 January; none if it does not."""
    known = np.unique(day_numbers[~np.isnan(day_numbers)])
    if len(known) > 1 and known[0] >= 1 and known[-1] <= 366:
        pauses = np.diff(known)
        if pauses.max() > max(120, 365 - (known[-1] - known[0])):
            return day_numbers <= known[pauses.argmax()]
    return np.zeros(len(day_numbers), bool)


def a_year_later(days: np.ndarray) -> np.ndarray:
    """Return the same days of the same months in the following year."""
    months = days.astype("datetime64[M]")
    return (months + np.timedelta64(12, "M")).astype("datetime64[D]") + (days - months)
