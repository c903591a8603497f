"""Minimises the regularized log loss."""
