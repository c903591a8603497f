"""A feature map turns a chip's scores into terms, and theta . terms is its log-odds of good."""

from service.model.polynomial import Polynomial
from service.model.splines import SplineMap

FeatureMap = Polynomial | SplineMap

MAX_TERMS = 2_000  # theta's covariance, which an artifact holds, is then 32 MB
