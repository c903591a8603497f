"""How often the alarms are false, and how soon they are true: python benchmarks/alarms.py

Simulated lines: each trains its own model, then runs on, and is checked as /metrics checks it.
"""

from statistics import median, quantiles

import numpy as np

from service.decisions.record import Decider, pack_columns
from service.decisions.stored import StoredRecord
from service.decisions.summary import ALARM_DECISIONS, summarize
from service.tables.chips import TestSpec, TrainingChips
from service.training.options import Options
from service.training.trainer import train

LINES, CHECKS, STEP = 40, 50, 10


def draw(random, chips, tests):
    """Normal scores, but for the last test: it is log-normal, as leakage currents are."""
    scores = random.normal(size=(chips, tests))
    scores[:, -1] = np.exp(0.7 * scores[:, -1])
    return scores


def trained(random, chips, tests, radius):
    scores = draw(random, chips, tests)
    good = np.hypot(scores[:, 0], np.log(scores[:, -1])) + random.normal(0, 0.1, chips) < radius
    measures = [TestSpec(f"test{number}") for number in range(tests)]
    return train(TrainingChips(measures, scores, good, "result", "pass"), Options()).artifact


def alarms(artifact, scores):
    scores, model = scores[-ALARM_DECISIONS:], artifact.model
    decider = Decider("", "", 0.5, model.tests)
    (record,) = pack_columns(decider, scores, model.decide(scores), {}, {})
    found = [(StoredRecord(0, *record[:-1]), range(len(scores))[::-1])]
    return {alarm.kind for alarm in summarize("", artifact, found).alarms}


def chips_until_drift_alarm(artifact, random, tests):
    scores = draw(random, ALARM_DECISIONS, tests)
    for chips in range(STEP, ALARM_DECISIONS, STEP):
        shifted = draw(random, STEP, tests)
        shifted[:, 0] += 1
        scores = np.concatenate([scores, shifted])
        if "drift" in alarms(artifact, scores):
            return chips
    return np.inf


def main():
    columns = "Training chips | Tests | Yield | False reject alarms | False drift alarms"
    print(f"| {columns} | Chips to see 1 sd: median | 95th percentile |\n{'| --- ' * 7}|")
    for chips, tests, radius in ((120, 2, 1.5), (2_000, 2, 1.5), (5_000, 2, 2.7), (2_000, 10, 2)):
        random, raised, delays, yields = np.random.default_rng(0), [], [], []
        for _ in range(LINES):
            artifact = trained(random, chips, tests, radius)
            yields.append(artifact.training.good / artifact.training.chips)
            raised += [
                alarms(artifact, draw(random, ALARM_DECISIONS, tests)) for _ in range(CHECKS)
            ]
            delays += [chips_until_drift_alarm(artifact, random, tests) for _ in range(5)]
        false = [np.mean([kind in each for each in raised]) for kind in ("reject_rate", "drift")]
        cells = f"{false[0]:.2%} | {false[1]:.2%} | {median(delays):.0f}"
        cells += f" | {quantiles(delays, n=20)[-1]:.0f}"
        print(f"| {chips:,} | {tests} | {np.mean(yields):.0%} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
