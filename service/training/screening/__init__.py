"""What a chip must pass before the regression: limits, required tests and the guard."""
