"""The decision log and its outcomes. docs/decision-log.md describes the tables."""
