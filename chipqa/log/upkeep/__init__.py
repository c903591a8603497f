"""Migrating, backing up and pruning the log."""
