"""Bytes to a table, for text, workbooks and Parquet."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

import pandas as pd

from trendscan.errors import InputError
from trendscan.io import limits
from trendscan.io.delimited import read_text
from trendscan.io.layout import NoTableError
from trendscan.io.numbers import UNSAVED
from trendscan.io.options import Column, Options, listing
from trendscan.io.table import Table

_UNSAVED_FORMULA = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")


def read_table(content: bytes, options: Options) -> Table:
    """Read a table in the format that its first bytes show, whatever the file is called."""
    if content.startswith(b"PK\x03\x04"):
        return _choose_sheet(_xlsx_sheets(content, options.sheet), options)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        return _choose_sheet(_xls_sheets(content, options.sheet), options)
    if options.sheet is not None:
        raise InputError("sheet= (--sheet) is for workbooks, and this is not one")
    if content.startswith(b"PAR1"):
        return _read_parquet(content)
    if content.startswith((b"\x1f\x8b", b"BZh9", b"\xfd7zXZ")):
        raise InputError("the file is compressed; unpack it first")
    return _read_text(content, options)


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Report a library's failure as a damaged file: each has its own many exception types."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot be read as {kind} ({error})") from error


def _read_text(content: bytes, options: Options) -> Table:
    if options.encoding:
        with parsing("text; set encoding= (--encoding)"):
            text = content.decode(options.encoding)
        return read_text(text, options.decimal)
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    table = read_text(decoded.unicode_markup or "", options.decimal)
    if not (encoding := str(decoded.original_encoding)).startswith("utf"):
        table.notes.append(f"read as {encoding}; if names look wrong, set encoding= (--encoding)")
    return table


def _wanted(names: list[str], sheet: Column | None) -> list[str]:
    if sheet is None:
        return names
    by_key = {str(i + 1): name for i, name in enumerate(names)}
    by_key |= {name.casefold(): name for name in names}
    if str(sheet).casefold() not in by_key:
        raise InputError(f"sheet= (--sheet) {sheet!r} is not a sheet; choose from {listing(names)}")
    return [by_key[str(sheet).casefold()]]


def _xlsx_sheets(content: bytes, sheet: Column | None) -> dict[str, str]:
    from openpyxl import load_workbook

    with parsing("an xlsx workbook"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.check_size(size, limits.WORKBOOK_BYTES, "bytes unpacked", "save it as CSV")
            pages = (name for name in archive.namelist() if "worksheets/" in name)
            has_unsaved = any(_UNSAVED_FORMULA.search(archive.read(name)) for name in pages)
        opened = partial(load_workbook, io.BytesIO(content), read_only=True)
        with closing(opened(data_only=True)) as book, closing(opened()) as formulas:
            texts = {}
            for name in _wanted([page.title for page in book.worksheets], sheet):
                for page in (book[name], formulas[name]):
                    page.reset_dimensions()  # the stated size is often wrong
                rows = book[name].iter_rows(values_only=True)
                if has_unsaved:
                    pairs = zip(book[name].iter_rows(), formulas[name].iter_rows(), strict=True)
                    rows = (map(_saved_value, *pair, strict=False) for pair in pairs)
                texts[name] = _as_text(rows)
            return texts


def _saved_value(cell: Any, formula: Any) -> Any:
    unsaved = cell.value is None and cell.data_type == "n" and formula.data_type == "f"
    return UNSAVED if unsaved else cell.value


def _xls_sheets(content: bytes, sheet: Column | None) -> dict[str, str]:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, book.datemode)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return cell.value

    with parsing("an xls workbook"):
        book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO(), ragged_rows=True)
        return {
            name: _as_text(map(value, row) for row in book.sheet_by_name(name).get_rows())
            for name in _wanted(book.sheet_names(), sheet)
        }


def _as_text(rows: Iterable[Iterable[Any]]) -> str:
    """Write a sheet as tab-separated lines, so that one reader finds titles and headers."""
    lines, size = [], 0
    for row in rows:
        lines.append([_cell_text(cell) for cell in row])
        size += len(lines[-1]) or 1
        limits.check_size(size, limits.SHEET_CELLS, "cells in a sheet", "save it as CSV")
    width = max(map(len, lines), default=0)
    limits.check_size(width * len(lines), limits.TABLE_CELLS, "cells", "save it as CSV")
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(line + [""] * (width - len(line)) for line in lines)
    return text.getvalue()


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        # An exponent stops 1.234 from passing for thousands beside text with decimal commas.
        return str(int(cell)) if cell.is_integer() else _unmistakable(repr(cell))
    return "" if cell is None else " ".join(str(cell).split())


def _unmistakable(number: str) -> str:
    return number + "e0" if number[-4:-3] == "." and abs(float(number)) < 1000 else number


def _choose_sheet(texts: dict[str, str], options: Options) -> Table:
    tables: dict[str, Table | InputError] = {}
    for name, text in texts.items():
        try:
            with suppress(NoTableError):
                tables[name] = read_text(text, options.decimal)
        except InputError as error:
            tables[name] = error
    # A page of notes can pass for a table of a row or two.
    full = [
        name
        for name, table in tables.items()
        if isinstance(table, InputError) or len(table.cells) > 2
    ]
    names = full or list(tables)
    if not names:
        raise InputError("found no table of times and values in the workbook")
    if len(names) > 1:
        raise InputError(
            f"several sheets hold tables; choose with sheet= (--sheet): {listing(names)}"
        )
    table = tables[names[0]]
    if isinstance(table, InputError):
        raise table
    if len(texts) > 1 or options.sheet is not None:
        table.notes.append(f"sheet {names[0]!r}")
    return table


def _read_parquet(content: bytes) -> Table:
    from pyarrow import parquet

    with parsing("Parquet"):
        file = parquet.ParquetFile(io.BytesIO(content))
        size = file.metadata.num_rows * file.metadata.num_columns
        limits.check_size(size, limits.TABLE_CELLS, "cells", "split the file")
        frame = file.read().to_pandas()
        frame = frame.reset_index(
            drop=frame.index.names == [None] and frame.index.dtype.kind == "i"
        )
        columns = {i: _plain_column(frame.iloc[:, i]) for i in range(frame.shape[1])}
    if frame.empty:
        raise InputError("the table has no rows")
    cells = pd.DataFrame(columns).set_axis(range(1, len(frame) + 1))
    return Table(cells, [str(name) for name in frame.columns])


def _plain_column(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind in "iuf":
        return cells.astype(float if cells.hasnans or cells.dtype.kind == "f" else "int64")
    return cells.astype(str).where(cells.notna())
