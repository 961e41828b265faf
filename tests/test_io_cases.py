"""Made-up inputs of kinds that publishers produce. Expected values are those written in them."""

from pathlib import Path

import netCDF4
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import trendscan as ts

CASES = Path(__file__).parent / "cases"
FIRST_VALUES = {
    "core_yr_bp_positive.csv": (None, 14, 961, -2.08),
    "core_age_bp.txt": ("Temperature", 14, -294619.098, 0.92),
    "valid_range.nc": (None, 26, 1990, 40),
    "commented_header.txt": ("TG", 12, 2001, 56),
    "units_row.csv": ("Cover", 12, 2001, 10.164),
    "rdb_format_row.rdb": ("peak_va", 10, 2001 + 2 / 12, 5380),
    "starred_estimates.txt": ("tmax", 14, 2001, 12.5),
    "category_years_no_ties.csv": ("Annual Mean", 12, 1951, 21.86),
    "ym2.csv": (None, 44, 2000, 1.5),
    "fill2.csv": (None, 11, 1990, 11.2),
}
LABELS = {
    "hash_station.csv": ["#3 Pond", "Alp", "Zed"],
    "hash_stations.csv": ["#1", "#2", "Zed"],
    "site_1.1_1.10.csv": ["1.1", "1.10"],
    "leading_zero_ids.csv": ["00123", "04500", "77"],
    "nfd_once.csv": ["Bern", "Elm", "Firafa\u00e9"],
    "station_case.csv": ["Bern", "Elm", "Liestal"],
}
REFUSALS = {
    "truncated_classic.nc": "incomplete",
    "two_tables.csv": "line 14 starts a second table, headed 'year,rain'",
    "commented_header.txt": "several columns hold values",
}


@pytest.fixture
def read(tmp_path):
    def load_text(text, **options):
        (tmp_path / "table.txt").write_text(text, "utf-8")
        return ts.load(tmp_path / "table.txt", **options)

    return load_text


@pytest.mark.parametrize("name", FIRST_VALUES)
def test_counts_and_first_values(name):
    value, *expected = FIRST_VALUES[name]
    y = ts.load(CASES / name, value=value).dropna("time")
    assert_allclose([len(y), y.time[0], y[0]], expected, rtol=1e-12)


@pytest.mark.parametrize("name", LABELS)
def test_labels_stay_text_and_no_row_is_lost(name):
    y = ts.load(CASES / name)
    assert y[y.dims[0]].values.tolist() == LABELS[name]
    assert y.count() == len((CASES / name).read_bytes().splitlines()) - 1


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals_name_the_cause(name):
    with pytest.raises(ts.InputError, match=REFUSALS[name]):
        ts.load(CASES / name)


def test_a_series_may_start_late():
    y = ts.load(CASES / "wide_late_starters.csv")
    aland = y[0].dropna("time")
    assert (len(y), len(aland), aland.time[0], aland[0]) == (6, 8, 2006, 139.2)


def test_units_and_flags_are_reported():
    assert ts.load(CASES / "units_row.csv", value="Cover").units == "10^3 sq km"
    starred = ts.load(CASES / "starred_estimates.txt", value="tmax")
    assert starred.units == "degC"
    assert "2 flagged values" in starred.reading


def test_ages(read):
    rows = "\n1600,1.5,7\n1700,2,8\n1800,4,9\n"
    assert read("depth,Age (ka BP),value" + rows).dropna("time").time.values.tolist() == [
        -2050,
        -50,
        450,
    ]
    assert read("depth,age_b2k,value" + rows).time[0] == 1996
    assert read("depth,Age,value" + rows, before=2020).time[0] == 2016
    assert read("year,age_BP,value" + rows, value="value").time[0] == 1600
    with pytest.raises(ts.InputError, match="before="):
        read("depth,Age,value" + rows)
    with pytest.raises(ts.InputError, match="no column holds years"):
        read("depth,other,value" + rows)


def test_a_second_header_may_hold_digits_or_repeat_the_first(read):
    with pytest.raises(ts.InputError, match="second table"):
        read("year,temp\n1990,1\n1991,2\nyear,co2\n1992,3\n1993,4\n")
    assert len(read("year,temp\n1990,1\n1991,2\nYear,Temp\n1992,3\n1993,4\n")) == 4


def test_a_row_that_was_commented_out_stays_out(read):
    assert read("year,a,b\n1990,1,1\n#1991,2,2\n1992,3,3\n", value="a").count() == 2


