import pytest


@pytest.fixture(autouse=True)
def _messages_name_flags(flags):
    pass
