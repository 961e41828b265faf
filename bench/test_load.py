"""`ts.load` on a 100,000-row station table, beside `pandas.read_csv` and a pivot."""

import numpy as np
import pandas as pd
import pytest

import trendscan as ts

STATIONS, YEARS = 2_000, 50


@pytest.fixture(scope="module", params=["days", "temperatures"])
def station_table(request, tmp_path_factory):
    """Numbered stations with whole days, as in PEP725, or named ones with decimals."""
    values = np.random.default_rng(0).normal(110, 10, STATIONS * YEARS)
    stations = np.repeat(np.arange(1, STATIONS + 1), YEARS)
    are_days = request.param == "days"
    table = pd.DataFrame(
        {
            "station": stations if are_days else [f"Site {number:04}" for number in stations],
            "phase": 60,
            "year": np.tile(np.arange(1971, 1971 + YEARS), STATIONS),
            "value": values.astype(int) if are_days else (values / 10).round(2),
        }
    )
    path = tmp_path_factory.mktemp("load") / f"{request.param}.csv"
    table.to_csv(path, sep=";", index=False)
    return path


def with_trendscan(path):
    return ts.load(path, by="station")


def with_pandas(path):
    return pd.read_csv(path, sep=";").pivot(index="station", columns="year", values="value")


@pytest.mark.parametrize("reader", [with_trendscan, with_pandas])
def test_load_station_table(benchmark, station_table, reader):
    benchmark.group = f"load 100,000 rows of {station_table.stem}"
    values = np.asarray(benchmark(reader, station_table))
    benchmark.extra_info["mean"] = float(values.mean())
    np.testing.assert_allclose(values, with_pandas(station_table))
