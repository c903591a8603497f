"""STDF V4 datalogs: a row for each part, and a column for each test."""

from service.tables.formats.stdf.datalog import Datalog, datalog_tables, is_stdf, read_stdf

__all__ = ["Datalog", "datalog_tables", "is_stdf", "read_stdf"]
