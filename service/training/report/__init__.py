"""A training run in words and plots."""
