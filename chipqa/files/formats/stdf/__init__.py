"""STDF V4 datalogs: a row for each part, and a column for each test."""

from chipqa.files.formats.stdf.datalog import StdfFile, datalog_tables, is_stdf, read_stdf
from chipqa.files.formats.stdf.records import names_before_damage
