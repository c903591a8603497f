"""A test station's side: python examples/station.py [URL]"""

import os
import sys
import time

import httpx


def decide(client: httpx.Client, chip: dict) -> dict:
    """Retrying is safe: a chip counts once, by its last decision."""
    for pause in (0.2, 1, 3, None):
        try:
            response = client.post("/predict", json=chip)
            if response.status_code == 200:
                return response.json()
            problem = response.text
            if response.status_code != 503:
                break  # the request is at fault, and would be again
        except httpx.TransportError as error:
            problem = repr(error)
        if pause:
            time.sleep(pause)
    # No answer is never an accept.
    return {"decision": "hold", "reason": problem}


if __name__ == "__main__":
    url = sys.argv[1] if len(sys.argv) > 1 else "http://localhost:8000"
    headers = {"X-API-Key": os.environ.get("CHIPQA_KEY", "")}
    with httpx.Client(base_url=url, headers=headers, timeout=5) as client:
        chip = {"scores": {"vref": 1.2, "idd": 310}, "chip_id": "A17", "lot": "L7"}
        answer = decide(client, chip)
        print(answer["decision"], answer["reason"])
