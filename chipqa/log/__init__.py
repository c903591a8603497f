"""The decision log, which `chipqa.open_log` opens. docs/decision-log.md describes its tables.

These four modules are plain data, for the front ends too. A server with no log loads no other.
"""

from chipqa.log import errors, query, record, results

__all__ = ["errors", "query", "record", "results"]
