"""Logs to test with: written without a server, or served without a child process."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np

from chipqa.core.binomial import Estimate
from chipqa.core.identity import Identity
from chipqa.decision_log import DecisionLog
from chipqa.log import outcomes as logged_outcomes
from chipqa.log.query import DecisionQuery
from chipqa.log.record import Decider, column_of, pack_columns
from chipqa.log.search import COLUMNS, Chosen
from chipqa.store.artifact import Evaluation
from chipqa.store.baseline import Baseline, ScoreBaseline
from chipqa.store.products import LiveModels
from chipqa.store.repository import Repository
from service.api.deciding.scores import ScoreReader
from tests.artifacts import artifact_of, disc_model
from tests.serving import in_process

MODEL = disc_model()
DECIDER = Decider("default", "0123456789ab", 0.5, MODEL.tests)


def chip(test1=0.0, test2=0.0, **identity):
    return {"scores": {"test1": test1, "test2": test2}, **identity}


def records_of(chips, decider=DECIDER, model=MODEL):
    identity = {field: column_of(chips, field) for field in set().union(*chips)}
    sent = identity.pop("scores", [])
    scores, others = ScoreReader(decider.tests).read(sent)
    return pack_columns(decider, scores, model.decide(scores), identity, others)


def send_outcomes(database, outcomes, *, correct=False, returns=False):
    """As in a request."""
    columns = {field: column_of(outcomes, field) for field in set().union(*outcomes) - {"good"}}
    good = np.array(column_of(outcomes, "good"), bool)
    sent = logged_outcomes.Sent.of(Identity.of(len(good), **columns), good, returns=returns)
    return logged_outcomes.add(database, sent, correct=correct)


def opened(database, artifact=None):
    """With this as the live default."""
    return DecisionLog(database, LiveModels({"default": artifact or artifact_of(MODEL)}, "default"))


def decisions_in(database, **query):
    """Newest first."""
    return opened(database).decisions(limit=10_000, **query)["decisions"]


def chips_in(database, *columns, **query):
    """Each as it stands, oldest first: a tuple of these columns, or the one's value."""
    names = [f"final_{c}" if f"final_{c}" in COLUMNS and c != "id" else c for c in columns]
    with database.reading() as connection:
        chosen = Chosen.chips(connection, DecisionQuery(**query))
        found = [column[::-1] for column in chosen.read(connection, *names)]
    return list(zip(*found, strict=True)) if columns[1:] else found[0]


@asynccontextmanager
async def logging(models_dir, url=None):
    """A client of a service that runs its queries in a thread, which starts a second sooner."""
    async with in_process(models_dir, decision_log=url or f"sqlite:///{models_dir}/log") as client:
        client.state.query_process.run = client.state.outcome_process.run = asyncio.to_thread
        yield client


def publish_promising(models_dir, reject_rate=0.1, dppm=1_000.0, escape_rate=0.01, name="default"):
    """`disc_model`, as if trained on 1,000 chips. Each interval reaches twice its figure."""

    def about(value):
        return Estimate(value=value, low=0.0, high=2 * value)

    rates = {"reject_rate": reject_rate, "dppm": dppm, "escape_rate": escape_rate, "overkill": 0.02}
    scores = dict.fromkeys(["log_loss", "baseline_log_loss", "auc"], 0.5)
    figures = {key: about(value) for key, value in rates.items()} | scores
    test = ScoreBaseline(readings=1_000, mean=0.0, good_mean=0.0, variance=1.0, worst_runs=[])
    sections = {
        "evaluation": Evaluation(method="", good=900, bad=100, calibration=[], **figures),
        "baseline": Baseline(chips=1_000, reject_rate=reject_rate, worst_runs=[], tests=[test] * 2),
    }
    artifact, repository = (
        artifact_of(MODEL).model_copy(update=sections),
        Repository(models_dir, name),
    )
    repository.save(artifact)
    repository.promote(artifact.version)
    return artifact.version
