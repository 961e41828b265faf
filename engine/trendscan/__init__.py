"""Bayesian trend detection for climate and phenology series."""

from importlib import import_module
from typing import Any

from trendscan.errors import InputError

__version__ = "0.1.0"

# Names load on first use, so that `trendscan --help` does not wait for JAX.
_HOMES = {
    "upticks": "studies.upticks",
    "compare": "studies.compare",
    "slope": "studies.slope",
    "forecast": "studies.forecast",
    "check_fit": "studies.check_fit",
    "evidence": "studies.evidence",
    "pandey_published_log_evidence": "studies.evidence",
    "least_squares": "studies.classical",
    "mann_kendall": "studies.classical",
    "analyse": "studies.analyse",
    "track": "studies.track",
    "power": "studies.power",
    "sensitivity": "studies.sensitivity",
    "run_scenario": "workflows.scenario",
    "plot": "report.figures",
    "animate": "report.figures",
    "write_report": "report.page",
    "load": "io.load",
    "save": "io.results",
    "open_result": "io.results",
}
_NAMESPACES = ("priors", "likelihoods", "transitions", "simulate", "detectors")
__all__ = ["InputError", *_HOMES, *_NAMESPACES]


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return import_module(f"trendscan.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'trendscan' has no attribute {name!r}")
    return getattr(import_module(f"trendscan.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
