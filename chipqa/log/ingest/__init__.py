"""Testers' files into the log: once each, or as they turn up in a folder."""

from chipqa.log.ingest.datalogs import Ingested, ingest
from chipqa.log.ingest.folders import files_under, watch

__all__ = ["Ingested", "files_under", "ingest", "watch"]
