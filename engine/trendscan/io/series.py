"""From a table to times and values."""

import html
import re
from dataclasses import dataclass

import numpy as np
import xarray as xr

from trendscan.errors import InputError
from trendscan.io import ages, columns, dates, monthly
from trendscan.io import table as names
from trendscan.io.numbers import mask_sentinels, read_numbers
from trendscan.io.options import Options, counted, listing
from trendscan.io.pivot import Records, pivot
from trendscan.io.table import Table
from trendscan.years import CALENDAR_YEARS, dates_to_years


@dataclass(frozen=True)
class _Axes:
    """The columns that place each row: its time, any month and day, and its series."""

    time: int
    calendar: list[int]
    keys: list[int]
    years: np.ndarray
    winters: bool


def to_series(table: Table, options: Options) -> tuple[xr.DataArray, str]:
    """Return the series in a table, and the names of the columns that they came from."""
    columns.lengthen(table)
    labels = [table.find(name, "by") for name in options.by]
    labels += [table.find(name, "where") for name in options.where]
    table.keep_as_labels(labels + table.named(names.STATION))
    filters = columns.select_rows(table, options)
    times = [table.find(column, "time") for column in options.time] or [columns.time_column(table)]
    if len(times) > 3:
        raise InputError("time= (--time) takes one column, or the year, month and day columns")
    keys = list(dict.fromkeys(table.find(column, "by") for column in options.by))
    keys = keys or columns.station_columns(table, times)
    if times[0] in keys:
        raise InputError(f"by= (--by) names the time column, {table.name(times[0])!r}")
    name = table.name(times[0])
    about = f"{name} {table.units.get(times[0], '')}"
    if scale := ages.scale_of(name, about, table.preamble, options.before):
        years, winters = scale.years(_ages(table, times[0])), False
        table.notes.append(f"ages count back from {scale.origin}")
    else:
        years, winters = dates.read_years(table, times[0], options.dayfirst)
    calendar = times[1:] or columns.calendar_columns(table, times[0])
    axes = _Axes(times[0], [i for i in calendar if i not in keys], keys, years, winters)
    months = monthly.month_columns(table, axes.time) if years.dtype.kind == "i" else []
    if (
        years.dtype.kind == "i"
        and (day := monthly.day_column(table, axes.time, months)) is not None
    ):
        records = _day_by_month(table, axes, day, months or list(range(2, 14)), options)
    elif months:
        records = _year_by_month(table, axes, months, options)
    else:
        records = _column_by_column(table, axes, filters, options)
    columns.check_one_phase(table, keys)
    series = pivot(table, records, keys, options)
    series["time"].attrs = {} if scale else dict(CALENDAR_YEARS)
    if units := _units(table, str(series.name)):
        series.attrs["units"] = units
    if records.are_dates:
        series.attrs["units"] = "day of year"
    read = listing(map(repr, records.names), 4)
    per = f" for each {' and '.join(repr(table.name(key)) for key in keys)}" if keys else ""
    return series, f"{read} against {' and '.join(repr(table.name(i)) for i in records.time)}{per}"


def _ages(table: Table, column: int) -> np.ndarray:
    found = read_numbers(table, column, [])
    if np.isnan(found).any():
        raise table.complaint(
            table.cells[column][np.isnan(found)], "where an age is needed; add it"
        )
    return found


def _keyword(table: Table, options: Options) -> str | None:
    """Return "all" or "monthly" if `value` says so and no column has that name."""
    word = str(options.value[0]).casefold() if len(options.value) == 1 else None
    taken = map(str.casefold, table.header or [])
    return word if word in ("all", "monthly") and word not in taken else None


