"""The types of the template's fields.

Each type pairs a validator, whose message says how to fix the value, with an equivalent JSON
Schema. Nothing is coerced: `4` is not `"4"`, and `"false"` is not `false`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError, WithJsonSchema
from pydantic_core import InitErrorDetails, PydanticCustomError

from onggi_schema import egress_rules, images, quantities
from onggi_schema.templates.limits import (
    MAX_COMMAND_LENGTH,
    MAX_COMMANDS,
    MAX_DEPENDENCIES,
    MAX_DEPENDENCY_LENGTH,
    MAX_IMAGE_LENGTH,
    MAX_PACKAGE_LENGTH,
    MAX_PACKAGES,
    MAX_RULE_LENGTH,
    MAX_RULES,
    MAX_SERVICES,
    MAX_VARIABLE_LENGTH,
    MAX_VARIABLES,
)

_VARIABLE_NAME = "[A-Za-z_][A-Za-z0-9_]{0,127}"
# The workspace sets some of these itself. The others make bash run or skip code before a command.
_RESERVED_NAME = "HOME|USER|LOGNAME|SHELL|PATH|KIMCHI_SANDBOX|BASH_ENV|BASHOPTS|SHELLOPTS"
_NO_NUL = r"[^\x00]*"

# mise cannot install from a system's package manager.
_SYSTEM_REGISTRY = "(?:apk|apt|deb|dnf|pacman|rpm|yum|zypper):"
_DEPENDENCY = (
    f"(?!{_SYSTEM_REGISTRY})"
    "(?:[a-z0-9]+:)?"
    "(?:[A-Za-z0-9]|@(?!latest)(?=[A-Za-z._/-]))[A-Za-z0-9._/-]*"
    "(?:@(?:latest|[0-9][A-Za-z0-9.*+_-]*))?"
)
# A leading `-` would be an option, and apt reads a trailing one as a request to remove.
_PACKAGE = "[A-Za-z0-9](?:[A-Za-z0-9+._:=~*-]*[A-Za-z0-9+*])?"
# A service's tab has its name, and the tabs of `install` and `setup` have theirs.
_SERVICE_NAME = "(?!(?:install|setup)$)[A-Za-z0-9][A-Za-z0-9_-]{0,31}"


@dataclass(frozen=True)
class Numeral:
    """A number in a file. No field accepts one, so we keep only its text, for the error message."""

    text: str

    def __str__(self) -> str:
        return self.text


def excerpt(text: str) -> str:
    return text if len(text) <= 64 else f"{text[:61]}..."


def kind_of(value: object) -> str:
    match value:
        case None:
            return "empty"
        case bool():
            return "a boolean"
        case Numeral() | int() | float():
            return "a number"
        case str():
            return "a string"
        case list():
            return "a list"
    return "a mapping"


def _string(value: object, longest: int) -> str:
    if kind_of(value) in ("a number", "a boolean"):
        written = excerpt(str(value).lower() if isinstance(value, bool) else str(value))
        raise ValueError(f'must be a string, not {kind_of(value)}: quote it, as in "{written}"')
    if not isinstance(value, str):
        raise ValueError(f"must be a string, but is {kind_of(value)}: give it one or remove it")
    if len(value) > longest:
        raise ValueError(f"has {len(value)} characters, and the limit is {longest}")
    return value


def _quantity(value: object, examples: str) -> str:
    text = _string(value, quantities.MAX_LENGTH)
    if not re.fullmatch(quantities.POSITIVE_PATTERN, text):
        raise ValueError(f"{text!r} is not a quantity above zero: write it like {examples}")
    return text.strip()


def _cores(value: object) -> str:
    return _quantity(value, '"2", "0.5" or "750m"')


def _size(value: object) -> str:
    if kind_of(value) == "a number":
        # Advising only quotes would turn `memory: 4` into four bytes.
        raise ValueError(
            'must be a string, not a number: quote it and give a unit, as in "4Gi" '
            f'("{excerpt(str(value))}" would count bytes)'
        )
    return _quantity(value, '"512Mi", "4Gi" or "4G"')


def _dependency(value: object) -> str:
    text = _string(value, MAX_DEPENDENCY_LENGTH)
    if system := re.match(_SYSTEM_REGISTRY, text):
        raise ValueError(f"is a system package: list {text[system.end() :]!r} under `packages`")
    if not re.fullmatch(_DEPENDENCY, text):
        raise ValueError(
            f"{text!r} is not [registry:]tool[@version]: write it like ripgrep, python@3.12 or "
            "cargo:just@latest (a version is `latest` or starts with a digit)"
        )
    return text


def _image(value: object) -> str | None:
    if value is None:
        return None
    text = _string(value, MAX_IMAGE_LENGTH)
    if not re.fullmatch(images.PATTERN, text):
        raise ValueError(
            f"{excerpt(text)!r} is not an image's name: write it in lower case and with no scheme, "
            "like python:3.12 or registry.example.com/team/dev:3"
        )
    return text


def _package(value: object) -> str:
    text = _string(value, MAX_PACKAGE_LENGTH)
    if not re.fullmatch(_PACKAGE, text):
        raise ValueError(f"{text!r} is not one package's name: write it like libpq-dev")
    return text


def _services(value: object) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"must be a mapping of names to services, but is {kind_of(value)}")
    if len(value) > MAX_SERVICES:
        raise ValueError(f"has {len(value)} entries, and the limit is {MAX_SERVICES}")
    return value


def _service_name(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(_SERVICE_NAME, value)):
        raise ValueError(
            "is not a service's name: use up to 32 letters, digits, - and _, "
            "but not `install` or `setup`"
        )
    return value


def _rule(value: object) -> str:
    text = _string(value, MAX_RULE_LENGTH)
    egress_rules.parse_rule(text)
    return text


def _plain_text(value: object, longest: int) -> str:
    text = _string(value, longest)
    if not re.fullmatch(_NO_NUL, text):
        raise ValueError("has a NUL character, which no program can be given: remove it")
    if re.search(r"[\ud800-\udfff]", text):
        raise ValueError("has half of a surrogate pair: write the character itself")
    return text


def _command(value: object) -> str:
    if isinstance(value, dict):
        raise ValueError("must be a string, but its `: ` makes it a mapping: quote the command")
    if not (text := _plain_text(value, MAX_COMMAND_LENGTH)):
        raise ValueError("is empty: give it a command or remove it")
    return text


def is_free_variable(name: str) -> bool:
    return bool(re.fullmatch(_VARIABLE_NAME, name)) and not re.fullmatch(_RESERVED_NAME, name)


def _variable(name: object, value: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(_VARIABLE_NAME, name)):
        raise ValueError("is not a name: use up to 128 letters, digits and _, with no digit first")
    if re.fullmatch(_RESERVED_NAME, name):
        raise ValueError("is the workspace's to set: remove it, or export it in your own command")
    _plain_text(value, MAX_VARIABLE_LENGTH)


def _variables(value: object) -> dict[str, str]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"must be a mapping, but is {kind_of(value)}: write each as `NAME: value`")
    errors = []
    if len(value) > MAX_VARIABLES:
        errors.append(_error(f"has {len(value)} entries, and the limit is {MAX_VARIABLES}"))
    for name in list(value)[:MAX_VARIABLES]:
        try:
            _variable(name, value[name])
        except ValueError as error:
            errors.append(_error(str(error), name))
    if errors:
        raise ValidationError.from_exception_data("mapping", errors)
    return value


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, without quotes, but is {kind_of(value)}")
    return value


def _list_of(
    check: Callable[[object], str], most: int, *, unique: bool, nullable: bool = False
) -> BeforeValidator:
    """Validates a list. It reports bad entries and too many entries together, unlike pydantic."""

    def check_list(value: object) -> list[str] | None:
        if value is None:
            return None if nullable else []
        if not isinstance(value, list):
            raise ValueError(
                f"must be a list, but is {kind_of(value)}: start each entry's line with '- '"
            )
        errors = []
        if len(value) > most:
            errors.append(_error(f"has {len(value)} entries, and the limit is {most}"))
        for index, entry in enumerate(value[:most]):
            try:
                check(entry)
            except ValueError as error:
                errors.append(_error(str(error), index))
            else:
                if unique and entry in value[:index]:
                    errors.append(_error(f"{entry!r} is a duplicate: remove it", index))
        if errors:
            raise ValidationError.from_exception_data("list", errors)
        return value

    return BeforeValidator(check_list)


def _error(message: str, *location: int | str) -> InitErrorDetails:
    error = PydanticCustomError("list_entry", "{message}", {"message": message})
    return InitErrorDetails(type=error, loc=location, input=None)


def whole(pattern: str) -> str:
    """Anchors a pattern for both JavaScript and Python, whose `$` also matches before a newline."""
    return rf"^(?:{pattern})(?![\s\S])"


def _string_schema(pattern: str, longest: int, complaint: str) -> dict[str, Any]:
    return {
        "type": "string",
        "pattern": whole(pattern),
        "maxLength": longest,
        "patternErrorMessage": complaint,  # Editors show this instead of the pattern.
    }


def _list_schema(items: dict[str, Any], most: int, *, unique: bool) -> WithJsonSchema:
    return WithJsonSchema(
        {"type": ["array", "null"], "items": items, "maxItems": most, "uniqueItems": unique}
    )


_QUANTITY_SCHEMA = _string_schema(
    quantities.POSITIVE_PATTERN,
    quantities.MAX_LENGTH,
    'Expected a quantity above zero, such as "750m" or "4Gi".',
)
_DEPENDENCY_SCHEMA = _string_schema(
    _DEPENDENCY, MAX_DEPENDENCY_LENGTH, "Expected [registry:]tool[@version]."
)
_IMAGE_SCHEMA = _string_schema(
    images.PATTERN, MAX_IMAGE_LENGTH, "Expected [registry/]repository[:tag][@digest]."
) | {"type": ["string", "null"]}
_PACKAGE_SCHEMA = _string_schema(_PACKAGE, MAX_PACKAGE_LENGTH, "Expected one package's name.")
SERVICES_SCHEMA: dict[str, Any] = {
    "type": ["object", "null"],
    "maxProperties": MAX_SERVICES,
    "propertyNames": {"pattern": whole(_SERVICE_NAME)},
}
_RULE_SCHEMA = _string_schema(
    egress_rules.PATTERN,
    MAX_RULE_LENGTH,
    "Expected a lower-case domain (`*.` may lead) or a CIDR, with an optional :port.",
)
_COMMAND_SCHEMA = _string_schema(_NO_NUL, MAX_COMMAND_LENGTH, "Expected no NUL.") | {"minLength": 1}
_VARIABLES_SCHEMA = {
    "type": ["object", "null"],
    "maxProperties": MAX_VARIABLES,
    "propertyNames": {"pattern": whole(_VARIABLE_NAME), "not": {"enum": _RESERVED_NAME.split("|")}},
    "additionalProperties": _string_schema(_NO_NUL, MAX_VARIABLE_LENGTH, "Expected no NUL."),
}

# A quantity is None only when it is left out. An explicit null is refused.
Cores = Annotated[str | None, BeforeValidator(_cores), WithJsonSchema(_QUANTITY_SCHEMA)]
Size = Annotated[str | None, BeforeValidator(_size), WithJsonSchema(_QUANTITY_SCHEMA)]
Flag = Annotated[bool, BeforeValidator(_flag)]
Dependencies = Annotated[
    list[str],
    _list_of(_dependency, MAX_DEPENDENCIES, unique=True),
    _list_schema(_DEPENDENCY_SCHEMA, MAX_DEPENDENCIES, unique=True),
]
Image = Annotated[str | None, BeforeValidator(_image), WithJsonSchema(_IMAGE_SCHEMA)]
# An empty list asks for a system, so it differs from none.
Packages = Annotated[
    list[str] | None,
    _list_of(_package, MAX_PACKAGES, unique=True, nullable=True),
    _list_schema(_PACKAGE_SCHEMA, MAX_PACKAGES, unique=True),
]
Command = Annotated[str, BeforeValidator(_command), WithJsonSchema(_COMMAND_SCHEMA)]
ServiceName = Annotated[str, BeforeValidator(_service_name)]
FEW_SERVICES = BeforeValidator(_services)
Rules = Annotated[
    list[str],
    _list_of(_rule, MAX_RULES, unique=False),
    _list_schema(_RULE_SCHEMA, MAX_RULES, unique=False),
]
Variables = Annotated[
    dict[str, str], BeforeValidator(_variables), WithJsonSchema(_VARIABLES_SCHEMA)
]
Commands = Annotated[
    list[str],
    _list_of(_command, MAX_COMMANDS, unique=False),
    _list_schema(_COMMAND_SCHEMA, MAX_COMMANDS, unique=False),
]
