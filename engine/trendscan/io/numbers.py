"""Cells as numbers: decimal marks, thousands and marks for missing values."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from trendscan.io.options import counted
from trendscan.io.table import Table

GAP_MARKS = ["", "NA", "NaN", "nan", "N/A", "#N/A", "-", "***", "****"]
GAP = re.compile(r"[-*.?:\u2013\u2014]*|#?n[/.]?[ad]\.?|-?nan|null|none|missing", re.I)
NUMBER = re.compile(
    r"[-+\u2212\u2013]?(\d{1,3}([ ,.'\u2019\xa0\u202f]\d{3})+([.,]\d+)?|\d+([.,]\d*)?|[.,]\d+)"
    r"([eE][-+]?\d+)?"
)
# 1,234 and 1.234 may each be about one or about a thousand.
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}
_TYPOGRAPHY = str.maketrans("\u2212\u2013", "--", " '\u2019\xa0\u202f")
_NINES = [float(f"{'9' * whole}.{'9' * part}") for whole in range(2, 10) for part in range(5)]
_LARGE = [*_NINES, 32767, 32768, 65535, 1e20, 1e30]
_SENTINELS = [*_LARGE, *(-large for large in _LARGE), -9.99, -9.999]
_AMONG_POSITIVES = [-9, -9.9]  # which are common as real temperatures
_FLAGGED = re.compile(r"(?<=\d)\s?[*#\u2020]+$")  # as publishers mark estimates
UNSAVED = "=unsaved"  # stands for a workbook's formula whose value was never stored
_DECLARED = re.compile(
    r"missing(?:[ _]?(?:values?|data))?(?: code)?\s*[:=]\s*(-?\d+(?:\.\d+)?)", re.I
)


def decimal_mark(cells: list[str]) -> str | None:
    """Return the decimal mark that some cells show beyond doubt, if they show only one."""
    marks = set()
    for cell in cells:
        found = re.findall("[.,]", cell)
        if found and NUMBER.fullmatch(cell) and not EITHER_MARK.fullmatch(cell):
            repeated = found.count(found[-1]) > 1
            marks.add({".": ",", ",": "."}[found[-1]] if repeated else found[-1])
    return marks.pop() if len(marks) == 1 else None


def to_number(text: str, decimal: str | None) -> float | None:
    """Read one cell, or return None if it is not clearly a number."""
    if re.fullmatch(r"[-+]?inf(inity)?", text, re.I):
        return float(text)
    if not NUMBER.fullmatch(text):
        return None
    text = text.translate(_TYPOGRAPHY)
    if decimal and _GROUPED[decimal].fullmatch(text):
        text = text.replace("," if decimal == "." else ".", "")
    elif "," in text and EITHER_MARK.fullmatch(text):
        return float(text.replace(",", ".")) if decimal else None
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def is_gap(text: str, missing: list[str]) -> bool:
    """Say whether a cell is a usual mark for a missing value, or one of the caller's."""
    return text in missing or GAP.fullmatch(text) is not None


def read_numbers(table: Table, column: int, missing: list[str]) -> np.ndarray:
    """Return a column as finite floats, with NaN for marks in text."""
    cells = table.cells[column]
    if cells.dtype.kind in "iufb":
        values = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        codes, distinct = pd.factorize(cells)
        texts = [str(cell).strip() for cell in distinct]
        flagged = np.array([bool(_FLAGGED.search(text)) and text not in missing for text in texts])
        if flagged.any():
            count = counted(int(flagged[codes[codes >= 0]].sum()), "flagged value")
            table.notes.append(
                f"kept {count} in {table.name(column)!r}, such as {texts[flagged.argmax()]}"
            )
            texts = [text if text in missing else _FLAGGED.sub("", text) for text in texts]
        if UNSAVED in texts:
            raise table.complaint(
                cells[codes == texts.index(UNSAVED)],
                "a formula with no saved value; open the workbook in a spreadsheet and save it",
            )
        decimal = table.decimal or decimal_mark(texts)
        numbers = [np.nan if is_gap(text, missing) else to_number(text, decimal) for text in texts]
        if None in numbers:
            first = numbers.index(None)
            raise table.complaint(
                cells[codes == first],
                "whose decimal mark is unclear; set decimal= (--decimal) to ',' or '.'"
                if NUMBER.fullmatch(texts[first])
                else "which is text, not a number; correct it, list it in missing= (--missing) "
                "or choose another column with value= (--value)",
            )
        values = np.array([*numbers, np.nan])[codes]
    infinite = np.isinf(values) & ~np.isin(values, _numeric(missing))
    if infinite.any():
        raise table.complaint(
            cells[infinite], "which is infinite; correct it or list it in missing= (--missing)"
        )
    return values


def _numeric(missing: list[str]) -> list[float]:
    return _in_either_precision([n for mark in missing if (n := to_number(mark, ".")) is not None])


def _in_either_precision(marks: list[float]) -> list[float]:
    """A file of float32 holds -99.9 as -99.900002."""
    with np.errstate(over="ignore"):
        return [*marks, *(n for n in np.array(marks, np.float32).tolist() if np.isfinite(n))]


def is_unwritten(values: np.ndarray) -> np.ndarray:
    """Flag NetCDF's default fill, however rounded. Files seldom declare it."""
    return (values > 9.9e36) & (values <= 1e37)


def mask_sentinels(
    values: np.ndarray, missing: list[str], notes: list[str], preamble: str = ""
) -> np.ndarray:
    """Turn stated missing values into NaN, and the likes of -999 if far from the other values."""
    marks = _numeric(missing)
    if "none" not in missing:
        marks += _numeric(_DECLARED.findall(preamble))
        marks += np.unique(values[is_unwritten(values)]).tolist()
        with np.errstate(over="ignore"):
            rounded = values.astype(np.float32)
        suspect = np.isin(rounded, np.array(_SENTINELS, np.float32)) | np.isin(values, marks)
        small = np.isin(rounded, np.array(_AMONG_POSITIVES, np.float32))
        if small.sum() > 1 and not (values[~suspect & ~small] < 0).any():
            suspect |= small
        others = values[~suspect & ~np.isnan(values)]
        for sentinel in np.setdiff1d(values[suspect], marks):
            if _stands_apart(sentinel, others):
                marks.append(sentinel)
            elif sentinel <= -99.9 or not others.size or sentinel > others.max() * 1.5:
                notes.append(f"kept {sentinel:g} as a real value; missing= (--missing) drops it")
    masked = np.isin(values, marks)
    for mark, count in zip(*np.unique(values[masked], return_counts=True), strict=True):
        notes.append(f"{mark:g} read as missing in {counted(count, 'cell')}")
    return np.where(masked, np.nan, values)


def pooled(notes: list[str]) -> list[str]:
    """Add up the notes that `mask_sentinels` left for one mark in different columns."""
    counts: Counter[str] = Counter()
    for note in notes:
        found = re.fullmatch(r"(\S+ read as missing in )([\d,]+) cells?", note)
        counts[found[1] if found else note] += int(found[2].replace(",", "")) if found else 0
    return [note + counted(count, "cell") if count else note for note, count in counts.items()]


def _stands_apart(sentinel: float, others: np.ndarray) -> bool:
    if not others.size:
        return sentinel < 0
    low, high = float(others.min()), float(others.max())
    if sentinel < 0:
        return low - sentinel > max((high - low) / 2 if low < 0 else 0, -sentinel / 3)
    # Large positive values are often real (a flood, a count), so they must stand further out.
    return sentinel - high > max(5 * (high - low), sentinel / 2)
