"""chipqa against MLServer and FastAPI, on one core each: python benchmarks/serving.py

Needs Linux, two cores and wrk. The peers are installed from PyPI into benchmarks/.peers.
"""

import argparse
import json
import struct
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from serving_rig import HERE, Work, install_peers, result_of, serving

from service.api import limits
from service.store.repository import Repository

OURS, LOGGED, MLSERVER = "chipqa", "chipqa, log on", "MLServer"
SKLEARN, ONNX, BARE = "FastAPI, scikit-learn", "FastAPI, onnxruntime", "bare ASGI"
ONE, V2, BINARY, BATCH = "one chip", "V2 JSON", "V2 binary", "/predict/batch"
PROBABILITIES = "V2 binary, probabilities only"
V2_IDS, BINARY_IDS = "V2 JSON with ids", "V2 binary with ids"
INFER = "/v2/models/default/infer"

TARGETS = [  # ours, a peer's, and the ratio wanted
    ((OURS, ONE), (MLSERVER, ONE), 10),
    ((OURS, ONE), (ONNX, ONE), 2.5),
    ((OURS, ONE), (BARE, ONE), 0.3),
    ((OURS, V2), (MLSERVER, V2), 3),
    ((OURS, BINARY), (MLSERVER, V2), 10),
    ((OURS, PROBABILITIES), (MLSERVER, V2), 10),
    ((OURS, BATCH), (SKLEARN, BATCH), 10),
    ((LOGGED, ONE), (MLSERVER, ONE), 6),
    ((LOGGED, ONE), (ONNX, ONE), 1.5),
    ((LOGGED, V2_IDS), (MLSERVER, V2), 1.2),
    ((LOGGED, BINARY_IDS), (MLSERVER, V2), 1.2),
]

# Four decimals, as testers give them.
SCORES = np.random.default_rng(0).uniform(-0.7, 0.7, (1_000, 2)).round(4)


def dumps(value):
    return json.dumps(value, separators=(",", ":")).encode()


def chip(number):
    test1, test2 = SCORES[number % len(SCORES)].tolist()
    return {"scores": {"test1": test1, "test2": test2}, "chip_id": f"C{number:08}", "lot": "L4471"}


def tensors(scores, *, binary=False, first_id=None, **request):
    inputs = [{"name": "scores", "datatype": "FP64", "shape": list(scores.shape)}]
    data, raw = [scores.ravel().tolist()], [scores.tobytes()]
    if first_id is not None:
        inputs.append({"name": "chip_id", "datatype": "BYTES", "shape": [len(scores)]})
        data.append([f"C{first_id + number:08}" for number in range(len(scores))])
        raw.append(b"".join(struct.pack("<I", len(text)) + text.encode() for text in data[-1]))
    for tensor, values, packed in zip(inputs, data, raw, strict=True):
        tensor |= {"parameters": {"binary_data_size": len(packed)}} if binary else {"data": values}
    head = dumps({"inputs": inputs, "parameters": {"binary_data_output": binary}, **request})
    return (head + b"".join(raw), len(head)) if binary else (head, None)


def inference(scores, *, with_ids=False, **options):
    first_ids = range(0, 500_000, len(scores)) if with_ids else [None]
    bodies, lengths = zip(*(tensors(scores, first_id=n, **options) for n in first_ids), strict=True)
    return Work(INFER, bodies, lengths[0])


def plan():
    """MLServer is asked for the probabilities alone; chipqa, unless it says so, for all three."""
    one = Work("/predict", [dumps(chip(number)) for number in range(50_000)])
    batch = Work("/predict/batch", [dumps({"chips": [chip(number) for number in range(1_000)]})])
    proba = {"outputs": [{"name": "predict_proba"}], "parameters": {}}
    return {
        OURS: {
            ONE: one,
            V2: inference(SCORES),
            BINARY: inference(SCORES, binary=True),
            PROBABILITIES: inference(SCORES, binary=True, outputs=[{"name": "probability"}]),
            BATCH: batch,
        },
        MLSERVER: {ONE: inference(SCORES[:1], **proba), V2: inference(SCORES, **proba)},
        LOGGED: {
            ONE: one,
            V2_IDS: inference(SCORES, with_ids=True),
            BINARY_IDS: inference(SCORES, with_ids=True, binary=True),
        },
        ONNX: {ONE: one},
        SKLEARN: {ONE: one, BATCH: batch},
        BARE: {ONE: one},
    }


def probabilities(response):
    if length := int(response.headers.get("inference-header-content-length", 0)):
        accepts = len(SCORES) * (b'"accept"' in response.content[:length])
        return np.frombuffer(response.content, "<f8", len(SCORES), offset=length + accepts)
    answer = response.raise_for_status().json()
    if "outputs" not in answer:
        return [result["probability"] for result in answer.get("results", [answer])]
    outputs = {output["name"]: output["data"] for output in answer["outputs"]}
    return outputs.get("probability") or outputs["predict_proba"][1::2]


