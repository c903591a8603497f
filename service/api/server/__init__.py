"""Runs the app: uvicorn, the HTTP protocol, child processes and JSON logs."""
