"""A training run as one HTML page, with tables and plots."""

from chipqa.training.report.page import Report
