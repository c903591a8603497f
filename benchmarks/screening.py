"""What the wafer step stops and costs: python -m benchmarks.screening DATA [PART...]

DATA is the folder of public data. Needs catboost. Each peer's cut is set on the very dies that it
is judged on, to lose as many good ones as chipqa did.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.covariance import LedoitWolf
from sklearn.ensemble import IsolationForest
from threadpoolctl import threadpool_limits

import chipqa
from benchmarks.reading import write_stdf
from chipqa.core.identity import Coded
from chipqa.core.verdicts import Verdicts
from chipqa.training.simulation import DEFECTS, lot_with_defects, training_chips
from chipqa.wafer.product import Product
from chipqa.wafer.screening import Runs, screen
from chipqa.wafer.units import judge

RUNS, TRAINING_LOTS, FRESH_LOTS, RETURNS = 5, 8, 20, 25
HTP_RETURNS = {"htp": [581, 619], "htp2": [28], "htp3": [32]}
COARSE = ("CONT", "IGSS0")  # mosfet_lots reads these in steps of about a sigma


def runs_of(model, chips):
    artifact = model.artifact
    return Runs.of(artifact.model, artifact.wafer_step, chips.with_tests_first(artifact.tests))


def judged(runs):
    return judge(Product("product", {"model": runs.wafer_step.trained_on}), [runs])


def screened(model, chips):
    return screen(runs_of(model, chips))


def robust(values):
    """In AEC-Q001's sigmas, and 0 where the IQR is."""
    first, median, third = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    return (values - median) / np.where(third > first, (third - first) / 1.35, np.inf)


def departures(chips):
    """Each die's sigmas from its wafer's median, and from that of its eight nearest dies."""
    wafers = chips.identity.numbered_by("lot", "wafer")
    places = np.transpose([chips.identity[axis].numbers() for axis in "xy"])
    plain, residuals = np.zeros((2, *chips.scores.shape))
    for wafer in np.unique(wafers):
        own = wafers == wafer
        scores, apart = chips.scores[own], places[own, None] - places[own]
        near = np.argsort(np.square(apart).sum(axis=2), kind="stable")[:, 1:9]
        plain[own], residuals[own] = (
            robust(scores),
            robust(scores - np.median(scores[near], axis=1)),
        )
    return plain, residuals


def label_free_peers(past, fresh):
    """By method, how suspect each fresh die is. Both sets hold only dies that passed."""
    centre, spread = past.scores.mean(axis=0), past.scores.std(axis=0)
    before, after = ((each.scores - centre) / spread for each in (past, fresh))
    plain, residuals = departures(fresh)
    peers = {
        "Dynamic PAT": np.abs(plain).max(axis=1),
        "Neighbour residuals": np.abs(residuals).max(axis=1),
        "Mahalanobis": LedoitWolf().fit(before).mahalanobis(after),
        "Isolation forest": -IsolationForest(random_state=0).fit(before).score_samples(after),
    }
    if "x" not in fresh.identity:
        del peers["Neighbour residuals"]
    return peers


def boosted_peers(past, fresh):
    from catboost import CatBoostClassifier

    peers = {}
    for name, inputs in (
        ("CatBoost", lambda chips: chips.scores),
        ("CatBoost, given those residuals", lambda chips: np.hstack(departures(chips))),
    ):
        model = CatBoostClassifier(verbose=False, allow_writing_files=False, thread_count=1)
        peers[name] = model.fit(inputs(past), past.good).predict_proba(inputs(fresh))[:, 0]
    return peers


def at_loss(suspicion, good, lost):
    """The dies rejected by the lowest cut that loses no more than `lost` good ones."""
    return suspicion > np.sort(suspicion[good])[-lost - 1]


