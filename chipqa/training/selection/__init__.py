"""Chooses the fitted tests, the feature map and lambda, and fits theta."""

from chipqa.training.selection.choice import Selection, select
from chipqa.training.selection.fitting import Fit
from chipqa.training.selection.search import LambdaPath, Progress
