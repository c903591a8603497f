"""chipqa against MLServer and FastAPI: python -m benchmarks.serving

Needs Linux, two cores, wrk and PostgreSQL's programs. The peers are installed into the
folder that the variable PEERS names, or else into benchmarks/.peers.
"""

import argparse
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import serving_products as products
from benchmarks import serving_rig as rig
from benchmarks.serving_rig import (
    BARE,
    LOGGED,
    MLSERVER,
    ONNX,
    OURS,
    PARSING,
    SKLEARN,
    Work,
)
from service.api import limits

ONE, V2, BINARY, BATCH = "one chip", "V2 JSON", "V2 binary", "/predict/batch"
IDS, VERDICTS = " with ids", " with verdicts"
TITLES = {
    "wide": "200 tests",
    "mixed": "200 tests, mixed",
    "linear": "200 tests, all fitted",
    "two": "2 tests",
}

# By case, which starts with its product: our server and its work, then a peer and its work.
COMPARISONS = {
    "wide-one-bare": (OURS, ONE, PARSING, ONE),
    "wide-one-mlserver": (OURS, ONE, MLSERVER, ONE),
    "wide-json-mlserver": (OURS, V2, MLSERVER, V2),
    "wide-binary-mlserver": (OURS, BINARY, MLSERVER, V2),
    "wide-batch-mlserver": (OURS, BATCH, MLSERVER, V2),
    "wide-one-logged-bare": (LOGGED, ONE, PARSING, ONE),
    "wide-one-logged-mlserver": (LOGGED, ONE, MLSERVER, ONE),
    "wide-json-logged-mlserver": (LOGGED, V2 + IDS, MLSERVER, V2),
    "wide-binary-logged-mlserver": (LOGGED, BINARY + IDS, MLSERVER, V2),
    "wide-batch-logged-mlserver": (LOGGED, BATCH, MLSERVER, V2),
    "mixed-one-bare": (OURS, ONE, PARSING, ONE),
    "mixed-json-mlserver": (OURS, V2, MLSERVER, V2),
    "mixed-binary-mlserver": (OURS, BINARY, MLSERVER, V2),
    "mixed-one-logged-bare": (LOGGED, ONE, PARSING, ONE),
    "mixed-one-verdicts": (OURS, ONE + VERDICTS, OURS, ONE),
    "mixed-batch-verdicts": (OURS, BATCH + VERDICTS, OURS, BATCH),
    "mixed-binary-verdicts": (OURS, BINARY + VERDICTS, OURS, BINARY),
    "linear-one-bare": (OURS, ONE, PARSING, ONE),
    "linear-binary-mlserver": (OURS, BINARY, MLSERVER, V2),
    "two-one-mlserver": (OURS, ONE, MLSERVER, ONE),
    "two-one-onnx": (OURS, ONE, ONNX, ONE),
    "two-one-bare": (OURS, ONE, BARE, ONE),
    "two-json-mlserver": (OURS, V2, MLSERVER, V2),
    "two-binary-mlserver": (OURS, BINARY, MLSERVER, V2),
    "two-batch-sklearn": (OURS, BATCH, SKLEARN, BATCH),
    "two-one-logged-mlserver": (LOGGED, ONE, MLSERVER, ONE),
    "two-binary-logged-mlserver": (LOGGED, BINARY + IDS, MLSERVER, V2),
}
CASES = [*COMPARISONS, "stalls", "postgres"]


def make_products():
    wide = products.wide("wide", every=10, degree=2)
    linear = products.wide("linear", every=1, degree=1)
    return {each.name: each for each in (wide, products.mixed(wide), linear, products.two_tests())}


def work_of(product, server, label):
    """MLServer is asked for the probabilities alone; chipqa for its three outputs."""
    if server == MLSERVER:
        chips = 1 if label == ONE else products.CHIPS
        return product.tensors(chips, outputs=[{"name": "predict_proba"}], parameters={})
    with_verdicts = VERDICTS in label
    if label.startswith(ONE):
        return product.one_chip(with_verdicts=with_verdicts)
    if label.startswith(BATCH):
        return product.batch(with_verdicts=with_verdicts)
    binary = label.startswith(BINARY)
    return product.tensors(binary=binary, with_ids=IDS in label, with_verdicts=with_verdicts)


def runs_of(case):
    """Ours and the peer's, as (server, product, work)."""
    product = case.partition("-")[0]
    ours, our_work, peer, peer_work = COMPARISONS[case]
    # A single tensor cannot leave scores out, and MLServer's work is the same on any chip.
    peer_product = "wide" if (product, peer) == ("mixed", MLSERVER) else product
    return (ours, product, our_work), (peer, peer_product, peer_work)


def probabilities(response):
    if length := int(response.headers.get("inference-header-content-length", 0)):
        after_accepts = length + products.CHIPS
        return np.frombuffer(response.content, "<f8", products.CHIPS, offset=after_accepts)
    answer = response.raise_for_status().json()
    if "outputs" not in answer:
        return [result["probability"] for result in answer.get("results", [answer])]
    outputs = {output["name"]: output["data"] for output in answer["outputs"]}
    return outputs.get("probability") or outputs["predict_proba"][1::2]


def check(server, work, product):
    """All give the same probabilities, wherever chipqa's guard lets its regression decide."""
    found = np.array(probabilities(server.ask(work)), float)
    expected = product.model.decide(product.scores[: len(found)]).probabilities
    decided = ~np.isnan(expected)
    assert decided.mean() > 0.85
    np.testing.assert_allclose(found[decided], expected[decided], atol=1e-5)


