import pytest

from chipqa.core.text import as_text, from_text


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =A1", "\uff1dA1"])
def test_a_formula_stays_text(text):
    assert as_text(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "A-17", "a=b", "-3", "+1.5"])
def test_other_text_is_unchanged(text):
    assert as_text(text) == text


@pytest.mark.parametrize("name", ["-A1", "=1+1", "-3", "'tis", "L7"])
def test_a_name_comes_back_from_a_spreadsheet(name):
    assert from_text(as_text(name)) == name
