"""How often the alarms are false, and how soon they are true: python benchmarks/alarms.py

Simulated lines: each trains its own model, then runs on, and is checked as /metrics checks it.
"""

from dataclasses import replace
from statistics import median

import numpy as np

from chipqa.core.identity import Identity
from chipqa.monitoring.alarms import ALARM_DECISIONS, Monitor
from chipqa.training.options import Options
from chipqa.training.simulation import simulated_lot, training_chips
from chipqa.training.trainer import train

LOTS, LINES, CHECKS, STEP = 60, 20, 50, 20
SHIFTED_TEST, LOST_YIELD = 12, 0.15  # vref, which is far from its limits


def training_set(lots, keep=None, *, with_wafers=True):
    """Labelled by sort alone, so that the model is its limits, and trains in a moment."""
    chips = replace(training_chips(lots), later=None)
    rows = np.arange(len(chips.good)) if keep is None else keep(chips)
    chips = chips.take(rows)
    return chips if with_wafers else replace(chips, identity=Identity(len(chips)))


def alarms(artifact, scores):
    monitor, scores = Monitor(artifact), scores[-ALARM_DECISIONS:][::-1]
    monitor.add(scores, ~artifact.model.decide(scores).accepted, np.zeros(len(scores), np.int64))
    return {alarm.test or alarm.kind for alarm in monitor.alarms()}


def delay(artifact, healthy, changed, alarm):
    """The changed chips that it takes to raise the alarm."""
    for chips in range(STEP, len(changed) + 1, STEP):
        if alarm in alarms(artifact, np.r_[healthy, changed[:chips]]):
            return chips
    return np.inf


def measure(random, make_training_set, line):
    def run(chips):
        start = random.integers(len(line) - chips)
        return line[start : start + chips].copy()

    raised, delays = [], []
    for _ in range(LINES):
        artifact = train(make_training_set(), Options()).artifact
        raised += [alarms(artifact, run(ALARM_DECISIONS)) for _ in range(CHECKS)]
        healthy, later = np.split(run(2 * ALARM_DECISIONS), 2)
        test, lossy = artifact.profiles[SHIFTED_TEST], later.copy()
        step = test.std * (np.arange(later.shape[1]) == SHIFTED_TEST)
        lossy[random.random(len(lossy)) < LOST_YIELD, 0] = 0.0  # a shorted contact
        changes = (later + step, test.name), (later + 2 * step, test.name), (lossy, "reject_rate")
        delays.append([delay(artifact, healthy, *change) for change in changes])
    false_rejects = np.mean(["reject_rate" in each for each in raised])
    false_drifts = np.mean([bool(each - {"reject_rate"}) for each in raised])
    medians = map(median, zip(*delays, strict=True))
    waits = (f"{chips:.0f}" if chips < np.inf else "not seen" for chips in medians)
    return f"{false_rejects:.1%} | {false_drifts:.1%} | {' | '.join(waits)}"


def main():
    random = np.random.default_rng(0)
    lots = [simulated_lot(number) for number in range(1, LOTS + 1)]
    past, line = lots[: LOTS // 2], np.concatenate([lot.scores for lot in lots[LOTS // 2 :]])
    mixed = random.permutation(line)

    def some_lots(count):
        return [past[at] for at in random.choice(len(past), count, replace=False)]

    def at_random(count):
        return training_set(
            past, lambda chips: random.choice(len(chips.good), count, False), with_wafers=False
        )

    def enriched(chips):
        return np.flatnonzero(~chips.good | (random.random(len(chips.good)) < 0.1))

    columns = "False reject alarms | False drift alarms | Chips to see 1 sd | 2 sd"
    print(f"| Training | Line | {columns} | {LOST_YIELD:.0%} more rejects |\n{'| --- ' * 7}|")
    for name, make, chips in (
        ("120 mixed chips | Mixed", lambda: at_random(120), mixed),
        ("2,000 mixed chips | Mixed", lambda: at_random(2_000), mixed),
        ("1 lot | Wafer by wafer", lambda: training_set(some_lots(1)), line),
        ("4 lots | Wafer by wafer", lambda: training_set(some_lots(4)), line),
        ("4 lots, enriched | Wafer by wafer", lambda: training_set(some_lots(4), enriched), line),
    ):
        print(f"| {name} | {measure(random, make, chips)} |", flush=True)


if __name__ == "__main__":
    main()
