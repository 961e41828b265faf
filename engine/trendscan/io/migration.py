"""The settings of a stored result, with the defaults that its release left unstated."""

import json
from typing import Any

MODELS_OF_0_1_0 = ["constant", "linear", "hinge", "step"]


def stored_settings(attrs: dict[str, Any]) -> dict[str, Any]:
    settings = json.loads(attrs["settings"])
    return _from_0_1_0(settings) if attrs.get("version") == "0.1.0" else settings


def _from_0_1_0(settings: dict[str, Any]) -> dict[str, Any]:
    analysis = settings.get("of", settings.get("analysis"))
    if analysis == "power":
        source = settings["source"]
        source = source | {"gaps": True} if source["kind"] == "Bootstrap" else source
        return settings | {"source": source, "detector": _detector(settings["detector"])}
    if settings["analysis"] in ("analyse", "compare", "forecast", "slope"):
        settings = settings | {"ensemble": False}
    if analysis == "slope":
        return settings | _narrow_noise(settings)
    if analysis in ("analyse", "check_fit", "compare", "forecast"):
        return {"models": MODELS_OF_0_1_0, "min_segment": 3} | settings | _narrow_noise(settings)
    return settings


def _narrow_noise(settings: dict[str, Any]) -> dict[str, Any]:
    noise = {"kind": "AR1"} if settings.get("rho") is None else None
    return {"noise": noise, "outliers": "keep"}


def _detector(recorded: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(recorded.get("kind"), str):
        return {label: _detector(one) for label, one in recorded.items()}
    if recorded["kind"] != "BayesFactor":
        return recorded
    model = MODELS_OF_0_1_0[1:] if recorded["model"] == "any" else recorded["model"]
    return recorded | _narrow_noise(recorded) | {"model": model, "min_segment": 3}
