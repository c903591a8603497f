"""A made-up product with as many tests as a real one, numbered and titled as in STDF."""

import numpy as np

import chipqa
from chipqa.model.decision import Model
from chipqa.model.limits import Limits
from chipqa.model.regression import Regression
from chipqa.store.artifact import Artifact
from chipqa.store.repository import Repository
from chipqa.training.simulation import datalog, simulated_lot
from tests.artifacts import artifact_of, disc_model, model_of

MARKUP = '<img src=x onerror="document.title=1"><b>id</b>'
TESTS = [str(number) for number in range(1000, 1080)]
FITTED = ["1010", "1020", "1030"]
TYPICAL = dict.fromkeys(TESTS, 0.0)


def publish_product(models_dir, name="default", fitted=True):
    """Every test is held to -1..1, and the logit is 10 - 20 (1010)^2, or there is no fit."""
    ones = np.ones(len(TESTS))
    limits = Limits(
        tuple(TESTS), ones > 0, -ones, ones, -np.inf * ones, np.inf * ones, ((),) * len(TESTS)
    )
    model = Model(limits, Regression.constant(9.0))
    if fitted:
        model = model_of([10, 0, 0, 0, -20, 0, 0, 0, 0, 0], FITTED, 2, limits, threshold=0.9998)
    content = artifact_of(model).model_dump()
    for profile in content["profiles"]:
        profile["title"] = MARKUP if profile["name"] == "1079" else f"VOUT_{profile['name'][2:]}"
        counts = {"good": [0, 0, 400, 500, 0, 0], "bad": [1, 0, 0, 0, 9, 0]}
        profile["histogram"] = {"low": -2.0, "high": 2.0, **counts}
    content["ranking"] = [
        {"test": test, "caught": caught, "gain": gain, "cpk": 1.33, "cpk_side": "high"}
        for test, caught, gain in (("1005", 9, None), ("1010", 1, 0.1), ("1030", 0, 0.2))
    ]
    _publish(models_dir, name, content)


def publish_disc(models_dir):
    """As if from enough chips that the line can be seen to differ from them."""
    content = artifact_of(disc_model()).model_dump()
    content["training"] |= {"chips": 1_000, "good": 900}
    _publish(models_dir, "default", content)


def publish_screen(folder):
    """Limits and screens from three simulated lots, in which no chip is known to fail later."""
    paths = [folder / f"{number}.csv" for number in (1, 2, 3)]
    for path in paths:
        path.write_text(datalog(simulated_lot(int(path.stem), wafers=3)))
    chipqa.train(paths, screen=0.005).save(folder / "model_artifacts")


def _publish(models_dir, name, content):
    artifact, repository = Artifact(**content), Repository(models_dir, name)
    repository.save(artifact)
    repository.promote(artifact.version)


def wafer(lot, name, failures):
    """Five by five dies, on sites 0 and 1. `failures` gives the scores that differ, by (x, y)."""
    return [
        {
            "chip_id": f"{lot}-{name}-{x}{y}",
            "lot": lot,
            "wafer": name,
            "x": x,
            "y": y,
            "site": x % 2,
            "scores": TYPICAL | failures.get((x, y), {}),
        }
        for y in range(5)
        for x in range(5)
    ]


def sign(page, reason, by="Ada"):
    """Confirms the dialog that is open. With no `by`, the name stays as the page has it."""
    page.get_by_label("Reason", exact=True).fill(reason)
    if by:
        page.get_by_label("Your name").fill(by)
    page.locator("#dispose-confirm").click()
