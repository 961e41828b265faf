"""A result as one self-contained HTML page."""

import base64
import io
import json
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

import jinja2
import xarray as xr

from trendscan.atomic import PathLike, replacing
from trendscan.report.drawing import styled
from trendscan.report.figures import plot
from trendscan.report.summaries import summarise
from trendscan.report.wording import reading


def _without_digest(described: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in described.items() if key != "digest"}


def write_report(
    result: xr.Dataset,
    path: PathLike,
    y: Any = None,
    *,
    command: str = "",
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write the verdict, figure, tables and methods as a page that needs no other file.

    Args:
        result: From any analysis that `plot` can draw.
        path: Where to write. The write is atomic.
        y: The series, to show in the figure.
        command: What reproduces the result. Without it, the page gives the settings.
        inputs: Paths that must not be replaced.
    """
    summary, image = summarise(result), io.BytesIO()
    with styled():
        plot(result.assign_attrs(title=""), y).savefig(image, format="png", dpi=170)
    settings = json.loads(result.attrs.get("settings", "{}"), object_hook=_without_digest)
    template = files("trendscan.report").joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        summary=summary,
        attrs=result.attrs,
        reading=reading(result),
        image=base64.b64encode(image.getvalue()).decode(),
        command=command or json.dumps(settings),
    )
    with replacing(path, inputs) as draft:
        draft.write_text(page, "utf-8", "backslashreplace")
