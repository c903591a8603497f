"""Brings the content of an earlier format's artifact up to today's, as it is read."""

from typing import Any

from service.store.artifact import version_of


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    if content["format"] == 1:
        # Format 1 required and fitted every test. Its spec limits cut the guard's box, so that a
        # chip beyond them is out_of_range: stating them as limits would change that reason.
        limits = [{"test": test} for test in content["feature_map"]["tests"]]
        content = content | {"format": 2, "limits": limits, "migrated_from": version_of(content)}
    return content
