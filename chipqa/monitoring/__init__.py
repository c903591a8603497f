"""What the log says of the line: summaries, alarms and realised escapes."""
