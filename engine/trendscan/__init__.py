"""Bayesian trend detection for climate and phenology series."""

from trendscan.errors import InputError

# Names load on first use, so that `trendscan --help` does not wait for JAX.
lazy import trendscan.detectors as detectors
lazy import trendscan.likelihoods as likelihoods
lazy import trendscan.noise as noise
lazy import trendscan.priors as priors
lazy import trendscan.simulate as simulate
lazy import trendscan.transitions as transitions
lazy import trendscan.trends as trends
lazy from trendscan.analyses.analyse import analyse
lazy from trendscan.analyses.check_fit import check_fit
lazy from trendscan.analyses.compare.call import compare
lazy from trendscan.analyses.evidence.call import evidence
lazy from trendscan.analyses.forecast import forecast
lazy from trendscan.analyses.least_squares import least_squares
lazy from trendscan.analyses.mann_kendall import mann_kendall
lazy from trendscan.analyses.pandey import pandey_published_log_evidence
lazy from trendscan.analyses.pool.call import pool
lazy from trendscan.analyses.segments.call import segments
lazy from trendscan.analyses.serial_tests import (
    gls,
    hamed_rao,
    pettitt,
    prewhitened,
    seasonal_mann_kendall,
)
lazy from trendscan.analyses.slope.call import slope
lazy from trendscan.analyses.track.call import track
lazy from trendscan.analyses.upticks.call import upticks
lazy from trendscan.io.load import load
lazy from trendscan.io.results import open_result, save
lazy from trendscan.montecarlo.power.call import power
lazy from trendscan.montecarlo.sensitivity.call import sensitivity
lazy from trendscan.report.figures import animate, plot
lazy from trendscan.report.page import write_report
lazy from trendscan.series.aggregate import aggregate
lazy from trendscan.workflows.scenario import run_scenario

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "aggregate",
    "analyse",
    "animate",
    "check_fit",
    "compare",
    "detectors",
    "evidence",
    "forecast",
    "gls",
    "hamed_rao",
    "least_squares",
    "likelihoods",
    "load",
    "mann_kendall",
    "noise",
    "open_result",
    "pandey_published_log_evidence",
    "pettitt",
    "plot",
    "pool",
    "power",
    "prewhitened",
    "priors",
    "run_scenario",
    "save",
    "seasonal_mann_kendall",
    "segments",
    "sensitivity",
    "simulate",
    "slope",
    "track",
    "transitions",
    "trends",
    "upticks",
    "write_report",
]