def measure(cases, by_name, folder, rounds, seconds):
    works, figures = defaultdict(dict), defaultdict(list)
    for run in dict.fromkeys(run for case in cases for run in runs_of(case)):
        name, product, label = run
        works[name][run] = work_of(by_name[product], name, label)
    firsts = {name: work_of(by_name["two"], name, ONE) for name in works}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for name, runs in works.items():
            with rig.serving(name, folder) as server:
                start = server.seconds_to_first_answer(firsts[name])
                time.sleep(0.5)
                figures[name].append({"start": start, "memory": server.megabytes()})
                for run, work in runs.items():
                    if name not in (BARE, PARSING):
                        check(server, work, by_name[run[1]])
                    figures[run].append(server.measure(work, seconds))
    return works, figures


def table(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def medians(rounds, *keys):
    return [median(each[key] for each in rounds) for key in keys]


def report(cases, works, figures):
    table("Case", "Ours", "Against", "Ratio", "Range", "By CPU time")
    for case in cases:
        ours, peer = runs_of(case)
        rounds = list(zip(figures[ours], figures[peer], strict=True))
        ratios = [a["rate"] / b["rate"] for a, b in rounds]
        by_cpu = median(b["cpu_us"] / a["cpu_us"] for a, b in rounds)
        names = [f"{server}: {label}" for server, _, label in (ours, peer)]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        row(f"`{case}`", *names, f"{median(ratios):.2f}", spread, f"{by_cpu:.2f}")

    table("Product", "Server", "Work", "Requests/s", "p99, ms", "CPU µs a request")
    runs = [run for each in works.values() for run in each]
    for run in sorted(runs, key=lambda run: list(TITLES).index(run[1])):
        rate, p99, cpu = medians(figures[run], "rate", "p99_ms", "cpu_us")
        row(TITLES[run[1]], run[0], run[2], f"{rate:,.0f}", f"{p99:.1f}", f"{cpu:,.0f}")

    table("Server", "Idle MB", "First answer, s")
    for name in works:
        memory, start = medians(figures[name], "memory", "start")
        row(name, f"{memory:.0f}", f"{start:.2f}")


def report_stalls(product, folder, seconds):
    one, health = product.one_chip(), Work("/health", [b""])
    backgrounds = {
        "nothing": None,
        f"batches of {limits.MAX_CHIPS:,}": product.batch(limits.MAX_CHIPS),
        "the largest boundaries": Work(f"/boundary?resolution={limits.MAX_RESOLUTION}", [b""]),
    }
    table("Server", "Running meanwhile", "Their rate/s", "One chip p99, ms", "/health p99, ms")
    for name in (OURS, LOGGED):
        with rig.serving(name, folder) as server:
            server.seconds_to_first_answer(one)
            for label, heavy in backgrounds.items():
                if heavy:
                    server.ask(heavy).raise_for_status()
                running = filter(None, [one, health, heavy])
                loads = [server.start_load(work, 1, 3 * seconds) for work in running]
                results = list(map(rig.result_of, loads))
                rate = f"{results[2]['rate']:.1f}" if heavy else ""
                row(name, label, rate, *(f"{each['p99_ms']:.1f}" for each in results[:2]))


def report_postgres(product, folder, seconds):
    """Each replica has a core, which it shares with the database and with wrk."""
    works = {label: work_of(product, LOGGED, label) for label in (ONE, BINARY + IDS)}
    table("Replicas", "Work, on 200 tests", "Requests/s", "Range", "p99, ms")
    with ExitStack() as stack:
        log, replicas = stack.enter_context(rig.postgres()), []
        for core in (rig.SERVER_CORE, rig.LOAD_CORE):
            replicas.append(stack.enter_context(rig.serving(LOGGED, folder, log=log, core=core)))
            replicas[-1].seconds_to_first_answer(works[ONE])
            for label, work in works.items():
                rates, tails = [], []
                for _ in range(3):
                    loads = [each.start_load(work, work.connections, seconds) for each in replicas]
                    results = list(map(rig.result_of, loads))
                    rates.append(sum(each["rate"] for each in results))
                    tails.append(max(each["p99_ms"] for each in results))
                spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
                row(len(replicas), label, f"{median(rates):,.0f}", spread, f"{median(tails):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choices = f"patterns, such as 'mixed-*', of: {' '.join(CASES)}"
    parser.add_argument("--cases", nargs="+", default=["*"], metavar="PATTERN", help=choices)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()
    cases = [case for case in CASES if any(fnmatch(case, each) for each in options.cases)]
    if not cases:
        parser.error(f"--cases takes {choices}")
    comparisons = [case for case in cases if case in COMPARISONS]
    # Not in /tmp, which may be memory: the log must pay for a real disk.
    rig.PEERS.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=rig.PEERS) as temporary:
        folder, by_name = Path(temporary), make_products()
        for product in by_name.values():
            product.save(folder)
        rig.install({OURS, *(run[0] for case in comparisons for run in runs_of(case))}, folder)
        if comparisons:
            measured = measure(comparisons, by_name, folder, options.rounds, options.seconds)
            report(comparisons, *measured)
        if "stalls" in cases:
            report_stalls(by_name["two"], folder, options.seconds)
        if "postgres" in cases:
            report_postgres(by_name["wide"], folder, options.seconds)


if __name__ == "__main__":
    main()
