import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures

from chipqa.model.polynomial import Polynomial, term_count


def test_two_tests_follow_the_documented_order():
    features = Polynomial(("a", "b"), 6, (0.0, 0.0), (1.0, 1.0))
    expected = [2.0 ** (i - j) * 3.0**j for i in range(7) for j in range(i + 1)]
    assert features.terms(np.array([[2.0, 3.0]]))[0].tolist() == expected
    assert len(expected) == term_count(2, 6) == 28


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 99))
def test_terms_and_their_sum_match_scikit_learn(tests, degree, seed):
    random = np.random.default_rng(seed)
    scores, centres = random.normal(size=(7, tests)), random.normal(size=tests)
    scales = random.uniform(0.5, 2, tests)
    features = Polynomial(tuple("abcde"[:tests]), degree, tuple(centres), tuple(scales))
    expected = PolynomialFeatures(degree).fit_transform((scores - centres) / scales)
    theta = random.normal(size=expected.shape[1])

    np.testing.assert_allclose(features.terms(scores), expected, rtol=1e-12)
    sums = features.logits(theta, scores)
    np.testing.assert_allclose(sums, expected @ theta, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("tests", "degree"), [(7, 1), (200, 1), (20, 2), (7, 3), (2, 12)])
def test_many_terms_round_alike_for_one_chip_and_a_batch(tests, degree):
    random = np.random.default_rng(0)
    centres, scales = random.uniform(0.5, 2, (2, tests)).tolist()
    features = Polynomial(("t",) * tests, degree, tuple(centres), tuple(scales))
    theta, scores = random.normal(size=features.size), random.normal(size=(20, tests))

    def term_by_term(chip):
        """As released models were decided. A guaranteed threshold may rest on the last bit."""
        scaled, sums = (chip - centres) / scales, dict(zip(features.monomials, theta, strict=True))
        for monomial in sorted(sums, reverse=True)[:-1]:
            sums[monomial[:-1]] += sums[monomial] * scaled[monomial[-1]]
        return sums[()]

    together = features.logits(theta, scores).tolist()
    assert together == [features.logits(theta, chip[None]).item() for chip in scores]
    assert together == list(map(term_by_term, scores))
