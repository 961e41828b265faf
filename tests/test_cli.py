import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import trendscan as ts
from trendscan.analyses.false_discovery import false_discovery_share
from trendscan.cli import main


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Run a command in this process; return its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRENDSCAN_CACHE", "")

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["trendscan", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return " ".join((printed.err if code else printed.out).split())

    return run


def test_analyse_gives_the_verdict_a_figure_and_a_page(cli, tmp_path):
    printed = cli("analyse", "nile", "--plot", "a.png", "--report", "a.html", "-o", "a.nc")
    # Cobb (1978) dates the Nile's fall to 1899; the tests' numbers are in tests/golden.
    for words in ("evidence of a trend", "a shift in level", "in 1899", "-27.1", "slope -26"):
        assert words in printed
    assert "1871 to 1970: 100 values, 0 gaps" in printed
    assert "10^8 m^3 a decade (95% interval" in printed
    assert ts.open_result("a.nc").best_model == "step"
    assert Image.open("a.png").width > 1000
    page = (tmp_path / "a.html").read_text()
    for words in ("in 1899", "Zellner-Siow", "trendscan analyse nile --plot", "data:image/png"):
        assert words in page
    assert "http:" not in page.replace("http-equiv", "")


def test_forecast_names_its_outlier_and_crossing_in_the_users_units(cli):
    years = np.arange(1981, 2021)
    values = 0.1 * (years - 1981) + 0.05 * np.sin(years**2) + 50 * (years == 1999)
    pd.DataFrame({"year": years, "v": values}).to_csv("v.csv", index=False)
    model = ("--models", "linear", "--noise", "White", "--threshold", "4.95")
    printed = cli(
        "forecast", "v.csv", *model, "--units", "mm", "--label", "Rain", "--report", "f.html"
    )
    # The line reaches 4.95 midway between 2030 and 2031.
    for words in ("forecast for 2050 is 6.", "in 1999", "above 4.95 mm", "does is 2031"):
        assert words in printed


@pytest.mark.slow
def test_many_series_get_a_row_each_and_their_names_stay_text(cli, tmp_path):
    names = ["=1+1", "<b>$\\x$", "[red]x", "flat"]
    flows = ts.load("nile").values
    columns = dict(zip(names, [flows, flows[::-1], np.sin(np.arange(100) ** 2), 1.0], strict=True))
    pd.DataFrame({"year": range(1871, 1971), **columns}).to_csv("many.csv", index=False)
    printed = cli("analyse", "many.csv", "--value", "all", "--report", "r.html", "-o", "r.csv")
    assert "2 of 3 series show a trend" in printed
    assert "Not analysed: 1 constant" in printed
    assert all(name in printed for name in names)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_a_batch_with_nothing_to_analyse_says_so(cli, tmp_path):
    (tmp_path / "~flat.csv").write_text("year,a,b\n2000,1,2\n2001,1,2\n2002,1,2")
    for command in ("analyse", "upticks"):
        printed = cli(command, "~flat.csv", "--value", "all", "--plot", "a.svg")
        assert "No series could be analysed." in printed


def test_false_discoveries_are_counted_as_they_occur():
    rng = np.random.default_rng(0)
    real = rng.random(40_000) < 0.2
    z = rng.normal(3 * real)
    log_factors = 3 * z - 4.5  # the exact likelihood ratio of Normal(3, 1) to Normal(0, 1)
    occurred = 1 - real[log_factors > np.log(3)].mean()
    assert false_discovery_share(log_factors) == pytest.approx(occurred, abs=0.012)


@pytest.mark.slow
def test_upticks_on_a_workbook_prints_the_classic_example_and_its_sweep(cli, golden):
    series = ts.load("hadcrut5", start=1960).to_series()
    series.to_excel("HadCRUT4-gl.xlsx", header=False)
    outputs = ("--plot", "u.pdf", "--animate", "u.gif", "--checkpoint", "kept")
    printed = cli("upticks", "HadCRUT4-gl.xlsx", "--from", "1973", "--to", "2013", *outputs)
    case = golden("upticks_octave")["cases"][1]
    for number in (case["proportion"], case["standard_error"], *case["prob_at_least_half"]):
        assert f"{number:.4f}" in printed
    assert "1,024 priors x 2,000 replicates" in printed
    assert "posteriors a second" in printed
    assert Image.open("u.gif").n_frames == case["n"]


def test_json_is_all_that_reaches_standard_output(cli):
    printed = json.loads(
        cli("evidence", "nile", "--prior", "Box(900, [50, 500], 2, 1e4)", "--json")
    )
    expected = ts.evidence(ts.load("nile"), prior=ts.priors.Box(900, [50, 500], 2, 1e4))
    np.testing.assert_allclose(printed["data_vars"]["log_evidence"]["data"], expected.log_evidence)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        # Cobb (1978) again.
        (["track", "nile", "--transition", "ChangePoint"], "greatest at time 1899"),
        (
            ["track", "--likelihood", "GaussianErrors(errors=limits(3, 4))", "--from", "2000"],
            "smoothed mean goes",
        ),
        # Weatherhead et al. (1998) give 20 years for this trend and noise.
        (["power", "--detector", "KnownNoise", "--n", "10:30", "--stopping"], "takes 20 years"),
        (
            [
                "power",
                "swiss-cherry",
                "--where",
                "station=Elm",
                "--slope=-0.2",
                "--n",
                "70",
                "--detector",
                "LeastSquares",
            ],
            "Simulated a trend of -0.2 days a year in the noises that the record's 64",
        ),
        (["sensitivity", "--analysis", "upticks", "--replicates", "0"], "depends on the prior"),
        (["run", "pandey-constant"], "The evidence is greatest at prior gamma 0.01"),
        (["run", "classic-upticks"], "0.8627"),
    ],
    ids=lambda given: " ".join(given[:2]) if isinstance(given, list) else "",
)
def test_each_command_prints_and_reports_its_answer(cli, tmp_path, arguments, words):
    assert words in cli(*arguments, "--report", "page.html")
    assert "<h2>Methods</h2>" in (tmp_path / "page.html").read_text()


