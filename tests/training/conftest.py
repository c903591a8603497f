import pytest
from threadpoolctl import threadpool_limits

import chipqa.training.trainer  # noqa: F401  (loads SciPy's BLAS, so that it is limited too)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in `train`; on a busy machine, BLAS threads make small products many times slower."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def _messages_name_flags(flags):
    pass
