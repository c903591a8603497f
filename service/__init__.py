"""Two thin front ends to the library: the `chipqa` command, and the HTTP API."""
