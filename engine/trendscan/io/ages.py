"""Times that count back from some year, as in cores and other proxy records."""

import re
from typing import NamedTuple

import numpy as np

from trendscan.errors import InputError
from trendscan.io.table import AGE, plain

_ORIGINS = {
    1950: r"\b(age|cal|years?|k?yrs?|y|ka|ma)*b ?p\b|before present",
    2000: r"b2k",
    0: r"\bbce?\b",
}
_BEFORE_YEAR = re.compile(r"before (?:ad |ce )?(\d{4})\b")
_UNITS = {
    10**6: r"\b(ma|myrs?|millions?)(bp)?\b|\b10 6\b",
    1000: r"\b(age|cal)*(ka|kyrs?|ky|kcal|kiloyears?|thousands?)(bp)?\b|\b(10 3|1000) (y|a\b)",
}
_BACKWARDS = re.compile(rf"\bago\b|{'|'.join(_UNITS.values())}")
_FORWARDS = re.compile(r"\b(ad|ce|common era)\b")


class Scale(NamedTuple):
    origin: int
    unit: int

    def years(self, ages: np.ndarray) -> np.ndarray:
        years = np.round(self.origin - self.unit * ages.astype(float), 6)
        return years.astype(np.int64) if (years == years.round()).all() else years


def scale_of(name: str, about: str, preamble: str, before: int | None) -> Scale | None:
    """How a column counts ages; None if it holds ordinary years.

    `about` is its name with its units. A line above the table that starts with the name defines it.
    """
    link = r"\b" if AGE.search(plain(name)) else r" *([:=]|is\b|in\b)"
    defines = re.compile(rf"\W*(column)?[\d\W]*{re.escape(name)}{link}", re.I)
    texts = [plain(about), *map(plain, filter(defines.match, preamble.splitlines()))]
    for text in texts if before is None else ():
        origin = _origin(text)
        if _FORWARDS.search(text) and origin in (None, 0):
            return None
        if (before := origin) is not None:
            break
    if before is None:
        if AGE.search(plain(name)) or _BACKWARDS.search(texts[0]):
            raise InputError(
                f"{name!r} may count years back, and the file does not say from when; set "
                "before= (--before) to that year, such as 1950, or rename the column 'year'"
            )
        return None
    if re.search(r"\b(second|minute|hour|day|month)s\b", texts[0]):
        raise InputError(f"{name!r} counts back in units other than years; convert it to years")
    stated = next((text for text in texts if re.search(r"yr|year", text) or _unit(text) > 1), "")
    return Scale(before, _unit(stated))


def _origin(text: str) -> int | None:
    if year := _BEFORE_YEAR.search(text):
        return int(year[1])
    return next((origin for origin, words in _ORIGINS.items() if re.search(words, text)), None)


def _unit(text: str) -> int:
    return next((unit for unit, words in _UNITS.items() if re.search(words, text)), 1)
