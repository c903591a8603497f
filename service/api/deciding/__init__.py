"""From a request's bytes to its decisions and its answer's bytes. No input or output here."""
