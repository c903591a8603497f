import pytest

pytest.importorskip("stdf_convert")
