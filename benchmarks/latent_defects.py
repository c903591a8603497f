"""The share of latent failures that each method stops on fresh simulated wafers, at 1% overkill.

Needs catboost. Every method is trained on the same lots, labelled by burn-in, and judged on the
dies of other lots that pass every limit.
"""

import numpy as np
from catboost import CatBoostClassifier

from chipqa.training.evaluation import ranked
from chipqa.training.options import Options
from chipqa.training.simulation import simulated_lot, training_chips
from chipqa.training.trainer import train

OVERKILL = 0.01
RUNS, TRAINING_LOTS, FRESH_LOTS = 5, 4, 20


def in_spec(lots):
    """Scores, burn-in verdicts and wafer numbers of the dies that passed sort."""
    chips, passed = training_chips(lots), np.concatenate([lot.passed for lot in lots])
    return (
        chips.scores[passed],
        chips.good[passed],
        chips.identity.numbered_by("lot", "wafer")[passed],
    )


def sigmas(reference, scores):
    """AEC-Q001's distance: the most robust standard deviations that any one test is out."""
    first, median, third = np.quantile(reference, [0.25, 0.5, 0.75], axis=0)
    return (np.abs(scores - median) / ((third - first) / 1.35)).max(axis=1)


def suspicions(lots, fresh, wafers):
    """By method, how suspect each fresh die is."""
    scores, good, _ = in_spec(lots)
    dynamic = np.empty(len(fresh))
    for wafer in np.unique(wafers):
        dynamic[wafers == wafer] = sigmas(fresh[wafers == wafer], fresh[wafers == wafer])
    boosted = CatBoostClassifier(verbose=False, allow_writing_files=False).fit(scores, good)
    model = train(training_chips(lots), Options()).artifact.model
    return {
        "Limits alone": np.zeros(len(fresh)),
        "Part average testing, static": sigmas(scores[good], fresh),
        "Part average testing, wafer by wafer": dynamic,
        "CatBoost, with its defaults": boosted.predict_proba(fresh)[:, 0],
        "chipqa": 1 - ranked(model.decide(fresh)),  # what the guard refuses counts as overkill
    }


def main():
    stopped, latent = {}, 0
    for run in range(RUNS):
        numbers = 100 * (run + 1) + np.arange(TRAINING_LOTS + FRESH_LOTS)  # none is the demo's
        lots = list(map(simulated_lot, numbers))
        fresh, good, wafers = in_spec(lots[TRAINING_LOTS:])
        latent += np.count_nonzero(~good)
        for method, suspicion in suspicions(lots[:TRAINING_LOTS], fresh, wafers).items():
            rejected = suspicion > np.quantile(suspicion[good], 1 - OVERKILL)
            stopped.setdefault(method, []).append(rejected[~good].mean())
    print(f"{RUNS} runs; {latent:,} latent failures on the fresh wafers in all.\n")
    print("| Method | Latent failures stopped | Range over the runs |\n| --- | --- | --- |")
    for method, shares in stopped.items():
        print(f"| {method} | {np.mean(shares):.1%} | {min(shares):.1%} to {max(shares):.1%} |")


if __name__ == "__main__":
    main()
