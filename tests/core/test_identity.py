import pytest
from hypothesis import given
from hypothesis import strategies as st

from chipqa.core.identity import Coded, canonical_id


@given(st.integers(0, 10**30), st.sampled_from(["{}", " {} ", "00{}", "{}.0", "0{},00\xa0"]))
def test_a_whole_number_has_one_spelling_and_all_its_digits(number, form):
    assert canonical_id(form.format(number)) == str(number)


@pytest.mark.parametrize("text", ["1E5", "7.10", "W07", "0x07", "A 17", "l77", "-07"])
def test_other_ids_stay_as_they_are(text):
    assert canonical_id(f" {text}\t") == text


@given(st.lists(st.text("07.,-?nNaA/ \n\xa0", max_size=4) | st.sampled_from(["NULL", "#N/A"])))
def test_a_column_is_respelt_as_its_ids_are(ids):
    assert Coded.of(ids).canonical.tolist() == list(map(canonical_id, ids))
