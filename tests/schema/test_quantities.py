import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi_schema.quantities import LARGEST, from_bytes, from_millis, to_bytes, to_millis


@pytest.mark.parametrize(
    ("text", "millis"),
    [("4", 4000), (".5", 500), ("2.25", 2250), ("750m", 750), ("300000u", 300), ("1n", 1)],
)
def test_millis(text, millis):
    assert to_millis(text) == millis


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("2.5Gi", 5 * 2**29),
        (" 900000k\n", 900_000_000),
        ("4e9", 4 * 10**9),
        ("1E", 10**18),
        ("1E3", 1000),
        ("1.1", 2),
        ("9007199254740993", 2**53 + 1),
        ("1e999999999", LARGEST),
        ("1e-999999999", 1),
        ("0e999999999", 0),
    ],
)
def test_bytes(text, count):
    assert to_bytes(text) == count


@pytest.mark.parametrize(
    "text", ["", "4.", "+4", "-4", "4 Gi", "4gi", "4K", "4GB", "1e3k", "1_0", "\u0664", "9" * 65]
)
def test_malformed(text):
    with pytest.raises(ValueError, match="quantity"):
        to_bytes(text)


@given(st.integers(1, 2**20), st.sampled_from([1, 1000, 1024, 10**9, 2**40]))
def test_spelling_a_quantity_loses_nothing(number, factor):
    assert to_bytes(from_bytes(number * factor)) == number * factor
    assert to_millis(from_millis(number * factor)) == number * factor
