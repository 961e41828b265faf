"""Saving results. Expected numbers are those put into the result."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

import trendscan as ts
from trendscan.atomic import replacing
from trendscan.io import export, results


@pytest.fixture
def result():
    return xr.Dataset(
        {
            "log_evidence": (("station", "prior"), [[0.1, np.nan], [np.inf, -np.inf]]),
            "n": ("station", [3, 4]),
            "flagged": ("station", [True, False]),
            "status": ("station", np.array(["", "too short"], object)),
            "density": ("grid", np.array([0.1, 0.2, 0.7], "float32"), {"units": "days"}),
            "threshold": 0.95,
            "verdict": "rising",
        },
        {"station": ["=1+1", "<b>ü"], "lat": ("station", [46.5, 47.5]), "grid": [0, 0.5, 1]},
        {"settings": '{"a": 1}', "seed": 7, "scale": 0.5, "rho": np.nan},
    )


@pytest.mark.parametrize("name", ["out.nc", "out.JSON"])
def test_results_open_again_identical(tmp_path, result, name):
    ts.save(result, tmp_path / name)
    again = ts.open_result(tmp_path / name)
    xr.testing.assert_identical(again, result)
    for variable in ("n", "flagged", "density"):
        assert again[variable].dtype == result[variable].dtype
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_json_is_strict(result):
    json.loads(results.to_json(result), parse_constant=pytest.fail)


@pytest.mark.parametrize("name", ["out.nc", "out.json"])
def test_newer_and_damaged_results_are_refused(tmp_path, result, monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr(results, "FORMAT_VERSION", 2)
        ts.save(result, tmp_path / name)
    with pytest.raises(ts.InputError, match=r"version 2.*upgrade"):
        ts.open_result(tmp_path / name)
    (tmp_path / name).write_text("[1")
    with pytest.raises(ts.InputError, match="cannot open"):
        ts.open_result(tmp_path / name)


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_a_batch_has_a_row_for_each_series(tmp_path, result, name, read):
    ts.save(result, tmp_path / name)
    table = read(tmp_path / name)
    assert table.n.tolist() == [3, 4]
    assert table.log_evidence_1.tolist() == [0.1, np.inf]
    assert table.threshold.tolist() == [0.95, 0.95]


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_other_tables_do_not_cross_dimensions(tmp_path, result, name, read):
    ts.save(result.drop_vars("status"), tmp_path / name)
    table = read(tmp_path / name)
    assert len(table) == 1 + 2 + 3 + 2 * 2
    assert table.n.dropna().tolist() == [3, 4]
    assert table.station.dropna().iloc[0] == ("'=1+1" if name == "a.csv" else "=1+1")


def test_workbook_keeps_text_as_text(tmp_path, result):
    ts.save(result, tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert book.sheetnames == ["summary", "station", "grid", "station x prior", "about"]
    assert (book["station"]["A2"].value, book["station"]["A2"].data_type) == ("=1+1", "s")


def test_workbook_row_limit(tmp_path, result, monkeypatch):
    monkeypatch.setattr(export, "XLSX_ROWS", 4)
    with pytest.raises(ts.InputError, match="limit of 4 rows"):
        ts.save(result, tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def test_inputs_are_never_replaced(tmp_path, result):
    source = tmp_path / "in.csv"
    source.write_text("data")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("in.csv", "soft.csv", "hard.csv"):
        with pytest.raises(ts.InputError, match="replace the input"):
            ts.save(result, tmp_path / name, inputs=["-", source])
    assert source.read_text() == "data"


def test_failed_write_keeps_the_old_file(tmp_path):
    target = tmp_path / "a.png"
    target.write_text("old")
    with pytest.raises(ts.InputError, match="No space"), replacing(target) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "cause"), [("a.txt", "format"), ("no/a.csv", "does not exist")])
def test_bad_output_paths(tmp_path, result, name, cause):
    with pytest.raises(ts.InputError, match=cause):
        ts.save(result, tmp_path / name)


DAYS = pd.date_range("2001-03-01", periods=3)
LABELS = {
    "dates": DAYS,
    "zones": DAYS.tz_localize("Europe/Zurich"),
    "plain dates": DAYS.date,
    "durations": DAYS - DAYS[0],
    "periods": DAYS.to_period("D"),
    "intervals": pd.interval_range(0, 300, 3),
    "categories": pd.CategoricalIndex(["low", "mid", "high"]),
    "bins": pd.cut([1, 5, 9], 3),
    "whole days": pd.to_timedelta([1, 2, 3], "D"),
    "a gap": np.array(["a", np.nan, "c"], object),
    "mixed": np.array([1, "1", None], object),
    "model dates": xr.date_range("2001", periods=3, calendar="360_day", use_cftime=True),
}
VALUES = np.random.default_rng(0).normal(size=(6, 8))


def saved_and_opened(result, folder):
    for name in ("a.csv", "a.xlsx", "a.parquet"):
        ts.save(result, folder / name)
    assert len(pd.read_csv(folder / "a.csv")) == result.status.size
    for name in ("a.json", "a.nc"):
        ts.save(result, folder / name)
        xr.testing.assert_identical(ts.open_result(folder / name), result)


@pytest.mark.parametrize("kind", LABELS)
def test_any_labels_open_again(tmp_path, kind):
    y = xr.DataArray(VALUES[:3], {"site": LABELS[kind]}, ("site", "time"))
    saved_and_opened(ts.least_squares(y), tmp_path)
    saved_and_opened(ts.least_squares(pd.DataFrame(VALUES[:3].T, columns=LABELS[kind])), tmp_path)


def test_a_stacked_cube_opens_again(tmp_path):
    cube = xr.DataArray(VALUES.reshape(2, 3, 8), {"y": [1.5, 2], "x": [*"abc"]}, ("y", "x", "time"))
    saved_and_opened(ts.least_squares(cube.stack(cell=["y", "x"])), tmp_path)


def test_variables_say_what_they_are():
    y = xr.DataArray(VALUES, dims=("site", "time"), attrs={"units": "day of year"})
    result = ts.least_squares(y)
    assert all(variable.long_name for variable in result.values())
    assert result.slope_lower.units == result.standard_error.units == "days year-1"
    assert (result.intercept.units, result.p_value.units) == ("day of year", "1")
    assert "units" not in ts.least_squares(VALUES).slope.attrs
