"""Times that count back from some year, as in cores and other proxy records."""

import re
from typing import NamedTuple

import numpy as np

from trendscan.errors import InputError
from trendscan.io.table import AGE, plain

_ORIGINS = re.compile(
    r"\b(?:(?:ka|k?yrs?|cal)?(b ?p)|(b2k)|before (?:(present)|(?:ad |ce )?(\d{4})))\b"
)
_THOUSANDS = re.compile(
    r"\b(ka|kyrs?|ky|kiloyears?|thousands?( of)? years|1000 (years|yrs?))(bp)?\b"
)
_MILLIONS = re.compile(r"\b(ma|myrs?|millions?( of)? years)\b")
_FORWARDS = re.compile(r"\b(ad|ce)\b")


class Scale(NamedTuple):
    origin: int
    unit: int

    def years(self, ages: np.ndarray) -> np.ndarray:
        years = np.round(self.origin - self.unit * ages.astype(float), 6)
        return years.astype(np.int64) if (years == years.round()).all() else years


def scale_of(name: str, about: str, preamble: str, before: int | None) -> Scale | None:
    """How a column counts ages; None if it holds ordinary years.

    `about` is its name with its units. The text above a table speaks only for a column of ages.
    """
    about, is_age = plain(about), bool(AGE.search(plain(name)))
    lines = [about] + [
        line for line in map(plain, preamble.splitlines()) if is_age and AGE.search(line)
    ]
    stated = next((found for line in lines if (found := _ORIGINS.search(line))), None)
    if before is None and stated is None:
        if is_age and not _FORWARDS.search(about):
            raise InputError(
                f"{name!r} may count years back, and the file does not say from when; set "
                "before= (--before) to that year, such as 1950, or rename the column 'year'"
            )
        return None
    if before is None and stated is not None:
        if stated.string is not about and _FORWARDS.search(about):
            return None
        before = int(stated[4] or (2000 if stated[2] else 1950))
    units = f"{about} {stated.string if stated and not re.search(r'yr|year', about) else ''}"
    unit = 10**6 if _MILLIONS.search(units) else 1000 if _THOUSANDS.search(units) else 1
    return Scale(int(before or 0), unit)
