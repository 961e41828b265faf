"""Text tables. Every expected number is the one written into the file, unless a comment says."""

import hashlib
import io
import sys

import numpy as np
import pytest

import trendscan as ts
from trendscan.io import limits
from trendscan.years import CALENDAR_YEARS

NAN = np.nan
MONTH_NAMES = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


@pytest.fixture
def read(tmp_path):
    def load_text(content, **options):
        path = tmp_path / "series.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ts.load(path, **options)

    return load_text


def check(series, times, values):
    np.testing.assert_allclose(series.time, times, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(series, values)


CLEAN = "year,temp\n1990,-0.5\n1991,1.25\n1992,3\n"
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "no header": CLEAN.split("\n", 1)[1],
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'year,temp\n1990,"-0,5"\n1991,"1,25"\n1992,3\n',
    "spaces and decimal commas": "1990 -0,5\n1991 1,25\n1992 3\n",
    "tabs among spaces": "1990\t-0.5 9\n1991\t1.25 9\n1992\t3 9\n",
    "mac line ends": CLEAN.replace("\n", "\r"),
    "dos": CLEAN.replace("\n", ",\r\r\n") + "\x1a",
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1": CLEAN.replace("temp", "Température °C").encode("latin-1"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "titles": "Lake, north\n1961-1990 base\nStation,1234\n\n" + CLEAN,
    "title that starts with a year": "1990-1992 Smith (J. Clim., 1993)\n" + CLEAN.replace(",", " "),
    "comments": "% made 2020\n% Year, Anomaly\n1990 -0.5\n% 1 2\n1991 1.25\n1992 3\n",
    "units row": CLEAN.replace("temp\n", "temp\nAD,deg C\n"),
    "two-line name": CLEAN.replace("temp", '"temp\n(deg C)"'),
    "footer": CLEAN + "\nMean,1.25\nValid on 17.03.2021, CC BY 4.0\n",
    "repeated header": "year,t2m\n1990,-0.5\n\nyear,t2m\n1991,1.25\n,\n1992,3\n",
    "unsorted": "YEAR,temp\n1992,3\n1990,-0.5\n1991,1.25\n",
    "value first": "temp,year\n-0.5,1990\n1.25,1991\n3,1992\n",
    "row numbers": '"year" "temp"\n"1" 1990 -0.5\n"2" 1991 1.25\n"3" 1992 3\n',
    "index column": ",year,temp\n0,1990,-0.5\n1,1991,1.25\n2,1992,3\n",
    "dates": "date,temp\n31/12/1990,-0.5\n31/12/1991,1.25\n31/12/1992,3\n",
    "mid-year": "1990.5 -0.5\n1991.5 1.25\n1992.5 3\n",
    "winters": "winter,temp\n1990-91,-0.5\n1991/92,1.25\n1992\u20131993,3\n",
    "limits": "year,temp,lower,upper\n1990,-0.5,-1,0\n1991,1.25,1,2\n1992,3,2,4\n",
    "unusual names": "obs,yy\n-0.5,1990\n1.25,1991\n3,1992\n",
    "remarks": "year,temp,by\n1990,-0.5,A Smith\n1991,1.25,\n1992,3,B Jones\n",
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_ways_of_saving_one_table(read, content):
    series = read(content)
    check(series, [1990, 1991, 1992], [-0.5, 1.25, 3])
    assert (series.dtype, series.time.dtype) == (np.float64, np.int64)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("year,temp\n", {}, "no table"),
        (CLEAN.encode("utf-16-le"), {}, "encoding="),
        ("id;phase\n1;budding\n2;bloom\n", {}, "not a time series"),
        (CLEAN.replace("1.25", "warm"), {}, "line 3 has 'warm'"),
        (CLEAN.replace("-0.5", "warm"), {}, "line 2 has 'warm'"),
        (CLEAN.replace(",3", ",warm"), {}, "line 4 has 'warm'"),
        (CLEAN.replace("1.25", "inf"), {}, "infinite"),
        (CLEAN.replace("1991", "1990"), {}, "1990 is on lines 2 and 3"),
        (CLEAN.replace("1992", "199z"), {}, "line 4 has '199z'"),
        (CLEAN.replace("1990", "l990"), {}, "line 2 has 'l990'"),
        (CLEAN.replace("1991", ""), {}, "line 3 has an empty cell"),
        (CLEAN.replace(".", ","), {}, "more cells than the header"),
        (CLEAN.replace("1.25", '"1.25'), {}, "line 3 opens a quote"),
        ("1990 1 5\n1991 6\n1992 3 7\n", {}, "line 2 has 2 cells"),
        ("year,a,b\n1990,1,2\n1991,3,4\n", {}, "value=.*2 'a', 3 'b'"),
        ("year;flow\n1990;1.120\n1991;963\n", {}, "decimal="),
        ('year,flow\n1990,"1,120"\n1991,963\n', {}, "decimal="),
        ("date,t\n01/02/2020,1\n01/03/2020,2\n", {}, "dayfirst="),
        ("Time,t\n1899-11,1\n1899-12,2\nJan-00,3\n", {}, "line 4 has 'Jan-00'.*full year"),
        ("date,t\n2021-02-28,1\n2021-02-30,2\n", {}, "line 3 has '2021-02-30'"),
        ("year,doy\n1990,2010-04-01\n1991,1991-04-01\n", {}, "over a year away"),
        ("year,date\n2000,36626\n2001,36993\n", {}, "serial number"),
        (CLEAN, {"value": "rain"}, "'rain' is not a column"),
        (CLEAN, {"value": 0}, "0 is not a column"),
        (CLEAN, {"value": "monthly"}, "column for each month"),
        (CLEAN, {"start": 2000}, "run from 1990 to 1992"),
        (CLEAN, {"start": 1992, "end": 1990}, "is after"),
        (CLEAN, {"where": {"year": 7}}, "finds no row"),
        (CLEAN, {"repeats": "sum"}, "repeats="),
        (CLEAN, {"encoding": "nonsense"}, "encoding="),
    ],
)
def test_refusals_name_the_cause(read, content, options, cause):
    with pytest.raises(ts.InputError, match=cause):
        read(content, **options)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(ts.InputError, match="no such file"):
        ts.load(tmp_path / "absent.csv")
    with pytest.raises(ts.InputError, match="cannot be read"):
        ts.load(tmp_path)


