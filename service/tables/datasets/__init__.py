"""From tables to the chips to train on or to score."""
