import pytest
from hypothesis import given, settings
from pydantic import ValidationError

from onggi_schema.templates.template import Template
from tests.schema import strategies


def spec(value):
    return Template.model_validate(value).to_spec()


def test_unset_parts_and_unknown_top_level_keys_are_left_out():
    assert spec({"resources": None, "dependencies": [], "egressPolicy": None, "other": 1}) == {}


def test_a_policy_denies_by_default_unless_it_says_otherwise():
    assert spec({"egressPolicy": {}}) == {"egressPolicy": {"denyByDefault": True}}
    opened = {"egressPolicy": {"denyByDefault": False}}
    assert spec(opened) == opened


def test_templates_that_mean_the_same_have_one_spec():
    assert spec(
        {
            "resources": {"cpu": " 0.5 ", "memory": "1024Mi", "pvcSize": "4e9"},
            "egressPolicy": {"allowed": ["b.test", "[2001:DB8::/32]:1", "b.test"], "denied": None},
        }
    ) == {
        "resources": {"cpu": "500m", "memory": "1Gi", "pvcSize": "4G"},
        "egressPolicy": {"denyByDefault": True, "allowed": ["2001:db8::/32:1", "b.test"]},
    }


def test_dependencies_keep_their_order():
    assert spec({"dependencies": ["node", "npm:a", "go"]})["dependencies"] == [
        "node",
        "npm:a",
        "go",
    ]


@pytest.mark.parametrize(
    "value",
    [
        {"resources": {"cpu": 4}},
        {"resources": {"pvc_size": "1Gi"}},
        {"dependencies": ["@"]},
        {"dependencies": ["node@lts"]},
        {"egressPolicy": {"denyByDefault": 0}},
        {"egressPolicy": {"denyByDefault": None}},
        {"egressPolicy": {"allowed": ["a.test"] * 101}},
    ],
)
def test_json_from_the_wire_is_held_to_the_same_rules(value):
    with pytest.raises(ValidationError):
        Template.model_validate(value)


@settings(max_examples=300)
@given(strategies.templates)
def test_the_controller_accepts_every_spec_unchanged(value):
    try:
        sent = spec(value)
    except ValidationError:
        return
    assert spec(sent) == sent
