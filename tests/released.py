"""The analyses under the changelog's settings for 0.1.0's numbers, which reference.py defines."""

import trendscan as ts

MODELS = ("constant", "linear", "hinge", "step")


def noise(rho=None, **settings):
    return {
        "rho": rho,
        "noise": ts.noise.AR1() if rho is None else None,
        "outliers": "keep",
    } | settings


def compare(y, models=MODELS, **settings):
    return ts.compare(y, models, min_segment=3, **noise(**settings))


def forecast(y, until, models=MODELS, **settings):
    return ts.forecast(y, until, models, min_segment=3, **noise(**settings))


def slope(*arguments, **settings):
    return ts.slope(*arguments, **noise(**settings))


def bayes_factor(threshold=10, model="linear"):
    return ts.detectors.BayesFactor(threshold, model, min_segment=3, **noise())
