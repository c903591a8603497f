"""From bytes to rows of text (delimited text, workbooks) or to typed columns (Parquet, STDF)."""

from collections.abc import Sequence

from chipqa.files.formats.archives import (
    copied,
    first_bytes,
    is_zip,
    members_before_damage,
    most_bytes,
    unpacked,
)
from chipqa.files.formats.columnar import is_parquet, read_frame, read_parquet
from chipqa.files.formats.delimited import Text
from chipqa.files.formats.stdf import (
    StdfFile,
    datalog_tables,
    is_stdf,
    names_before_damage,
    read_stdf,
)
from chipqa.files.formats.workbook import Sheet, visible_sheets

Pages = Sequence[Text | Sheet]  # one text, or a workbook's sheets
