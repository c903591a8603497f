"""Testers' files into the log: once each, or as they turn up in a folder."""

from chipqa.log.ingest.intake import Event, Held, Intake, Trouble
from chipqa.log.ingest.reading import Ingested
from chipqa.log.ingest.watching import watch
from chipqa.log.wafers.handouts import MapChange
from chipqa.log.wafers.screening import NotScreened, Screened