def test_run_lists_the_bundled_scenarios(cli):
    assert "warming-surge When would a surge" in cli("run")


@pytest.mark.slow
@pytest.mark.long
def test_bench_saves_runs_and_compares_them(cli):
    assert "float32" in cli("bench", "--quick", "--workload", "mann_kendall", "-o", "old.json")
    run = ts.open_result("old.json")
    assert "jax" in run.versions
    assert run.error.sel(precision="float32") < 1e-2
    assert ((run.share_of_limit <= 1) | (run.noisy == 1)).all()
    assert "mann_kendall (" in run.shapes.values.ravel()[0]
    ts.save(run.assign(throughput=run.throughput * 2), "new.json")
    compared = ("bench", "--fail-below", "0.8", "--compare")
    assert "2.00 times as fast" in cli(*compared, "old.json", "new.json", "--plot", "b.svg")
    assert "old run: mann_kendall" in cli(*compared, "new.json", "old.json", code=1)


@pytest.mark.parametrize(
    ("table", "arguments", "words"),
    [
        (None, ["upticks", "absent.csv"], "absent.csv: no such file"),
        ("2000,1\n2001,high\n2002,3\n2003,2", ["upticks", "t.csv"], "'high'"),
        ("2000,1\n2001,2\n2001,3\n2003,2", ["upticks", "t.csv"], "2001"),
        ("2000,1\n2001,inf\n2002,3\n2003,2", ["upticks", "t.csv"], "inf"),
        ("2000,1\n2001,1\n2002,1\n2003,1", ["analyse", "t.csv"], "the series is constant"),
        ("2000,1\n2001,2", ["analyse", "t.csv", "-o", "t.csv"], "replace the input"),
        (None, ["upticks", "--prior", "Normal(0.5, -1)"], "sd is -1"),
        (None, ["upticks", "--sweep", "Normal([], 0.1)"], "mean is empty"),
        (None, ["analyse", "--device", "gpu:99"], "device"),
        (None, ["analyse", "--plot", "figure.doc"], "extension of figure.doc"),
        (None, ["analyse", "--where", "station"], "COLUMN=VALUE"),
        (None, ["power", "nile", "--sd", "1"], "FILE supplies the noise"),
        (None, ["analyse", "swiss-cherry", "--where", "station=Wattwil"], "mean 'Wattwil, SG'?"),
        (None, ["run", "swiss-chery"], "did you mean 'swiss-cherry'"),
    ],
)
def test_bad_input_gets_one_message(cli, tmp_path, table, arguments, words):
    (tmp_path / "t.csv").write_text(f"year,value\n{table}")
    message = cli(*arguments, code=2)
    assert message.startswith("trendscan: ")
    assert words in message
    assert (tmp_path / "t.csv").read_text() == f"year,value\n{table}"


def python(*arguments, cache="", **options):
    environment = {**os.environ, "TRENDSCAN_CACHE": str(cache)}
    return subprocess.Popen([sys.executable, *arguments], env=environment, **options)


def output_of(*arguments, **options):
    with python(
        *arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    ) as process:
        return process.communicate()[0]


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_a_full_disk_under_json_is_one_line():
    command = ("-m", "trendscan", "track", "nile", "--transition", "Static", "--json")
    with (
        Path("/dev/full").open("w") as full,
        python(*command, stdout=full, stderr=subprocess.PIPE, text=True) as process,
    ):
        printed = process.communicate()[1]
    assert printed == "trendscan: cannot write the output: No space left on device\n"


def test_help_imports_no_array_library():
    printed = output_of("-X", "importtime", "-m", "trendscan", "--help")
    assert "analyse" in printed
    assert not {"jax", "numpy"} & {line.split("|")[-1].strip() for line in printed.splitlines()}


@pytest.mark.slow
def test_the_program_cache_is_private_and_survives_damage(tmp_path):
    model = ("--likelihood", "Gaussian([800, 1100], 150)", "--transition", "Static")

    def run():
        return output_of("-m", "trendscan", "track", "nile", *model, cache=tmp_path / "cache")

    first = run()
    program = next((tmp_path / "cache").iterdir())
    assert program.parent.stat().st_mode & 0o777 == 0o700
    written = program.stat().st_mtime_ns
    assert (run(), program.stat().st_mtime_ns) == (first, written)
    program.write_bytes(program.read_bytes()[:-100])
    assert run() == first
    assert "ln Z = " in first


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.slow
def test_long_work_shows_a_bar_and_stops_on_ctrl_c():
    ours, theirs = os.openpty()
    arguments = ("power", "--detector", "LeastSquares", "--replicates", "2000000000")
    # A shell's background job inherits an ignored Ctrl-C.
    start = "import signal as s, trendscan.cli as c; s.signal(2, s.default_int_handler); c.main()"
    with python("-c", start, *arguments, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"Working" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    os.close(ours)


@pytest.mark.slow
@pytest.mark.long
def test_cubes_are_drawn_as_maps():
    flows = ts.load("nile")
    cube = flows * xr.DataArray([[1, -1], [np.nan, 2]], {"lat": [0.0, 5], "lon": [10.0, 15]})
    drawn = ts.plot(ts.analyse(cube))
    assert [(axes.get_xlabel(), axes.get_ylabel()) for axes in drawn.axes[:2]] == [
        ("lon", "lat")
    ] * 2
