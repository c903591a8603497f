import numpy as np

from chipqa.files.numbers import widened


def test_single_precision_is_widened_to_its_shortest_decimal():
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    readings = random.normal(size=20_000).round(3) * 10.0 ** random.integers(-14, 7, 20_000)
    single = np.concatenate([any_bits, np.float32([*readings, 0, np.inf, 0.9, 1e-3, 1e5, 9.9e37])])
    np.testing.assert_allclose(widened(single), single.astype(str).astype(float), rtol=0)
