"""Bayesian trend detection for climate and phenology series."""

from importlib import import_module
from typing import Any

from trendscan.errors import InputError

__version__ = "0.1.0"

# Names load on first use, so that `trendscan --help` does not wait for JAX.
_HOMES = {
    "load": "io.load",
    "save": "io.results",
    "open_result": "io.results",
}
__all__ = ["InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trendscan' has no attribute {name!r}")
    return getattr(import_module(f"trendscan.{_HOMES[name]}"), name)
