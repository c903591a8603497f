import numpy as np

from chipqa.training.simulation import simulated_lot, training_chips


def test_a_lot_is_seeded_stops_on_fail_and_hides_its_latent_defects():
    lot = simulated_lot(3, wafers=2)
    np.testing.assert_array_equal(lot.scores, simulated_lot(3, wafers=2).scores)
    tests = training_chips([lot]).tests
    low, high = np.array([(test.low_limit, test.high_limit) for test in tests], float).T
    beyond = (lot.scores < low) | (lot.scores > high)
    assert beyond.sum(axis=1).tolist() == (~lot.passed).tolist()
    reached = np.isfinite(lot.scores).sum(axis=1)
    assert (reached == np.where(lot.passed, len(tests), beyond.argmax(axis=1) + 1)).all()
    assert 0.005 < (lot.passed & ~lot.survives).mean() < 0.03
    assert len(set(lot.identity["chip_id"])) == len(lot.scores) == 2 * 577
