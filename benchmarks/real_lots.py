"""The budget and the holds on real products: python -m benchmarks.real_lots DATA [PART...]

DATA is the folder of public data. Each lot, or each half of a product's only lot or file, is
screened by a model of the rest.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from unittest.mock import patch

import numpy as np

import chipqa
from benchmarks.screening import judged, run_parts, screened, table
from chipqa.training.wafer.cuts import Tails

MAVERICK = "FA55-5136"
LOTS = "mosfet_lots", "mosfet_lots_2"
HALVED = {
    "mosfet_probe": {"accept": 1, "exclude": ["DELTABV"]},
    "mosfet_probe_2": {"accept": 1},
    "lot?.stdf.gz": {},
    "final_test.csv": {},
    "FT5222.csv.gz": {},
    "subcontractor/dvds.xlsx": {},
    "subcontractor/rg.xlsx": {},
    "htp.csv.gz": {},
    "htp2.csv.gz": {},
    "htp3.csv.gz": {},
    "large_wafer.csv.gz": {"label": "DEFECT", "accept": "OK", "tests": ["MR", "HR", "HDI", "MR2"]},
}


def splits(data):
    """Each product's name, with chips to train on and chips to screen."""
    for name in LOTS:
        files = [file for file in sorted((data / name).iterdir()) if file.stem != MAVERICK]
        for file in files:
            others = [each for each in files if each != file]
            yield name, chipqa.read(others, accept=1), chipqa.read(file, accept=1)
    for name, options in HALVED.items():
        chips = chipqa.read(sorted(data.glob(name)), **options)
        wafers = chips.identity.numbered_by("lot", "wafer")
        order = wafers if wafers.any() else np.arange(len(chips))
        first = order <= order.max() / 2
        yield name, chips.take(first), chips.take(~first)
        yield name, chips.take(~first), chips.take(first)


def moved(chips, passing, sigmas):
    """One passing die in 25 moves so many of its wafer's robust sigmas, on one test, in spec."""
    random, wafers = np.random.default_rng(0), chips.identity.numbered_by("lot", "wafer")
    scores, flags = chips.scores.copy(), np.zeros(len(chips), np.bool_)
    for rows in (np.flatnonzero((wafers == wafer) & passing) for wafer in np.unique(wafers)):
        own = chips.scores[rows]
        tests = [at for at, each in enumerate(own.T) if len(np.unique(each[each == each])) > 12]
        for die in random.choice(rows, len(rows) // 25, replace=False):
            test = random.choice(tests)
            first, third = np.nanquantile(own[:, test], [0.25, 0.75])
            shift = random.choice([-sigmas, sigmas]) * (third - first) / 1.35
            low, high = chips.tests[test].bounds
            inside = [s for s in scores[die, test] + np.array([shift, -shift]) if low <= s <= high]
            if inside and shift:
                scores[die, test], flags[die] = inside[0], True
    return replace(chips, scores=scores), flags


def all_alike(_, least, *__):
    ones = {name: np.ones_like(own) for name, own in least.items()}
    return Tails(least, ones, {name: own * np.inf for name, own in ones.items()})


def budget(data):
    """Beside a plain held-out quantile, which gives every test and rule the same cut."""
    results = defaultdict(lambda: defaultdict(list))
    for name, past, fresh in splits(data):
        for share in 0.002, 0.005, 0.01:
            models = {"chipqa": chipqa.train(past, screen=share)}
            with patch.object(Tails, "of", all_alike):
                models["Plain quantile"] = chipqa.train(past, screen=share)
            for method, model in models.items():
                screening = screened(model, fresh)
                passing = screening.runs.chip_step.judged
                figures = [screening.rules.given[passing].mean()]
                for sigmas in 6, 9:
                    changed, flags = moved(fresh, passing, sigmas)
                    figures.append(1 - screened(model, changed).decisions.accepted[flags].mean())
                results[share, method][name].append(figures)
    rows = []
    for (share, method), products in results.items():
        loss, *stopped = np.mean([np.mean(each, axis=0) for each in products.values()], axis=0)
        each = [figures[0] for own in products.values() for figures in own]
        losses = (f"{figure:.2%}" for figure in (loss, *np.quantile(each, [0, 0.5, 0.9, 1])))
        rows.append([f"{share:.1%}", method, *losses, *(f"{figure:.0%}" for figure in stopped)])
    print(f"{len(each)} held-out parts of {len(products)} products.")
    table(["Budget", "Cuts", "Mean loss", "Least", "Median", "9 in 10", "Most", "6", "9"], rows)
    for share in 0.005, 0.01:
        own = results[share, "chipqa"].items()
        rows = [[name, ", ".join(f"{each[0]:.2%}" for each in parts)] for name, parts in own]
        table(["Product", f"Losses at {share:.1%}"], rows)


def holds(data):
    rows = defaultdict(Counter)
    for name, past, fresh in splits(data):
        if "wafer" in fresh.identity:
            judgement = judged(screened(chipqa.train(past, screen=0.005), fresh).runs)
            rows[name]["Wafers"] += len(judgement.units)
            for unit in judgement.units:
                of_lot = [hold for hold in judgement.lot_holds if hold.lot == unit.unit.lot]
                rows[name].update({hold.cause for hold in (*unit.holds, *of_lot)})
                rows[name]["Held"] += judgement.is_held(unit)
    columns = "Wafers", "Held", "shift", "bin", "yield", "test", "screen_loss"
    table(
        ["Product", *columns],
        [[name, *map(own.__getitem__, columns)] for name, own in rows.items()],
    )


def maverick(data):
    """Half of its wafers are in training with the other four lots, and the other half screened."""
    chips = chipqa.read(data / LOTS[0], accept=1)
    own = chips.identity["lot"].where(lambda lot: lot.startswith(MAVERICK))
    numbers, rows = chips.identity["wafer"].map(int).numbers(), []
    halves = {"1 to 12": numbers <= 12, "13 to 25": numbers > 12, "Odd": numbers % 2 == 1}
    for name, half in (halves | {"Even": numbers % 2 == 0, "None": numbers < 0}).items():
        model = chipqa.train(chips.take(~own | half), screen=0.005)
        judgement = judged(screened(model, chips.take(own & ~half)).runs)
        held = f"{sum(map(judgement.is_held, judgement.units))} of {len(judgement.units)}"
        rows.append([name, len(model._run.wafer.mavericks), held])
    table(["In training", "Wafers left out", "Others held"], rows)


if __name__ == "__main__":
    run_parts(__doc__, budget, holds, maverick)
