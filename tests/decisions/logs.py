"""Writing to a log without a server."""

from service.api.deciding.batch import read_by_chip
from service.api.deciding.scores import ScoreReader
from service.decisions.record import Decider, pack_columns
from tests.artifacts import disc_model

MODEL = disc_model()
DECIDER = Decider("default", "0123456789ab", 0.5, MODEL.tests)


def chip(test1=0.0, test2=0.0, **identity):
    return {"scores": {"test1": test1, "test2": test2}, **identity}


def records_of(chips, decider=DECIDER):
    sent, identity = read_by_chip({"chips": chips})
    scores, others = ScoreReader(decider.tests).read(sent)
    return pack_columns(decider, scores, MODEL.decide(scores), identity, others)
