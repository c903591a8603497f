"""Testers' files into the log: once each, or as they turn up in a folder."""

from chipqa.log.ingest.datalogs import Ingested, ingest, ingest_all
from chipqa.log.ingest.folders import files_under, watch
from chipqa.log.ingest.intake import Intake
from chipqa.log.ingest.wafers import Held, NotScreened, WaferEvent

__all__ = [
    "Held",
    "Ingested",
    "Intake",
    "NotScreened",
    "WaferEvent",
    "files_under",
    "ingest",
    "ingest_all",
    "watch",
]