def _day_by_month(
    table: Table, axes: _Axes, day: int, months: list[int], options: Options
) -> Records:
    """A row for each day of the month, and a column for each month."""
    if options.value and _keyword(table, options) is None:
        raise InputError("this table holds one daily series; choose months with season= (--season)")
    values = monthly.read_months(table, months, axes.years, options.missing)[1]
    firsts = (12 * (axes.years[:, None] - 1970) + np.arange(12)).astype("datetime64[M]")
    days = firsts.astype("datetime64[D]") + (table.cells[day].to_numpy()[:, None] - 1).astype(
        "timedelta64[D]"
    )
    real = days.astype(firsts.dtype) == firsts
    if stray := int(np.count_nonzero(~real & ~np.isnan(values))):
        table.notes.append(f"left out {counted(stray, 'value')} on days such as 30 February")
    years = dates_to_years(days[real].astype("datetime64[s]"))
    return Records(np.nonzero(real)[0], years, values[real][:, None], ["daily"], [axes.time, day])


def _year_by_month(table: Table, axes: _Axes, months: list[int], options: Options) -> Records:
    keyword = _keyword(table, options)
    annual = monthly.annual_column(table, axes.time, axes.years)
    years, by_month = monthly.read_months(table, months, axes.years, options.missing)
    if keyword == "monthly" or (annual is None and not options.value):
        if table.header is None:
            table.notes.append("columns 2 to 13 taken for January to December")
        if axes.winters or months != sorted(months):
            raise InputError(
                "the months run across two years; choose columns with value= (--value)"
            )
        times = (12 * years[:, None] + np.arange(12)).ravel() / 12
        rows = np.repeat(np.arange(len(years)), 12)
        return Records(rows, times, by_month.reshape(-1, 1), ["monthly"], [axes.time])
    every = months if table.header else list(table.cells.columns[1:])
    chosen = every if keyword else [table.find(column, "value") for column in options.value]
    if annual is not None and not chosen:
        chosen = [annual]
        if table.header is None:
            table.notes.append("columns 2 to 13 taken for months and 14 for the year")
    values = np.column_stack(
        [
            by_month[:, months.index(i)] if i in months else _numbers(table, [i], options)[:, 0]
            for i in chosen
        ]
    )
    if annual is not None and annual in chosen:
        stated = values[:, chosen.index(annual)]
        if table.header is None and not options.value and not monthly.sums_up(by_month, stated):
            raise InputError(
                "14 unnamed columns, of which the last is not an annual mean or total; "
                "choose with value= (--value): a position, 'monthly' or 'all'"
            )
        partial = monthly.unfinished(years, by_month, stated)
        if partial.any() and options.value:
            table.notes.append(f"{years[partial][0]} is incomplete but kept as stated")
        elif partial.any():
            values[partial] = np.nan
            table.notes.append(f"left out {years[partial][0]}, which is incomplete")
    labels = [table.name(i) for i in chosen]
    return Records(np.arange(len(years)), years, values, labels, [axes.time])


def _column_by_column(table: Table, axes: _Axes, filters: list[int], options: Options) -> Records:
    keyword = _keyword(table, options)
    if keyword == "monthly":
        raise InputError(
            "value= (--value) 'monthly' needs a column for each month; "
            f"choose from {table.choices()}"
        )
    if options.value and not keyword:
        chosen = list(dict.fromkeys(table.find(column, "value") for column in options.value))
    else:
        taken = [axes.time, *axes.calendar, *axes.keys, *filters]
        chosen = columns.value_columns(table, taken, axes.years, keyword == "all")
    rows, labels = np.arange(len(axes.years)), [table.name(i) for i in chosen]
    if chosen in ([], [axes.time]):
        return _events(table, axes, options)
    dated = [i for i in chosen if dates.holds_dates(table.cells[i])]
    if dated:
        if dated != chosen:
            raise InputError(f"value= (--value) mixes dates and numbers: {table.choices(chosen)}")
        read = [
            dates.read_dates(table, i, axes.years, options.missing, options.dayfirst)
            for i in chosen
        ]
        return _days(table, axes, read, labels)
    values = _numbers(table, chosen, options)
    _refuse_serial_dates(table, chosen[0], values[:, 0], axes.years)
    day_counts = set(chosen) & set(table.named(names.DAY_OF_YEAR))
    if day_counts and dates.after_new_year(values[:, 0]).any():
        table.notes.append("these days straddle 1 January; count early ones on from 365")
    calendar = [i for i in axes.calendar if i not in chosen]
    if len(options.time) < 2 and (day_counts or not _years_repeat(table, axes)):
        calendar = []
    if not calendar or axes.years.dtype.kind == "f":
        return Records(rows, axes.years, values, labels, [axes.time])
    days = dates.read_calendar(table, axes.years, calendar)
    years = dates_to_years(days.astype("datetime64[s]"))
    return Records(rows, years, values, labels, [axes.time, *calendar])


