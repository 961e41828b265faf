"""The docs' examples run and print what they say, and every page is listed in the README."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from trendscan.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
TOKEN = r"-?\d+\.?\d*(?:e[-+]?\d+)?|\w+"
NEEDS_MORE = ("--scheduler", "--device", "trendscan bench")  # a cluster, a GPU or minutes
QUICK_SHELL_PAGES = ("methods.md", "segments.md")


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(examples(page, "sh")).replace("\\\n", " ").splitlines()
    found = [line for line in lines if line.startswith("trendscan ")]
    return [line for line in found if not any(need in line for need in NEEDS_MORE)]


def agree(printed, stated):
    """Words match, and numbers round to those that are stated."""
    try:
        return abs(float(printed) - float(stated)) <= 0.51 * 0.1 ** len(stated.partition(".")[2])
    except ValueError:
        return printed == stated


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_print_what_their_comments_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, wrong = {}, []

    def record(*values):
        printed.setdefault(sys._getframe(1).f_lineno, []).extend(values)

    names = {"__name__": "example", "print": record}
    for number, example in enumerate(examples(page), 1):
        printed.clear()
        exec(compile(example, f"{page.name}, example {number}", "exec"), names)
        for line, values in printed.items():
            code, _, comment = example.splitlines()[line - 1].partition("  # ")
            found, stated = (
                re.findall(TOKEN, text) for text in (" ".join(map(str, values)), comment)
            )
            if len(found) != len(stated) or not all(map(agree, found, stated, strict=True)):
                wrong.append(f"{code} prints {' '.join(found)}")
    assert not wrong, "\n".join(wrong)


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    years, values = np.arange(1981, 2021), np.random.default_rng(0).normal(100, 5, (4, 40)).round()
    pd.DataFrame({"year": years, "tmax": values[0]}).to_csv("my-file.csv", index=False)
    station = pd.DataFrame({"year": years, "tmin": values[0], "tmax": values[1]})
    station.to_csv("my-station.csv", index=False)
    sites = {"PEP_ID": np.repeat([1, 2, 3, 4], 40), "BBCH": 60, "YEAR": np.tile(years, 4)}
    pd.DataFrame(sites | {"DAY": values.ravel()}).to_csv("phenology.csv", index=False)
    grid = {"lat": [0.0, 5], "lon": [0.0, 5], "time": pd.to_datetime(years.astype(str))}
    xr.DataArray(values.reshape(2, 2, 40), grid, name="sst").to_netcdf("sst.nc")
    Path("my-study.toml").write_text(examples(ROOT / "docs/scenarios.md", "toml")[0])


@pytest.mark.slow
@pytest.mark.usefixtures("users_files")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, id=page.name, marks=[pytest.mark.long] * (page.name not in QUICK_SHELL_PAGES)
        )
        for page in filter(commands, PAGES)
    ],
)
def test_shell_examples_run(page):
    for command in commands(page):
        ran = CliRunner().invoke(
            app, shlex.split(command, comments=True)[1:], catch_exceptions=False
        )
        assert ran.exit_code == 0, command
        assert ran.output, command


def test_the_readme_quotes_what_the_first_command_prints():
    printed = " ".join(CliRunner().invoke(app, ["analyse"]).output.split())
    assert " ".join(examples(PAGES[0], "text")[0].split()) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages_are_listed_and_their_links_lead_somewhere(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text("utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
