"""How parameters move in `track`."""

from trendscan.grid.transitions import (
    CauchyWalk,
    ChangePoint,
    Drift,
    Independent,
    InTurn,
    RandomWalk,
    Reset,
    Static,
    Together,
)

__all__ = [
    "CauchyWalk",
    "ChangePoint",
    "Drift",
    "InTurn",
    "Independent",
    "RandomWalk",
    "Reset",
    "Static",
    "Together",
]
