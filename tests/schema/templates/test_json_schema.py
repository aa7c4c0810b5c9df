import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import ValidationError
from ruamel.yaml import YAML

from onggi_schema.templates.json_schema import template_json_schema
from onggi_schema.templates.misspellings import SECTIONS, top_level_slip
from onggi_schema.templates.template import Template
from tests.schema import strategies
from tests.schema.cases import CASES

EDITOR = Draft202012Validator(template_json_schema())
NOT_ONE_DOCUMENT = {"doc-tab-indent", "doc-repeated-key", "doc-two-documents"}


def models_accept(value):
    try:
        Template.model_validate(value)
    except ValidationError:
        return False
    return True


def test_it_is_a_json_schema():
    Draft202012Validator.check_schema(EDITOR.schema)


@pytest.mark.parametrize(
    "case", [c for c in CASES if c["name"] not in NOT_ONE_DOCUMENT], ids=lambda case: case["name"]
)
def test_it_gives_each_case_its_verdict(case):
    assert EDITOR.is_valid(YAML(typ="safe", pure=True).load(case["yaml"])) == case["valid"]


@settings(max_examples=500)
@given(strategies.templates)
def test_it_agrees_with_the_models_on_shapes(value):
    assert EDITOR.is_valid(value) == models_accept(value)


@settings(max_examples=300)
@given(strategies.quantities, strategies.dependencies, strategies.rules)
def test_it_agrees_with_the_models_on_text(quantity, dependency, rule):
    for value in (
        {"resources": {"memory": quantity}},
        {"dependencies": [dependency]},
        {"egressPolicy": {"denied": [rule]}},
    ):
        assert EDITOR.is_valid(value) == models_accept(value)


@given(st.sampled_from(SECTIONS), st.integers(0, 8), st.integers(0, 1), st.text("es_X", max_size=1))
def test_both_refuse_a_section_that_is_one_letter_off(section, index, dropped, added):
    key = section[:index] + added + section[index + dropped :]
    assert EDITOR.is_valid({key: None}) == (key == section)
    assert section in top_level_slip(key)
