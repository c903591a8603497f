"""Sends the demo's datalogs to a server, as a prober would have: a batch for each wafer.

Usage: python examples/replay.py URL MODEL FILE...
"""

import csv
import sys
from itertools import groupby
from pathlib import Path

import httpx


def chips_in(path):
    _title, *lines = path.read_text().splitlines()
    for row in list(csv.DictReader(lines))[3:]:  # after the units and limits
        del row["result"]
        chip = {field: row.pop(field) for field in ("lot", "wafer", "site", "chip_id")}
        chip |= {field: int(row.pop(field)) for field in ("x", "y")}
        # A failed die has no scores after the test that stopped it.
        yield chip | {"scores": {test: float(cell) for test, cell in row.items() if cell}}


url, model, *files = sys.argv[1:]
with httpx.Client(base_url=url, params={"model": model}) as client:
    for path in map(Path, files):
        decisions = []
        for _, wafer in groupby(chips_in(path), key=lambda chip: chip["wafer"]):
            answer = client.post("/predict/batch", json={"chips": list(wafer)})
            decisions += [each["decision"] for each in answer.raise_for_status().json()["results"]]
        print(f"{path.name}: accepted {decisions.count('accept')} of {len(decisions)}")
