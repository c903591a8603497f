"""The same work for a scikit-learn server: the limits first, and then the regression."""

import numpy as np
from sklearn.base import BaseEstimator


class Limited(BaseEstimator):
    def __init__(self, low, high, fitted, pipeline):
        self.low, self.high, self.fitted, self.pipeline = low, high, fitted, pipeline

    def predict_proba(self, scores):
        in_spec = ((self.low <= scores) & (scores <= self.high)).all(axis=1)
        probabilities = self.pipeline.predict_proba(scores[:, self.fitted])
        return np.where(in_spec[:, None], probabilities, [1.0, 0.0])
