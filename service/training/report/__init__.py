"""A training run in words, for the terminal, and as one HTML page with tables and plots."""

from service.training.report.page import Report
from service.training.report.summary import facts, remarks, risks

__all__ = ["Report", "facts", "remarks", "risks"]
