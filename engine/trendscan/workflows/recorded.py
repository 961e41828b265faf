"""The settings that a result recorded, as arguments again."""

from typing import Any

from trendscan.io.migration import stored_settings

NAMESPACES = {
    "prior": "priors",
    "change_prior": "priors",
    "noise": "noise",
    "likelihood": "likelihoods",
    "transition": "transitions",
    "source": "simulate",
    "bootstrap": "simulate",
    "detector": "detectors",
}


def recorded_settings(attrs: dict[str, Any]) -> dict[str, Any]:
    settings = stored_settings(attrs)
    settings["analysis"] = settings.pop("of", None)
    return settings | ({} if attrs["seed"] == "none" else {"seed": attrs["seed"]})
