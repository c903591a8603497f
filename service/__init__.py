"""chipqa: decides from its test scores whether a microchip passes QA."""

__version__ = "0.1.0"