def table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def run_parts(description, *parts):
    """Those that the command line names, on its folder of data."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(by_name)}; by default all")
    arguments = parser.parse_args()
    for name in arguments.parts or by_name:
        by_name[name](arguments.data)


def simulated_set(numbers, wafers, rate, kinds):
    lots, defects = zip(*(lot_with_defects(n, wafers, rate, kinds) for n in numbers), strict=True)
    return training_chips(lots), np.concatenate(defects)


def with_returns(chips, count):
    """Only so many of the latent failures come back. The others pass for good."""
    latent = np.flatnonzero(chips.label.good & chips.bad)
    bad = chips.label.bad.copy()
    bad[np.random.default_rng(0).choice(latent, min(count, len(latent)), replace=False)] = True
    return replace(chips, later=Verdicts(~bad, bad, "returned", "no"))


def simulated(options, rate, returns, kinds=DEFECTS):
    results, stated, fresh_loss, returned = {}, [], [], []
    for run in range(RUNS):
        first = 100 * (run + 1)
        past, _ = simulated_set(range(first, first + TRAINING_LOTS), 8, rate, kinds)
        past = with_returns(past, returns) if returns else replace(past, later=None)
        fresh, defects = simulated_set(range(first + 50, first + 50 + FRESH_LOTS), 3, 0.003, kinds)
        model, passed = chipqa.train(past, **options), fresh.label.good
        screening = screened(model, fresh)
        past, fresh, defects = past.take(past.label.good), fresh.take(passed), defects[passed]
        rejected = {"chipqa": ~screening.decisions.accepted[passed]}
        peers = label_free_peers(past, fresh) | (boosted_peers(past, fresh) if returns else {})
        lost = np.count_nonzero(rejected["chipqa"] & fresh.good)
        rejected |= {name: at_loss(each, fresh.good, lost) for name, each in peers.items()}
        for name, flags in rejected.items():
            shares = [flags[defects == kind].mean() for kind in range(len(kinds))]
            results.setdefault(name, []).append([*shares, flags[fresh.good].mean()])
        stated.append(model._run.wafer.losses.total.value)
        fresh_loss.append(f"{lost / fresh.good.sum():.3%}")
        returned.append(int(past.bad.sum()))
    print(f"Simulated, {options}; returns {returned}; stated loss {np.mean(stated):.3%}.")
    print(
        f"Loss by run: {fresh_loss}. Worst run: {np.min(results['chipqa'], axis=0)[:-1].round(2)}"
    )
    rows = ((name, np.mean(each, axis=0)) for name, each in results.items())
    table(
        ["Method", *kinds, "Good dies lost"],
        [
            [name, *(f"{share:.0%}" for share in mean[:-1]), f"{mean[-1]:.3%}"]
            for name, mean in rows
        ],
    )


def unlabelled(_):
    simulated({"screen": 0.005}, 0.0005, 0)


def labelled(_):
    simulated({"screen": 0, "escape_cost": 10}, 0.0003, RETURNS, DEFECTS[:3])


def clustered(_):
    simulated({"screen": 0, "escape_cost": 10}, 0.0002, RETURNS)


def htp(data):
    """Told of the returns; and then trained without them, beside the peers."""
    told, blind = [], []
    for name, parts in HTP_RETURNS.items():
        chips = chipqa.read(data / f"{name}.csv.gz")
        good = ~np.isin(np.arange(len(chips)) + 1, parts)
        labelled = replace(chips, label=Verdicts(good | True, good & False, "sold", "yes"))
        labelled = replace(labelled, later=Verdicts(good, ~good, "returned", "no"))
        labelled = replace(
            labelled, reading=replace(chips.reading, unlabelled=None, has_no_label=False)
        )
        rejected = ~screened(chipqa.train(labelled, screen=0.005), chips).decisions.accepted
        stopped, lost = rejected[~good].sum(), rejected[good].sum()
        told.append([name, f"{stopped} of {len(parts)}", f"{lost} of {good.sum()}"])
        for budget in 0.005, 0.01:
            past = chips.take(good)
            rejected = ~screened(chipqa.train(past, screen=budget), chips).decisions.accepted
            lost = int(rejected[good].sum())
            peers = label_free_peers(past, chips)
            found = [rejected, *(at_loss(each, good, lost) for each in peers.values())]
            blind.append([name, f"{budget:.1%}", lost, *(each[~good].sum() for each in found)])
    table(["Product", "Returns stopped", "Good parts lost"], told)
    table(["Product", "Budget", "Good parts lost", "chipqa", *peers], blind)


def moved(chips, random):
    """On each wafer, one passing die for each well-behaved test moves 9 robust sigma either way."""
    scores, flags = chips.scores.copy(), np.zeros(len(chips), np.bool_)
    tests = [at for at, test in enumerate(chips.tests) if test.name not in COARSE]
    wafers = chips.identity.numbered_by("lot", "wafer")
    for wafer in np.unique(wafers):
        rows = np.flatnonzero((wafers == wafer) & chips.good)
        first, third = np.quantile(chips.scores[rows], [0.25, 0.75], axis=0)
        for test, die in zip(tests, random.choice(rows, len(tests), replace=False), strict=True):
            shift = random.choice([-9, 9]) * (third - first)[test] / 1.35
            low, high = chips.tests[test].bounds
            # The limits must not be what stops it.
            inside = [s for s in scores[die, test] + np.array([shift, -shift]) if low <= s <= high]
            if inside:
                scores[die, test], flags[die] = inside[0], True
    return replace(chips, scores=scores), flags


def mosfet(data):
    files, rows, stopped = sorted((data / "mosfet_lots").iterdir()), [], {}
    for file in files:
        past, fresh = (chipqa.read(f, accept=1) for f in ([f for f in files if f != file], file))
        model = chipqa.train(past, screen=0.005)
        screening, good = screened(model, fresh), fresh.good
        lost = int((good & ~screening.decisions.accepted).sum())
        judgement = judged(screening.runs)
        held = sum(map(judgement.is_held, judgement.units))
        changed, flags = moved(fresh, np.random.default_rng(0))
        found = {"chipqa": ~screened(model, changed).decisions.accepted[flags]}
        before, after = (
            label_free_peers(past.take(past.good), c.take(good)) for c in (fresh, changed)
        )
        for name, each in after.items():
            found[name] = each[flags[good]] > np.sort(before[name])[-lost - 1]
        for name, each in found.items():
            stopped.setdefault(name, []).append(each)
        shares = model._run.wafer.losses.total.value, lost / good.sum(), found["chipqa"].mean()
        rows.append([file.stem, *(f"{s:.2%}" for s in shares), f"{held} of {len(judgement.units)}"])
    table(["Lot held out", "Stated loss", "Loss", "Moved dies stopped", "Wafers held"], rows)
    table(
        ["Method", "Moved dies stopped"],
        [[name, f"{np.concatenate(each).mean():.1%}"] for name, each in stopped.items()],
    )


def seconds(work):
    """Of the processor, at best."""
    times = []
    for _ in range(7):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def screening_seconds(model, chips):
    """The wafer step, with its bins and holds."""
    runs = runs_of(model, chips)

    def work():
        judgement = judged(replace(runs))  # a copy, as it keeps what it has worked out
        return judgement.screenings[0].bins, judgement.holds

    return seconds(work)


def speed(data):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        files = {"lot2.stdf.gz": data / "lot2.stdf.gz"}
        for dies, tests in ((2_000, 20), (2_000, 200), (20_000, 200), (2_000, 1_000)):
            files[f"{dies:,} simulated dies, {tests:,} tests"] = path = Path(
                folder, f"{dies}-{tests}"
            )
            write_stdf(path, dies, tests, False)
        for name, path in files.items():
            chips = chipqa.read(path)
            if "x" not in chips.identity:
                x, y = np.divmod(np.arange(len(chips)), round(len(chips) ** 0.5))
                places = {"x": x, "y": y, "site": (x % 2 + 2 * (y % 2)).astype(str)}
                fields = {field: Coded.of(cells.tolist()) for field, cells in places.items()}
                chips = replace(chips, identity=chips.identity.with_fields(**fields))
            ours = screening_seconds(chipqa.train(chips, screen=0.005), chips)
            reading = seconds(lambda path=path: chipqa.read(path))
            rows.append(
                [name, f"{1e3 * reading:.0f}", f"{1e3 * ours:.0f}", f"{ours / reading:.2f}"]
            )
    table(["Wafer", "Reading, ms", "Screening, ms", "Ratio"], rows)

    tests = ["MR", "HR", "HDI", "MR2"]
    chips = chipqa.read(data / "large_wafer.csv.gz", label="DEFECT", accept="OK", tests=tests)
    wafers = chips, chips.take(slice(len(chips) // 10))
    whole, tenth = (screening_seconds(chipqa.train(own, screen=0.005), own) for own in wafers)
    print(f"large_wafer: {1e3 * whole:.0f} ms, {whole / tenth:.1f} times a tenth of its dies.")


if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(__doc__, htp, mosfet, unlabelled, labelled, clustered, speed)
