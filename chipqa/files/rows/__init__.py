"""From rows to a table, in two steps: propose a layout, and then read by it."""

from chipqa.files.rows.known import known_rows
from chipqa.files.rows.preamble import datalog_of as datalog_above
from chipqa.files.rows.preamble import stated as stated_above
from chipqa.files.rows.proposal import first_rows
from chipqa.files.rows.reader import TableReader, reader_of
from chipqa.files.rows.sheets import main_reader, page_readers, page_tables
from chipqa.files.rows.stated import as_stated, at_its_temperature, short_lot, with_short_lots