def test_labels_that_differ_in_case_and_share_times_are_two_series(read):
    rows = "".join(f"{site},{year},1\n" for site in "aA" for year in range(2000, 2004))
    assert read("site,year,value\n" + rows).site.values.tolist() == ["A", "a"]


def test_merging_repeats_keeps_positions(read):
    rows = "a,46,2000,1\na,46.1,2000,3\nb,47,2000,5\nb,47,2001,6\n"
    y = read("station,lat,year,value\n" + rows, repeats="mean")
    assert (y.lat.values.tolist(), y[0, 0]) == ([46.1, 47], 2)


@pytest.mark.parametrize(
    "header", ["", "year day jan feb mar apr may jun jul aug sep oct nov dec\n"]
)
def test_a_daily_table_with_a_column_for_each_month(read, header):
    days = pd.date_range("2003-01-01", "2004-12-31")
    long = pd.Series(np.arange(len(days)) % 200, [days.year, days.day, days.month])
    y = read(header + long.unstack(fill_value=-999).to_csv(sep=" ", header=False))
    assert_array_equal(y, long)
    assert y.time[365] == 2004


@pytest.mark.parametrize(("name", "count"), [("years", 20), ("months", 240)])
def test_bounds_date_each_value(name, count):
    y = ts.load(CASES / f"end_stamped_{name}.nc")
    assert_allclose(y.time, 2000 + 20 * np.arange(count) / count)


def netcdf(path, stored, time_units="years since 2000-01-01", **attrs):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", len(stored))
        file.createVariable("time", "f8", "time").units = time_units
        file["time"][:] = np.arange(len(stored))
        file.createVariable("x", stored.dtype, "time")[:] = stored
        file["x"].setncatts(attrs)
    return path


@pytest.mark.parametrize("chunks", [None, 2])
@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"valid_min": np.int16(0)},
        {"valid_max": np.int16(50), "scale_factor": 0.5, "add_offset": 100.0},
        {"valid_range": np.int16([0, 50]), "scale_factor": -2.0},
    ],
)
def test_missing_values_are_those_of_the_netcdf4_library(tmp_path, attrs, chunks):
    path = netcdf(tmp_path / "a.nc", np.int16([1, -5, -32767, 60, 7]), **attrs)
    with netCDF4.Dataset(path) as file:
        expected = file["x"][:].astype(float).filled(np.nan)
    assert_array_equal(ts.load(path, chunks=chunks), expected)


def test_netcdf_time_may_run_backwards(tmp_path):
    y = ts.load(netcdf(tmp_path / "a.nc", np.arange(3.0), "years before 1950"))
    assert y.to_series().to_dict() == {1948: 2, 1949: 1, 1950: 0}


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_groups_and_stores(tmp_path, name):
    root = xr.Dataset(coords={"time": pd.date_range("2000", periods=4, freq="YS")})
    groups = {
        group: xr.Dataset({"tas": ("time", np.arange(4.0) + k)}) for k, group in enumerate("ab")
    }
    tree, path = xr.DataTree.from_dict({"/": root, **groups}), tmp_path / name
    tree.to_zarr(path) if name == "a.zarr" else tree.to_netcdf(path, engine="netcdf4")
    with pytest.raises(ts.InputError, match="a/tas, b/tas"):
        ts.load(path)
    for chunks in (None, "auto"):
        y = ts.load(path, value="b/tas", chunks=chunks)
        assert y.to_series().to_dict() == {2000: 1, 2001: 2, 2002: 3, 2003: 4}


def test_float32_marks_and_masks_in_lists(tmp_path):
    frame = pd.DataFrame({"year": [2000, 2001, 2002], "x": np.float32([-80, -99.9, -90])})
    frame.to_parquet(tmp_path / "a.parquet")
    assert ts.load(tmp_path / "a.parquet", missing=-99.9).count() == 2
    masked = np.ma.masked_equal([1, 2, 999, 4, 5], 999)
    assert_allclose(ts.least_squares([masked, masked]).slope, 1)


def test_formulas_without_values_do_not_lose_to_another_column(tmp_path):
    book = openpyxl.Workbook()
    for row in [["year", "raw", "corrected"], *([2000 + k, k, f"=B{k + 2}+1"] for k in range(5))]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(ts.InputError, match="several columns"):
        ts.load(path)
    with pytest.raises(ts.InputError, match="formula with no saved value"):
        ts.load(path, value="corrected")
    assert ts.load(path, value="raw").count() == 5


