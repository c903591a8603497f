import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from chipqa.model.support import Support


@settings(max_examples=30)
@given(st.sampled_from([1, 2, 3, 8]), st.integers(1, 60), st.floats(0.25, 2), st.integers(0, 99))
def test_the_shortcuts_give_what_a_search_of_every_anchor_gives(tests, anchors, radius, seed):
    random = np.random.default_rng(seed)
    middle, widths = random.normal(size=tests), random.lognormal(size=tests)
    near = Support(middle, widths, random.uniform(-3, 3, (anchors, tests)), radius)
    offsets = random.standard_t(2, (1_500, tests))
    distances = cdist(offsets / np.hypot(1, offsets / 4), near.anchors).min(axis=1)
    scores, among = middle + widths * offsets, random.random(1_500) < 0.9

    assert near.contains(scores, among).tolist() == (among & (distances <= radius)).tolist()