def test_labels_and_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    series = ts.load("-", time="1", value="TEMP", start=1991)
    assert (series.name, series.time.attrs) == ("temp", CALENDAR_YEARS)
    assert series.attrs == {
        "reading": "'temp' against 'year', 1991 to 1992: 2 values, 0 gaps",
        "source": "standard input",
        "checksum": hashlib.sha256(CLEAN.encode()).hexdigest(),
    }


@pytest.mark.parametrize("mark", ["", "***", "-", "NA", "n/a", "-99.9", "-999", "-9999", "999.9"])
def test_missing_marks(read, mark):
    check(read(CLEAN.replace("1.25", mark)), [1990, 1991, 1992], [-0.5, NAN, 3])


def test_real_values_that_look_like_marks_are_kept(read):
    assert read("1990,-850\n1991,-999\n1992,-1200\n")[1] == -999
    assert read("1990,700\n1991,999\n1992,800\n")[1] == 999
    assert read(CLEAN.replace("1.25", "-999"), missing="none")[1] == -999
    assert np.isnan(read(CLEAN, missing=1.25)[1])
    assert np.isnan(read("Missing: -7\n" + CLEAN.replace("1.25", "-7"))[1])


def test_options_settle_ambiguities(read):
    check(read("year;flow\n1990;1.120\n1991;963\n", decimal=","), [1990, 1991], [1120, 963])
    check(read("y;t\n1990;-7,6\n1991;-3,442\n"), [1990, 1991], [-7.6, -3.442])
    dated = "date,t\n01/02/2020,1\n01/03/2020,2\n"
    check(read(dated, dayfirst=True), [2020 + 1 / 12, 2020 + 2 / 12], [1, 2])
    check(read(dated, dayfirst=False), [2020 + 1 / 366, 2020 + 2 / 366], [1, 2])
    check(read("1990,1\n1990,2\n1991,5\n", repeats="mean"), [1990, 1991], [1.5, 5])


