"""chipqa: decides from its test scores whether a microchip passes QA."""
