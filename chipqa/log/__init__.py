"""The decision log, which `chipqa.open_log` opens. docs/decision-log.md describes its tables.

These four modules are plain data, for the front ends too. They load no database code.
"""

from chipqa.log import errors, query, record, results

__all__ = ["errors", "query", "record", "results"]
