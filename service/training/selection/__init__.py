"""Chooses the feature map and lambda, and fits theta."""
