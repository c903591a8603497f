"""The wafer step on logged chips: its decisions, its holds and its maps."""
