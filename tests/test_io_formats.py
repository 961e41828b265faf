"""Bundled series, workbooks, Parquet and NetCDF. Expected numbers are those written in."""

import subprocess
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

import trendscan as ts
from trendscan.io import limits
from trendscan.years import dates_to_years


@pytest.mark.parametrize(
    ("name", "shape", "first", "last"),
    [  # as listed in data/README.md
        ("hadcrut5", (173,), 1850, 2022),
        ("nile", (100,), 1871, 1970),
        ("washington-cherry", (101,), 1921, 2021),
        ("swiss-cherry", (161, 71), 1951, 2021),
    ],
)
def test_bundled_series(name, shape, first, last):
    series = ts.load(name)
    assert (series.shape, series.time[0], series.time[-1]) == (shape, first, last)
    assert series.units


def test_bundled_extras():
    assert ((ts.load(value=3) < ts.load()) & (ts.load() < ts.load(value=4))).all()
    assert set(ts.load("swiss-cherry").coords) == {"station", "time", "lat", "long", "alt"}


def test_loading_imports_no_heavy_library():
    heavy = {"jax", "openpyxl", "xlrd", "netCDF4"}
    code = f"import sys, trendscan; trendscan.load(); assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def workbook(folder, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


ROWS = [[1850, -0.375], [1851, 1.234], [1852, 963]]


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Year", "Anomaly"], *ROWS],
        [["Made in 2020"], [], [None, "Year", "Anomaly"], *([None, *row] for row in ROWS)],
        [[datetime(year, 7, 1), value] for year, value in ROWS],
        [["1850", "-0,375"], *ROWS[1:]],
    ],
)
def test_workbook_layouts(tmp_path, rows):
    series = ts.load(workbook(tmp_path, notes=[["Read me"]], data=rows))
    assert series.to_series().to_dict() == dict(ROWS)


def test_several_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path, north=ROWS, south=[*ROWS, [1853, 1]])
    with pytest.raises(ts.InputError, match=r"sheet=.*north, south"):
        ts.load(path)
    assert ts.load(path, sheet="SOUTH").size == ts.load(path, sheet=2).size == 4


@pytest.mark.parametrize("limit", ["WORKBOOK_BYTES", "SHEET_CELLS"])
def test_workbook_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(ts.InputError, match="over the limit of 5 "):
        ts.load(workbook(tmp_path, data=ROWS))


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x89HDF"])
def test_damaged_files(tmp_path, start):
    (tmp_path / "damaged").write_bytes(start + b"cut short")
    with pytest.raises(ts.InputError, match="cannot be read as"):
        ts.load(tmp_path / "damaged")


def test_parquet_with_dates_as_index(tmp_path):
    index = pd.date_range("2000-01-01", periods=3, freq="YS", name="date")
    pd.DataFrame({"flow": pd.array([1, None, 3], "Int64")}, index).to_parquet(
        tmp_path / "a.parquet"
    )
    series = ts.load(tmp_path / "a.parquet")
    np.testing.assert_array_equal(series, [1, np.nan, 3])
    assert series.time.values.tolist() == [2000, 2001, 2002]


def cube(folder, times, **time_attrs):
    values = np.arange(12, dtype="float32").reshape(3, 1, 2, 2)
    values[:, :, 0, 0] = np.nan
    file = xr.Dataset(
        {
            "sst": (("t", "depth", "lat", "lon"), values, {"units": "K"}),
            "t_bounds": (("t", "bound"), np.zeros((3, 2))),
        },
        {"t": ("t", times, time_attrs), "lat": [-2.5, 2.5], "lon": [10.0, 15.0]},
    )
    file.to_netcdf(folder / "cube.nc", encoding={"sst": {"_FillValue": 1e20}})
    return folder / "cube.nc"


@pytest.mark.parametrize(
    ("times", "attrs", "years"),
    [
        ([14, 380, 745], {"units": "days since 1500-1-1"}, [1500, 1501, 1502]),
        (
            [0, 1, 2],
            {"units": "days since 2000-1-1", "calendar": "360_day"},
            2000 + np.arange(3) / 360,
        ),
        ([0.5, 1.5, 2.5], {"units": "months since 1960-01-01"}, 1960 + np.arange(3) / 12),
        ([14, 380, 745], {"units": "days since 1990-1-1", "calendar": "utc"}, [1990, 1991, 1992]),
    ],
)
def test_netcdf_cube(tmp_path, times, attrs, years):
    series = ts.load(cube(tmp_path, times, **attrs))
    assert (series.dims, series.dtype, series.units) == (("lat", "lon", "time"), "float64", "K")
    np.testing.assert_allclose(series.time, years, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(series[0], [[np.nan] * 3, [1, 5, 9]])
    assert "1 series empty" in series.reading


def test_netcdf_selection_and_size(tmp_path, monkeypatch):
    path = cube(tmp_path, [2, 0, 1], units="years since 2000-1-1")
    cell = ts.load(path, where={"LAT": "2.5", "lon": 15}, start=2001)
    assert cell.to_series().to_dict() == {2001: 11, 2002: 3}
    whole = ts.load(path)
    monkeypatch.setattr(limits, "ARRAY_VALUES", 5)
    with pytest.raises(ts.InputError, match=r"limit of 5 .*chunks="):
        ts.load(path)
    pytest.importorskip("dask")
    lazy = ts.load(path, chunks={"lat": 1})
    assert lazy.chunks
    xr.testing.assert_equal(lazy.compute(), whole)


def test_days_are_shares_of_their_own_year():
    dates = np.array(["2020-01-01", "2020-01-02T12", "2021-01-02"], "datetime64[s]")
    np.testing.assert_allclose(dates_to_years(dates) % 1, [0, 1.5 / 366, 1 / 365], atol=1e-12)
