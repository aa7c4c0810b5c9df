import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sidekick.properties import SEEDS

_EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), max_size=4)


@pytest.mark.parametrize("holds", SEEDS, ids=lambda holds: holds.__name__)
@settings(derandomize=True, deadline=None, max_examples=150)
@given(seed=st.integers(0, 5), edits=_EDITS)
def test_a_parser_keeps_its_promise_on_damaged_input(holds, seed, edits):
    data = bytearray(SEEDS[holds][seed % len(SEEDS[holds])])
    for place, removed, added in edits:
        start = int(place * len(data))
        data[start : start + removed] = added
    holds(bytes(data))
