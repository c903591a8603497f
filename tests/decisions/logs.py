"""Writing to a log without a server."""

import numpy as np

from service.decisions.record import Decider, pack_chips, scores_of
from tests.artifacts import disc_model

MODEL = disc_model()
DECIDER = Decider("default", "0123456789ab", 0.5, MODEL.tests)


def chip(test1=0.0, test2=0.0, **identity):
    return {"scores": {"test1": test1, "test2": test2}, **identity}


def records_of(chips, decider=DECIDER):
    scores = scores_of(chips, decider.tests)
    return pack_chips(decider, chips, scores, MODEL.decide(np.asarray(scores)))
