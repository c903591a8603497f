"""Runs the app on uvicorn, with the settings that a factory needs and logs in JSON."""

import logging
import os
import signal
import socket
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from tempfile import TemporaryDirectory

import orjson
import uvicorn

from service.errors import InputError

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": f"{__name__}.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "INFO"},
}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage().encode(errors="backslashreplace").decode(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS},
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(entry, default=str).decode()


def check_address(host: str, port: int) -> None:
    """uvicorn would find out only after starting up, and say it among its logs."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except (OSError, UnicodeError, TypeError) as error:
        raise InputError(
            f"cannot listen on {host}:{port}: {error}; choose another --host or --port"
        ) from error


def run(host: str, port: int, workers: int) -> None:
    # uvicorn raises the signal again once it has finished the requests in flight.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if workers > 1:
            folder = stack.enter_context(TemporaryDirectory(prefix="chipqa-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        uvicorn.run(
            "service.main:app",
            host=host,
            port=port,
            workers=workers,
            http="service.api.protocol:FactoryProtocol",
            ws="none",
            lifespan="on",
            log_config=_LOGGING,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=25,
        )
