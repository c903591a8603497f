"""Chooses the fitted tests, the feature map and lambda, and fits theta."""

from service.training.selection.choice import Selection, select
from service.training.selection.fitting import Fit
from service.training.selection.search import LambdaPath, Progress

__all__ = ["Fit", "LambdaPath", "Progress", "Selection", "select"]