def _refuse_serial_dates(table: Table, column: int, values: np.ndarray, years: np.ndarray) -> None:
    # Spreadsheets count days from 1900, which would pass for a steep trend.
    known = ~np.isnan(values)
    if column in table.named(names.TIME) and known.any() and years.min() > 1902:
        drift = 1900 + values[known] / 365.25 - years[known]
        if (np.abs(drift - 0.5) < 1.5).all():
            raise table.complaint(
                table.cells[column][known],
                "a spreadsheet's serial number for a date; format the column as dates",
            )


def _years_repeat(table: Table, axes: _Axes) -> bool:
    return bool(axes.calendar and table.cells.duplicated([*axes.keys, axes.time]).any())


def _numbers(table: Table, chosen: list[int], options: Options) -> np.ndarray:
    read = [read_numbers(table, column, options.missing) for column in chosen]
    return np.column_stack(
        [mask_sentinels(values, options.missing, table.notes, table.preamble) for values in read]
    )


def _events(table: Table, axes: _Axes, options: Options) -> Records:
    """Read a table in which the date of each row is all that was observed."""
    if len(axes.calendar) == 2:
        read = dates.read_calendar(table, axes.years, axes.calendar), not axes.winters
        return _days(table, axes, [read], ["day of year"])
    if axes.winters or not dates.holds_dates(table.cells[axes.time]):
        raise InputError(
            f"found no values beside the times; choose value= (--value) from {table.choices()}"
        )
    read = dates.read_dates(table, axes.time, axes.years, options.missing, options.dayfirst)
    return _days(table, axes, [read], [table.name(axes.time)])


def _days(
    table: Table, axes: _Axes, read: list[tuple[np.ndarray, bool]], labels: list[str]
) -> Records:
    """Turn dates into days counted from 1 January of the year in which their season starts."""
    years = np.floor(axes.years).astype(np.int64)
    counts = []
    for days, state_years in read:
        count = dates.day_of_year(days, years)
        early = count < 183 if axes.winters and not state_years else dates.after_new_year(count)
        if not state_years:
            days = np.where(early, dates.a_year_later(days), days)
        elif early.any() and not axes.winters:
            if len(read) > 1:
                raise InputError(
                    "these dates straddle 1 January; read one value= (--value) at a time"
                )
            years = years - early
            table.notes.append("dates after 1 January count with the year before")
        counts.append(dates.day_of_year(days, years))
    values = np.column_stack(counts)
    far = ((values < -366) | (values > 731)).any(axis=1)
    if far.any():
        raise table.complaint(
            table.cells[axes.time][far], "but its date lies over a year away; correct one of them"
        )
    table.notes.append("dates read as days from 1 January (day 1)")
    return Records(np.arange(len(years)), years, values, labels, [axes.time], are_dates=True)


def _units(table: Table, name: str) -> str | None:
    if names.DAY_OF_YEAR.search(names.plain(name)):
        return "day of year"
    if units := next((u for i, u in table.units.items() if table.name(i) == name), None):
        return units
    bracketed = re.search(r"[(\[]((?:deg|°).{0,12}|K|[cmk]?m|ppm|days|%|.{1,6}/.{1,4})[)\]]$", name)
    stated = re.search(r"^\W*units?:\s*([^;,\n\t\"]+?)[,;\s\"]*$", table.preamble, re.I | re.M)
    explained = (
        rf"\b{re.escape(name)}\s*[:=].*?\bin (0\.\d+ [^\s)]+( Celsius)?)"  # "TG: ... in 0.1 C"
    )
    found = bracketed or stated or re.search(explained, table.preamble)
    return html.unescape(found[1]) if found else None
