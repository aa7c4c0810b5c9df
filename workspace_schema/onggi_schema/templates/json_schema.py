"""The template's JSON Schema, for editors: the models' schema, plus the rules for a file."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from onggi_schema.templates.fields import whole
from onggi_schema.templates.misspellings import SECTION_FIELDS, SECTIONS, one_letter_off
from onggi_schema.templates.template import Template


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> dict[str, Any]:
        # Editors insert defaults, and a quantity may not be null or a command empty.
        generated = super().default_schema(schema)
        if generated.get("default") in (None, ""):
            generated.pop("default", None)
        return generated

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def template_json_schema() -> dict[str, Any]:
    schema = Template.model_json_schema(schema_generator=_Generator)
    slips = [
        {"enum": [name for names in SECTION_FIELDS.values() for name in names]},
        *({"pattern": whole(one_letter_off(section))} for section in SECTIONS),
    ]
    return {
        "$schema": _Generator.schema_dialect,
        **schema,
        "title": "kimchi_workspace.yaml",
        "type": ["object", "null"],  # An empty file is null.
        "propertyNames": {"anyOf": [{"enum": SECTIONS}, {"not": {"anyOf": slips}}]},
    }
