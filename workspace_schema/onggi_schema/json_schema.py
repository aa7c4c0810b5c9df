"""The template's JSON Schema, for editors: the models' own, plus what holds for a file alone."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from onggi_schema.fields import whole
from onggi_schema.misspellings import SECTION_FIELDS, SECTIONS
from onggi_schema.template import Template


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> dict[str, Any]:
        # Editors fill in a default, and a quantity may not be null.
        generated = super().default_schema(schema)
        if generated.get("default") is None:
            generated.pop("default", None)
        return generated

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def template_json_schema() -> dict[str, Any]:
    schema = Template.model_json_schema(schema_generator=_Generator)
    slips = [
        {"enum": [name for names in SECTION_FIELDS.values() for name in names]},
        *({"pattern": whole(_one_letter_off(section))} for section in SECTIONS),
    ]
    return {
        "$schema": _Generator.schema_dialect,
        **schema,
        "title": "kimchi_workspace.yaml",
        "type": ["object", "null"],  # an empty file
        "propertyNames": {"anyOf": [{"enum": SECTIONS}, {"not": {"anyOf": slips}}]},
    }


def _one_letter_off(name: str) -> str:
    """Matches the name, in either case, with one letter dropped, changed, added or swapped."""
    letters = [f"[{letter.lower()}{letter.upper()}]" for letter in name]
    forms = []
    for index, letter in enumerate(letters):
        before, after = letters[:index], letters[index + 1 :]
        forms.append([*before, f"(?:.?|.{letter}|{letter}.)", *after])
        if after:
            forms.append([*before, after[0], letter, *after[1:]])
    return "|".join(map("".join, forms))
