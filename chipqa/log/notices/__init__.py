"""Telling people when they are needed: events wait in the log until a webhook has them."""
