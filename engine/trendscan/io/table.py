"""A table as read from any format, and what its column names mean."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from trendscan.errors import InputError
from trendscan.io.options import Column, listing

# Patterns are searched in names that have been through `plain`.
YEAR = re.compile(
    r"\b(years?|yr|yy|yyyy|\w*jahr|annee|ano|anno|aa?r|jaar|rok)\b|^(ad|winter|season)$"
)
TIME = re.compile(
    r"\b(time|date|datetime|timestamp|dt|yyyy ?mm( ?dd)?|\w*datum|zeit|tid|fecha|period|month)\b"
)
AGE = re.compile(r"\b(gas|ice|cal)?ages?(bp)?\b|\b(years?|k?yrs?|y|ka|cal)?bp\b|\bb2k\b")
NOT_TIME = re.compile(
    r"\b(\w*depth\w*|z ?(top|bot\w*)|top|bottom|height|distance|pressure|mbsf|cm|m)\b"
)
MONTH = re.compile(r"^(month|mon|mo|mn|mm|monat|mois|mes|maand)$")
DAY = re.compile(r"^(day|dd|dy|da|tag|jour|dia|dag)$")
DAY_OF_YEAR = re.compile(r"\b(doy|jultag|yday|day of (the )?year|julian day)\b")
STATION = re.compile(
    r"^(stations?|stn|site|location|stasjon|lake|entity|country|region|series)"
    r"( ?(id|name|code|no|nr|abbr))?$|^(pep|s|sta) ?id$"
)
PHASE = re.compile(r"^(bbch|(pheno)?phase( id)?|species( id)?|objekt id)$")
POSITION = re.compile(r"^(lat|latitude|lon|long|longitude|alt|altitude|elevation( in meters)?)$")
MAIN_VALUE = re.compile(r"^(value|average|anomaly)$")
ANCILLARY = re.compile(
    r"\b(id|souid|code|flag|qb|qc|qn|quality|qualitaetsniveau|unc|uncertainty|sigma|sdev|stderr|error"
    r"|confidence|ci|coverage|fraction of area|lowess|smooth(ed)?|decimal|notes?|comments?)\b"
    r"|^(lower|upper)( bound| limit)?$|^(index|row|no|nr|)$"
    r"|^q (t[gnx]|rr|pp|ss|sd|cc|hu|f[gx]|dd|qq)$"  # ECA&D's quality codes
)
_WHOLE = re.compile(r"\s*(0|-?[1-9]\d{0,14})\s*")  # as a number would be written again


def plain(name: str) -> str:
    """Reduce a name to lower-case words without accents."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    return " ".join(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", letters)))


def folded(label: str) -> str:
    """What a label's spellings share, in either letter case and either form of its accents."""
    return unicodedata.normalize("NFC", " ".join(label.split()).casefold())


@dataclass
class Table:
    """Rows of a file.

    Attributes:
        cells: Columns numbered from 0, indexed by the line each row came from.
        header: The columns' names, or None if the file gives none.
        decimal: The decimal mark, if the file or the caller settles it.
        preamble: The text above the table.
        units: Each column's, where a row under the header gives them.
        as_text: Reads some columns again, as they were written.
        notes: What has been left out or assumed so far.
    """

    cells: pd.DataFrame
    header: list[str] | None
    decimal: str | None = None
    preamble: str = ""
    units: dict[int, str] = field(default_factory=dict)
    as_text: Callable[[list[int]], pd.DataFrame] | None = None
    notes: list[str] = field(default_factory=list)

    def name(self, column: int) -> str:
        """Return a column's name, or its position if it has none."""
        return (self.header[column] if self.header else "") or f"column {column + 1}"

    def named(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the columns whose names match."""
        return [i for i, name in enumerate(self.header or []) if pattern.search(plain(name))]

    def keep_as_labels(self, columns: list[int]) -> None:
        """Undo the reading of labels as numbers, which would make 007 into 7, and 1.10 into 1.1."""
        numeric = sorted({i for i in columns if self.cells[i].dtype.kind in "iuf"})
        if numeric and self.as_text:
            for column, texts in self.as_text(numeric).items():
                if not all(map(_WHOLE.fullmatch, texts.dropna().unique())):
                    self.cells[column] = texts

    def choices(self, columns: list[int] | None = None) -> str:
        """List columns by position and name."""
        return listing(f"{i + 1} {self.name(i)!r}" for i in columns or self.cells.columns)

    def find(self, wanted: Column, option: str) -> int:
        """Return the column that an option gives by name, in any case, or by position from 1."""
        text, columns = str(wanted).strip(), list(self.cells.columns)
        if text.isdecimal() and 1 <= int(text) <= len(columns):
            return int(text) - 1
        matches = [i for i in columns if self.name(i) == text] or [
            i for i in columns if plain(self.name(i)) == plain(text)
        ]
        if len(matches) > 1:
            matches = [i for i in matches if self.cells[i].dtype.kind in "if"] or matches
        if len(matches) == 1:
            return matches[0]
        problem = "names several columns; give a position" if matches else "is not a column; choose"
        raise InputError(
            f"{option}= (--{option}) {wanted!r} {problem} from {self.choices(matches)}"
        )

    def complaint(self, cells: pd.Series, problem: str) -> InputError:
        """Return an error that points to the first of some bad cells."""
        text = "an empty cell" if pd.isna(cells.iloc[0]) else repr(str(cells.iloc[0])[:60])
        name = self.name(self.cells.columns.get_loc(cells.name))
        return InputError(f"line {cells.index[0]} has {text} in {name!r}, {problem}")
