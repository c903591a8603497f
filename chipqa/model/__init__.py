"""From scores to decisions. Knows nothing of HTTP, files or SQL."""