def test_absent_years_are_gaps_and_early_years_work(read):
    series = read(
        "AD,Full-flowering date (DOY),Full-flowering date\n812,92,401\n815,105,415\n816,96,406\n"
    )
    check(series, range(812, 817), [92, NAN, NAN, 105, 96])


def test_remark_after_a_blank_separated_row(read):
    text = "".join(f"{year} 1.5\n" for year in range(1990, 2010)) + "2010 2.5 Provisional\n"
    check(read(text), range(1990, 2011), [1.5] * 20 + [2.5])


def test_three_digit_values_are_not_taken_for_years(read):
    check(read("850,1990\n900,1991\n"), [1990, 1991], [850, 900])


def test_fixed_width_blank_stays_in_its_column(read):
    series = read("year    a    b\n1990  1.5  7.5\n1991       8.5\n1992  2.5  9.5\n", value="a")
    check(series, [1990, 1991, 1992], [1.5, NAN, 2.5])


@pytest.mark.parametrize(
    "spelling",
    [
        "{y}-{m:02}",
        "{y}/{m:02}",
        "{y}{m:02}",
        "{y}.{m:02}",
        "{m}/{y}",
        "{name} {y}",
        "15.{m}.{y}",
        "{y}-{m:02}-16T12:00:00Z",
        "{y},{m}",
        "{y},{m},{mid:.4f}",
        "{mid:.3f}",
    ],
)
def test_monthly_times(read, spelling):
    times = 1659 + np.arange(24) / 12
    cells = [
        spelling.format(y=int(t), m=i % 12 + 1, name=MONTH_NAMES[i % 12], mid=t + 1 / 24)
        for i, t in enumerate(times)
    ]
    values = np.arange(24) + 0.5
    check(read("".join(f"{t},{v}\n" for t, v in zip(cells, values, strict=True))), times, values)


def test_year_and_month_columns_by_name(read):
    rows = "2000,11,2000.875,370.5,370.1,0.2\n2000,12,2000.958,371.5,370.2,0.2\n"
    series = read("year,month,decimal date,average,deseasonalized,unc\n" + rows)
    check(series, [2000 + 10 / 12, 2000 + 11 / 12], [370.5, 371.5])


def test_year_by_month_with_repeated_headers(read):
    header = f"Year {' '.join(MONTH_NAMES)} J-D DJF Year\n"
    text = f"Title\n{header}2000{' 1' * 12} 1 *** 2000\n\n{header}2001{' 2' * 12} 2 2 2001\n"
    text += f"2002 3 3{' ****' * 10} 3 3 2002\nDivide by 100 for degrees.\n"
    check(read(text), [2000, 2001], [1, 2])
    assert "left out 2002" in read(text).reading
    check(read(text, value="j-d"), [2000, 2001, 2002], [1, 2, 3])
    check(read(text, value="monthly"), 2000 + np.arange(26) / 12, [1] * 12 + [2] * 12 + [3] * 2)


def test_coverage_rows_reveal_unfinished_months(read):
    text = f"2000{' 0.000' * 12} 0.000\n2000{' 80' * 12}\n"
    text += f"2001 0.500{' 0.000' * 11} 0.500\n2001 80{' 0' * 11}\n"
    check(read(text), [2000], [0])
    check(read(text, value="monthly"), 2000 + np.arange(13) / 12, [0] * 12 + [0.5])


def test_months_without_an_annual_column(read):
    series = read(f"2000 2001\n2000{' 1.5' * 12}\n2001{' 2.5' * 12}\n-99.99\nIndex from 1948\n")
    check(series, 2000 + np.arange(24) / 12, [1.5] * 12 + [2.5] * 12)


def test_wide_table_without_header_is_not_taken_for_months(read):
    text = "".join(f"{year}{' 1.5' * 12} 7.5\n" for year in (2000, 2001, 2002))
    with pytest.raises(ts.InputError, match="not an annual mean"):
        read(text)
    check(read(text, value=2), [2000, 2001, 2002], [1.5] * 3)


@pytest.mark.parametrize(
    "dates",
    [("20000301", "20010301"), ("2000-03-01", "2001-03-01"), ("1 Mar", "March 1")],
)
def test_dates_become_days_of_the_year(read, dates):
    # 1 March follows 31 + 29 days in a leap year, and 31 + 28 otherwise.
    series = read("year;bloom\n2000;{}\n2001;{}\n2002;-\n".format(*dates))
    check(series, [2000, 2001], [61, 60])


