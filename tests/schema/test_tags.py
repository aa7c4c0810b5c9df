"""Tags as people write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi_schema.tags import check_tags, parse_tags


def test_an_option_overrides_the_environment():
    tags = parse_tags(["team:b", "url:https://a.test/x,y"], " team : a, ci:yes,")
    assert tags == {"team": "b", "ci": "yes", "url": "https://a.test/x,y"}


@pytest.mark.parametrize(
    "text", ["plain", ":v", "k:", "k:a\x1bb", "k" * 65 + ":v", "k:" + "v" * 65]
)
def test_a_bad_tag_is_refused_with_its_source(text):
    with pytest.raises(ValueError, match="tag"):
        parse_tags([text])
    with pytest.raises(ValueError, match="KIMCHI_TAGS"):
        parse_tags([], text)


def test_ten_tags_of_the_longest_size_fit():
    tags = [f"{str(n) * 64}:{'é' * 64}" for n in range(10)]
    assert len(parse_tags(tags)) == 10
    with pytest.raises(ValueError, match="limit is 10"):
        parse_tags(tags, "one:more")


@given(st.dictionaries(st.text("ab: \n", max_size=3), st.text("ab: \n", max_size=3), max_size=2))
def test_whatever_is_accepted_can_be_written_as_an_option(tags):
    try:
        check_tags(tags)
    except ValueError:
        return
    assert parse_tags(f"{key}:{value}" for key, value in tags.items()) == tags
