"""Requests that arrive together get the answers that they would get alone."""

import asyncio
import json
from math import nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chipqa.core.verdicts import KnownBins
from chipqa.model.decision import AbsentScoresError
from chipqa.model.tester import TesterRules
from service.api.deciding.batch import read_batch
from service.api.deciding.chip import answer_chip
from service.api.deciding.many import Budget
from service.api.errors import ApiError
from service.api.registry import Served
from service.api.schemas import CHIP
from tests.artifacts import artifact_of, limited_model
from tests.model.order import CHIPS

TESTER = TesterRules(KnownBins("bin", frozenset("1"), None), "accept", frozenset())
SERVED = Served("m", artifact_of(limited_model(tester=TESTER)))
SENT = st.fixed_dictionaries(
    {"scores": CHIPS | st.sampled_from([{}, {"idd": None}, {"other": 1}, {"other": nan}])},
    optional={"passed": st.sampled_from([True, False, None]), "bin": st.sampled_from([1, 7])},
)


async def as_one_chip(chip):
    return (await answer_chip(SERVED, CHIP, json.dumps(chip).encode(), False)).reply[0]


async def as_a_batch(chip):
    batch = read_batch(SERVED, json.dumps({"chips": [chip, chip]}).encode(), Budget(2))
    try:
        return batch.reply(await SERVED.pool.decide(batch.sent))[0]
    except AbsentScoresError as error:
        raise batch.name_absent(error) from None


@pytest.mark.parametrize("ask", [as_one_chip, as_a_batch])
@settings(max_examples=30)
@given(st.lists(SENT, min_size=2, max_size=8))
def test_pooling_changes_no_answer_and_spreads_no_error(ask, chips):
    async def answer(chip):
        try:
            return await ask(chip)
        except ApiError as error:
            return str(error)

    async def compare():
        alone = [await answer(chip) for chip in chips]
        assert await asyncio.gather(*map(answer, chips * 7)) == alone * 7
        # Without the refused ones, which make the pool decide each chip alone.
        decided = [at for at, each in enumerate(alone) if isinstance(each, bytes)] * 13
        together = await asyncio.gather(*(answer(chips[at]) for at in decided))
        assert together == [alone[at] for at in decided]

    asyncio.run(compare())
