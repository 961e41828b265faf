"""Bayesian trend detection for climate and phenology series."""

from importlib import import_module
from typing import Any

from trendscan.errors import InputError

__version__ = "0.2.0"

# Names load on first use, so that `trendscan --help` does not wait for JAX.
_HOMES = {
    "upticks": "analyses.upticks.call",
    "compare": "analyses.compare.call",
    "slope": "analyses.slope.call",
    "forecast": "analyses.forecast",
    "check_fit": "analyses.check_fit",
    "evidence": "analyses.evidence.call",
    "pandey_published_log_evidence": "analyses.pandey",
    "least_squares": "analyses.least_squares",
    "mann_kendall": "analyses.mann_kendall",
    "hamed_rao": "analyses.serial_tests",
    "prewhitened": "analyses.serial_tests",
    "seasonal_mann_kendall": "analyses.serial_tests",
    "pettitt": "analyses.serial_tests",
    "gls": "analyses.serial_tests",
    "analyse": "analyses.analyse",
    "segments": "analyses.segments.call",
    "pool": "analyses.pool.call",
    "track": "analyses.track.call",
    "power": "montecarlo.power.call",
    "sensitivity": "montecarlo.sensitivity.call",
    "run_scenario": "workflows.scenario",
    "plot": "report.figures",
    "animate": "report.figures",
    "write_report": "report.page",
    "aggregate": "series.aggregate",
    "load": "io.load",
    "save": "io.results",
    "open_result": "io.results",
}
_NAMESPACES = ("noise", "trends", "priors", "likelihoods", "transitions", "simulate", "detectors")
__all__ = ["InputError", *_HOMES, *_NAMESPACES]


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return import_module(f"trendscan.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'trendscan' has no attribute {name!r}")
    return getattr(import_module(f"trendscan.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