@pytest.mark.parametrize(
    "content",
    [
        "winter,closed\n1854-55,18 Dec\n1855-56,5 Jan\n",
        "winter,closed\n1854-55,1854-12-18\n1855-56,1856-01-05\n",
        "year,closed\n1854,1854-12-18\n1856,1856-01-05\n",
        "date\n1854-12-18\n1856-01-05\n",
        "year,month,day\n1854,12,18\n1856,1,5\n",
    ],
)
def test_days_run_on_across_new_year(read, content):
    # 18 December is day 365 - 13, and 5 January is day 365 + 5.
    check(read(content), [1854, 1855], [352, 370])


STATIONS = "PEP_ID;BBCH;YEAR;DAY\n7;60;2000;100\n7;11;2000;80\n7;60;2001;99\n3;60;2001;110\n"


def test_stations_and_phases(read):
    with pytest.raises(ts.InputError, match=r"BBCH mixes 60, 11.*where="):
        read(STATIONS)
    series = read(STATIONS, where={"bbch": "60"})
    assert series.PEP_ID.values.tolist() == [3, 7]
    check(series, [2000, 2001], [[NAN, 110], [100, 99]])
    both = read(STATIONS, by=["pep_id", 2], where={"BBCH": [11, 60]})
    assert both.series.values.tolist() == ["3 / 60", "7 / 11", "7 / 60"]
    assert both.BBCH.values.tolist() == [60, 11, 60]


def test_station_names_stay_as_written(read):
    text = "site,lat,year,t\nNA,1.5,2000,1\nZürich,2.5,2000,2\n=1+1,3.5,2000,3\n"
    series = read(text.encode("cp1252"))
    assert series.site.values.tolist() == ["=1+1", "NA", "Zürich"]
    assert series.lat.values.tolist() == [3.5, 1.5, 2.5]


def test_wide_tables_are_batches(read):
    text = "Time,Fraction of area,Realization 1,Realization 2\n2000,0.5,1,2\n2001,0.5,3,4\n"
    for value in (None, "all", [3, "realization 2"]):
        series = read(text, value=value)
        assert series.dims == ("series", "time")
        check(series, [2000, 2001], [[1, 3], [2, 4]])


def test_years_across_the_top(read):
    series = read("Country,2000,2001,2002,2003\nA,1,2,3,4\nB,5,,7,8\n")
    check(series, range(2000, 2004), [[1, 2, 3, 4], [5, NAN, 7, 8]])


@pytest.mark.parametrize(
    "limit", ["FILE_BYTES", "TABLE_LINES", "TABLE_COLUMNS", "TABLE_CELLS", "ARRAY_VALUES"]
)
def test_limits_are_stated(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(ts.InputError, match="over the limit of 1 "):
        read(CLEAN)


def test_a_guessed_encoding_is_named_with_its_remedy(tmp_path):
    (tmp_path / "t.csv").write_bytes("year,Łódź\n2000,1\n2001,2\n2002,4".encode("cp1250"))
    assert (
        "read as cp1252; if names look wrong, set encoding=" in ts.load(tmp_path / "t.csv").reading
    )
    assert ts.load(tmp_path / "t.csv", encoding="cp1250").name == "Łódź"


@pytest.mark.parametrize("fill", [32767, -32767, -9999.99, -99999.9, -1e20, -9])
def test_common_fill_values_are_gaps(tmp_path, fill):
    values = [fill, 104, 119, fill, 97, 110]
    (path := tmp_path / "days.csv").write_text(
        "year,day\n" + "".join(f"{2000 + n},{value}\n" for n, value in enumerate(values))
    )
    assert ts.load(path).dropna("time").values.tolist() == [104, 119, 97, 110]


def test_a_frost_of_nine_degrees_is_kept(tmp_path):
    (path := tmp_path / "frost.csv").write_text("year,low\n2000,-9\n2001,-1\n2002,1\n2003,0\n")
    assert ts.load(path).values.tolist() == [-9, -1, 1, 0]
