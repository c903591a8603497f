"""From bytes to rows: delimited text, workbooks, Parquet and STDF."""
