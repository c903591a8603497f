"""The decision log and its summaries."""
