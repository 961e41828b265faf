import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import trendscan as ts
from trendscan.workflows import scenario
from trendscan.workflows.expressions import evaluate

RESAMPLED = """
run = "power"
[data]
source = "flow.csv"
[settings]
source = "Bootstrap(data, model=linear)"
detector = "MannKendall"
replicates = 200
seed = 7
"""


def test_the_classic_scenario_gives_the_octave_numbers(golden):
    result = ts.run_scenario("classic-upticks")
    expected = [case["prob_at_least_half"] for case in golden("upticks_octave")["cases"][:2]]
    np.testing.assert_allclose(1 - result.prob_below, expected, atol=1e-12)


def test_pandeys_stand_in_values_have_his_two_sums():
    values = np.array(scenario.parse(scenario.bundled()["pandey-constant"]).data.values)
    np.testing.assert_allclose([values.sum(), values @ values], [254.55, 6484.96], atol=1e-6)


@pytest.mark.parametrize("name", scenario.bundled())
def test_bundled_scenarios_are_valid(name):
    study = scenario.Runnable(name)
    assert study.scenario.title
    assert study.settings().keys() - {"covariates"} == study.scenario.settings.keys()


@pytest.mark.parametrize("extension", ["nc", "json"])
def test_a_saved_result_reruns_to_the_same_numbers_on_the_same_data_only(tmp_path, extension):
    rows = [f"{1950 + n},{np.sin(n * n) + n / 30:.4f}" for n in range(30)]
    (tmp_path / "flow.csv").write_text("\n".join(["year,flow", *rows]))
    (tmp_path / "study.toml").write_text(RESAMPLED)
    result, saved = ts.run_scenario(tmp_path / "study.toml"), tmp_path / f"result.{extension}"
    assert (result.attrs["seed"], result.attrs["scenario"]) == (7, RESAMPLED)
    ts.save(result, saved)
    xr.testing.assert_identical(ts.run_scenario(saved), result)
    (tmp_path / "flow.csv").write_text("\n".join(["year,flow", *rows[1:]]))
    with pytest.raises(ts.InputError, match="checksum differs"):
        ts.run_scenario(saved)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('rnu = "power"', "'rnu' is unknown; did you mean 'run'"),
        ('run = "upticks"\n[data]\nsorce = "nile"', "did you mean 'source'"),
        ('run = "upticks"\n[settings]\ntreshold = 0.9', "did you mean 'threshold'"),
        ('run = "upticks"\n[settings]\nprior = "Normal(0.5, sdd=1)"', "did you mean 'sd'"),
        ('run = "upticks"\n[settings]\nprior = "Norml(0.5, 1)"', "did you mean 'Normal'"),
        ('run = "upticks"\n[settings]\nprior = "Normal(0.5)"', "missing.*'sd'"),
        ('run = "upticks"\n[settings]\ncheckpoint = "anywhere"', "'checkpoint' is unknown"),
        ('run = "upticks"\n[data]\nstart = "soon"', "start.* is 'soon'"),
        ('run = "track"', "needs the setting 'likelihood'"),
        ('run = "uptick"', "'run' is 'uptick'"),
        ("run = upticks", "not valid TOML"),
        pytest.param("title = " + "9" * 5000, "not valid TOML", id="endless integer"),
        ('run = "upticks"\n[data]\nsource = "~nobody-here/x"', "no such file"),
        ('run = "upticks"\n[data]\nvalues = [1, 2]\nstart = ' + "9" * 30, "start.* is 999"),
        ('run = "upticks"\n[data]\nvalues = [1, 2]\nend = 1', "leave out data.end"),
        ('run = "upticks"\n[data]\nwindows = [[2000, 1900]]', "first year first"),
        ('run = "sensitivity"\n[settings]\nties = "data()"', "data is unknown"),
    ],
)
def test_faults_are_named(tmp_path, text, words):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ts.InputError, match=words):
        ts.run_scenario(tmp_path / "study.toml")


def test_expressions_spell_what_python_would():
    prior = evaluate("prior", "mixture([normal(-1, sd=2), Uniform()], weights=(1, 3))")
    assert (prior.parts[0].mean, prior.parts[0].sd, prior.weights.tolist()) == (-1, 2, [1, 3])
    assert evaluate("n", "10:20:5") == range(10, 21, 5)
    assert evaluate("rho", "0, .5") == [0, 0.5]
    assert evaluate("rho", "linspace(0, 0.6, 7)")[3] == 0.3
    detector = evaluate("detector", "Upticks(Beta(2, 3), direction=up)")
    assert (detector.prior.b, detector.direction) == (3, "up")


@pytest.mark.parametrize(
    "text",
    ["open('made', 'w')", "np.pi", "9**9", "[x for x in y]", "Normal(**{})", "(" * 500, "9" * 400,
     "Custom(abs)", "Normal(linspace(0, 1, 1e12), 1)", "linspace(-1e308, 1e308, 3)"],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_expressions_are_never_run(text):
    with pytest.raises(ts.InputError, match=r"^prior "):
        evaluate("prior", text)


def test_settings_are_recorded_as_json():
    settings = json.loads(ts.run_scenario("classic-upticks").attrs["settings"])
    assert settings["prior"]["Normal(0.6, 0.05)"] == {"kind": "Normal", "mean": 0.6, "sd": 0.05}


@pytest.mark.parametrize("extension", ["nc", "json"])
def test_results_stored_in_format_1_still_open_and_rerun(extension):
    path = Path(__file__).parent / "stored" / f"result-format-1.{extension}"  # never rewrite these
    stored, again = ts.open_result(path), ts.run_scenario(path)
    assert stored.status == "ok"
    xr.testing.assert_allclose(stored.log_evidence, again.log_evidence.sel(stored.coords))


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        ('run = "upticks"\n[settings]\nprior = "Normal(0.5, 0.1)"', {"ties": "down"}),
        ('run = "sensitivity"\n[settings]\nreplicates = 9\npowers = []', {"grid": 51}),
        (
            RESAMPLED.replace("flow.csv", "nile"),
            {"detector": {"kind": "MannKendall", "level": 0.5}},
        ),
    ],
    ids=["a call's", "an analysis's", "a part's"],
)
@pytest.mark.slow
def test_a_saved_result_reruns_under_the_defaults_that_it_recorded(tmp_path, text, stated):
    (tmp_path / "study.toml").write_text(text)
    result = ts.run_scenario(tmp_path / "study.toml")
    settings = json.loads(result.settings)
    assert stated.keys() <= settings.keys()
    ts.save(result.assign_attrs(settings=json.dumps(settings | stated)), tmp_path / "earlier.json")
    assert json.loads(ts.run_scenario(tmp_path / "earlier.json").settings) == settings | stated


@pytest.mark.parametrize("run", ["analyse", "compare", "forecast", "slope", "sensitivity", "power"])
def test_results_of_release_0_1_0_open_and_give_their_own_numbers_again(run):
    path = Path(__file__).parent / "stored" / f"{run}-0.1.0.json"  # never rewrite these
    stored, again = ts.open_result(path), ts.run_scenario(path)
    assert stored.version == "0.1.0"
    xr.testing.assert_allclose(again[list(stored)], stored, rtol=1e-6, atol=1e-9)
