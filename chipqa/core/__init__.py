"""What every part shares: chips, their identity, tests and intervals. It needs only NumPy."""
