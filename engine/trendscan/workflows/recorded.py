"""The settings that a result recorded, as arguments again."""

import json
from typing import Any

NAMESPACES = {
    "prior": "priors",
    "noise": "noise",
    "likelihood": "likelihoods",
    "transition": "transitions",
    "source": "simulate",
    "bootstrap": "simulate",
    "detector": "detectors",
}


def recorded_settings(attrs: dict[str, Any]) -> dict[str, Any]:
    settings = json.loads(attrs["settings"])
    settings["analysis"] = settings.pop("of", None)
    return settings | ({} if attrs["seed"] == "none" else {"seed": attrs["seed"]})