@pytest.mark.parametrize(
    ("head", "first"),
    [
        *((f"{name},T", 50) for name in ("gas_ageBP", "YearsBP", "ybp", "Age [a BP]")),
        *(
            (f"{name},T", -1_898_050)
            for name in ("Age (kcal BP)", "Age (10^3 yr BP)", "age_calkaBP")
        ),
        ("Year BC,T", -1900),
        ("Year (BC/AD),T", 1600),
        ("# Year: years before present\nYear,T", 50),
        ("# Title: Little Ice Age since 1000 yr BP\n# age is in years AD\nage,T", 1600),
        ("## age,calendar kiloyear before present\nage,T", -1_898_050),
        ("Annual time series,Oxford\nyear,T", 1600),
        ("# year, age BP\nyear,T", 1600),
        ("# gaps,1914,1915,1916,1917\nyear,T", 1600),
        ("Period,annual\nyear,T", 1600),
        ("# year, temperature anomaly\nyear,T", 1600),
        ("Age,T\nyr BP,degC", 50),
    ],
)
def test_what_a_head_says_of_time(read, head, first):
    assert read(f"{head}\n1600,1\n1700,2\n1800,4\n1900,3\n", value="T").time[0] == first


@pytest.mark.parametrize("head", ["Years ago", "Time (ka)", "# The age model spans 80 kyr BP\nAge"])
def test_ages_from_an_unknown_year_are_asked_about(read, head):
    with pytest.raises(ts.InputError, match="before="):
        read(f"{head},T\n1600,1\n1700,2\n1800,4\n")


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("labels", [["#101", "#12"], ["#1", "A2"]])
def test_numbered_labels_are_not_comments(read, labels, separator):
    rows = "".join(f"{label},{year},1.5\n" for label in labels for year in range(2010, 2014))
    y = read(f"station,year,value\n{rows}".replace(",", separator))
    assert (y.station.values.tolist(), y.count()) == (labels, 8)


def test_rows_that_were_commented_out_make_no_station(read):
    assert read("station,year,value\nA,2000,1\n#A,2001,2\n#A,2002,2\nA,2003,3\n").count() == 2
    assert read("id,year,value\n1,2000,1\n#2,2001,2\n3,2002,3\n").count() == 2
    assert read("year,temp\n2000,1\n# missing year, no data\n2002,3\n").count() == 2


@pytest.mark.parametrize(
    "text",
    [
        "Periode,temp\n2000,1\n2001,2\nPeriode,rain\n2002,900\n",
        ",temp\n2000,1\n2001,2\n,rain\n2002,900\n",
        "year temp\n2000 1\n2001 2\nyear rain (mm)\n2002 900\n",
        "Country,2000,2001,2002,2003\nA,1,2,3,4\n\nCountry,2004,2005,2006,2007\nB,1,2,3,4\n",
    ],
)
def test_second_tables(read, text):
    with pytest.raises(ts.InputError, match="second table"):
        read(text)


@pytest.mark.parametrize("year", ["{0}", "{0} [YR{0}]"])
def test_years_across(read, year):
    head = ",".join(year.format(k) for k in range(1990, 2010, 5))
    y = read(f"site,{head}\nA,1600,1700,:,1750\n#3 Pond,1,2,3,4\n")
    assert (y.site.values.tolist(), y.count(), y.time[-1]) == (["#3 Pond", "A"], 7, 2005)


def test_repeated_formats_and_last_remarks(read):
    head = "site_no\tpeak_dt\tpeak_va\n15s\t10d\t8s\n"
    sites = (head + f"{site}\t2001-03-21\t53\n{site}\t2002-06-09\t26\n" for site in ("01", "02"))
    assert read("".join(sites)).site_no.values.tolist() == ["01", "02"]
    rows = "".join(f"\n2001 {month} 5.5" for month in range(1, 13))
    assert read(f"yyyy mm tmax{rows} Moved to the park\n").count() == 12


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
def test_a_file_that_was_cut_short(tmp_path, form):
    whole = xr.DataArray(np.arange(99.0), {"year": np.arange(1900.0, 1999)}, name="x")
    whole.to_netcdf(path := tmp_path / "a.nc", format=form, engine="netcdf4")
    assert ts.load(path).count() == 99
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ts.InputError, match="incomplete"):
        ts.load(path)