def train(folder):
    """28 weights, from simulated chips. Returns the right answers for SCORES."""
    random = np.random.default_rng(1)
    scores = random.uniform(-1, 1, (2_000, 2))
    good = (scores**2).sum(axis=1) + random.normal(0, 0.1, len(scores)) < 0.55
    np.savetxt(folder / "chips.csv", np.column_stack([scores, good]), "%g", ",")
    options = ["chips.csv", "--degree", "6", "--lambda", "1", "--scale", "none"]
    command = [Path(sys.executable).with_name("chipqa"), "train", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    artifact = Repository(folder / "model_artifacts", "default").load()
    (folder / "theta.json").write_text(json.dumps(artifact.theta))
    return artifact.model.decide(SCORES).probabilities


def measure(name, works, folder, expected, seconds, figures):
    with serving(name, folder) as server:
        figures[name, "start"].append(server.seconds_to_first_answer(works[ONE]))
        time.sleep(0.5)
        figures[name, "memory"].append(server.megabytes())
        for label, work in works.items():
            if name != BARE:
                found = probabilities(server.ask(work))
                np.testing.assert_allclose(
                    found, expected[: 1 if label == ONE else None], atol=1e-5
                )
            result_of(server.start_load(work, 32, 1))  # warming up
            figures[name, label].append(result_of(server.start_load(work, 32, seconds)))


def report(works, figures):
    print("\n| Server | Work | Requests/s | p99, ms |\n| --- | --- | --- | --- |")
    for name, labels in works.items():
        for label in labels:
            rate, p99 = (median(r[key] for r in figures[name, label]) for key in ("rate", "p99_ms"))
            print(f"| {name} | {label} | {rate:,.0f} | {p99:.1f} |")
    print("\n| Ours | Against | Ratio | Range | Target |\n| --- | --- | --- | --- | --- |")
    for ours, peer, target in TARGETS:
        ratios = [a["rate"] / b["rate"] for a, b in zip(figures[ours], figures[peer], strict=True)]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        pair = f"{': '.join(ours)} | {': '.join(peer)}"
        print(f"| {pair} | {median(ratios):.2f} | {spread} | {target} |")
    print("\n| Server | Idle MB | Of MLServer's | First answer, s | Of MLServer's |")
    print("| --- | --- | --- | --- | --- |")
    peer_memory, peer_start = (median(figures[MLSERVER, key]) for key in ("memory", "start"))
    for name in works:
        memory, start = (median(figures[name, key]) for key in ("memory", "start"))
        cells = (
            f"{memory:.0f} | {memory / peer_memory:.2f} | {start:.2f} | {start / peer_start:.2f}"
        )
        print(f"| {name} | {cells} |")


def report_stalls(one, folder, seconds):
    largest = dumps({"chips": [chip(number) for number in range(limits.MAX_CHIPS)]})
    backgrounds = {
        "nothing": None,
        f"batches of {limits.MAX_CHIPS:,}": Work("/predict/batch", [largest]),
        "the largest grids": Work(f"/boundary?resolution={limits.MAX_RESOLUTION}", [b""]),
    }
    print("\n| Server | Running meanwhile | Their rate/s | One chip p99, ms | /health p99, ms |")
    print("| --- | --- | --- | --- | --- |")
    for name in (OURS, LOGGED):
        with serving(name, folder) as server:
            server.seconds_to_first_answer(one)
            for label, heavy in backgrounds.items():
                if heavy:
                    server.ask(heavy).raise_for_status()
                running = [one, Work("/health", [b""]), *([heavy] if heavy else [])]
                loads = [server.start_load(work, 1, 2 * seconds) for work in running]
                chips, health, *rest = map(result_of, loads)
                rate = f"{rest[0]['rate']:.1f}" if rest else ""
                latencies = f"{chips['p99_ms']:.1f} | {health['p99_ms']:.1f}"
                print(f"| {name} | {label} | {rate} | {latencies} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    # Not in /tmp, which may be memory: the log must pay for a real disk.
    (HERE / ".peers").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=HERE / ".peers") as temporary:
        folder, works, figures = Path(temporary), plan(), defaultdict(list)
        expected = train(folder)
        install_peers(folder)
        for number in range(options.rounds):
            print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
            for name in works:
                measure(name, works[name], folder, expected, options.seconds, figures)
        report(works, figures)
        report_stalls(works[OURS][ONE], folder, options.seconds)


if __name__ == "__main__":
    main()
