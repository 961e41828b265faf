"""Users' own names and settings in figures, pages and sheets."""

import warnings

import numpy as np
import pytest
from openpyxl import load_workbook

import trendscan as ts
from trendscan.report import drawing
from trendscan.report.figures import save_figure
from trendscan.report.wording import spec_text

Y = np.sin(np.arange(20.0))


def two_priors(*names):
    return ts.upticks(Y, dict.fromkeys(names, ts.priors.Beta(2, 2)), extras="posterior")


def test_a_label_that_starts_with_an_underscore_is_in_the_legend(tmp_path):
    drawn = ts.plot(two_priors("_mine", "yours"))
    shown = [one.get_text().lstrip("\u200b") for one in drawn.axes[0].get_legend().get_texts()]
    assert shown == ["_mine", "yours"]
    with warnings.catch_warnings(action="error"):
        save_figure(drawn, tmp_path / "figure.png")


def test_letters_that_no_font_has_get_one_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "WIDER_FONTS", [])
    with pytest.warns(UserWarning, match="install a font") as caught:
        save_figure(ts.plot(two_priors("京都", "大阪")), tmp_path / "figure.png")
    assert len(caught) == 1


def test_a_sheet_keeps_long_settings_whole(tmp_path):
    long = "0123456789" * 8000
    ts.save(two_priors("a", "b").assign_attrs(settings=long), tmp_path / "result.xlsx")
    rows = load_workbook(tmp_path / "result.xlsx")["about"].values
    assert "".join(value for name, value in rows if name == "settings") == long


def test_a_users_function_is_described_by_its_name():
    recorded = {"kind": "Custom", "statistic": {"name": "mine", "digest": "ab12"}, "digest": "cd34"}
    assert spec_text(recorded) == "Custom(statistic=mine)"
