"""Trend models, by name."""

from trendscan.marginal.trend import TrendModel
from trendscan.models.trends.constant import Constant
from trendscan.models.trends.hinge import Hinge, TwoHinges
from trendscan.models.trends.linear import Linear
from trendscan.models.trends.smooth import Smooth
from trendscan.models.trends.step import Step, TwoSteps

MODELS: dict[str, TrendModel] = {
    model.name: model
    for model in (Constant(), Linear(), Hinge(), Step(), Smooth(), TwoHinges(), TwoSteps())
}
