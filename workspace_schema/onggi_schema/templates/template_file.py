"""Loads `kimchi_workspace.yaml`, and reports every problem in it, by line and field.

The file comes with a repository, so it is untrusted. It may be huge, a pipe, or a link to one of
the user's own files.
"""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from onggi_schema.templates import misspellings
from onggi_schema.templates.fields import kind_of
from onggi_schema.templates.template import Template
from onggi_schema.templates.template_lookup import FILE_NAME
from onggi_schema.templates.yaml_document import Document, Problem, read_document

MAX_FILE_BYTES = 256 * 1024


class TemplateError(Exception):
    def __init__(self, path: Path, problems: list[Problem], warnings: list[str]) -> None:
        super().__init__("\n".join(_describe(path, problem) for problem in problems))
        self.problems = problems
        self.warnings = warnings


@dataclass(frozen=True)
class LoadedTemplate:
    template: Template
    warnings: list[str]


def load_template(path: Path) -> LoadedTemplate:
    return parse_template(path, _read(path))


def parse_template(path: Path, data: bytes) -> LoadedTemplate:
    document = read_document(data)
    template, problems, ignored = _check(document)
    if path.is_symlink() and (target := path.resolve()).name != FILE_NAME:
        # Messages quote keys and values, and a repository can link to a file of secrets.
        advice = f"to see them, run `onggi validate` on the file that this links to, {target}"
        problems = problems and [Problem(None, (), f"has errors: {advice}")]
        ignored = ignored and [Problem(None, (), f"has unknown keys: {advice}")]
    warnings = [_describe(path, problem) for problem in ignored]
    if problems:
        raise TemplateError(path, problems, warnings)
    return LoadedTemplate(template, warnings)


def _read(path: Path) -> bytes:
    try:
        # Stat it first, since opening a pipe hangs, and opening a device can have side effects.
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            message = "not a regular file: replace it with one"
        elif status.st_size > MAX_FILE_BYTES:
            message = f"too large: {status.st_size} bytes, and the limit is {MAX_FILE_BYTES}"
        else:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return file.read(status.st_size)
    except OSError as error:
        subject = "the file that it links to " if os.path.islink(path) else ""
        message = f"{subject}cannot be read: {error.strerror}"
    raise TemplateError(path, [Problem(None, (), message)], [])


def _check(document: Document) -> tuple[Template, list[Problem], list[Problem]]:
    """Returns the template, its problems and its ignored keys. Any problem voids the template."""
    template, problems, ignored = Template(), list(document.problems), []
    value = {} if document.value is None else document.value
    if not isinstance(value, dict):
        sections = ", ".join(f"`{section}:`" for section in misspellings.SECTIONS)
        message = f"must be a mapping of sections ({sections}), but is {kind_of(value)}"
        return template, [*problems, document.problem_at((), message)], []
    for key in value:
        if key in misspellings.SECTIONS:
            continue
        if slip := misspellings.top_level_slip(key):
            problems.append(document.problem_at((key,), slip))
        else:
            ignored.append(document.problem_at((key,), "unknown key, ignored"))
    try:
        template = Template.model_validate(value)
    except ValidationError as error:
        problems += [document.problem_at(_place(each), _explain(each)) for each in error.errors()]
    return template, sorted(problems, key=lambda problem: problem.line or 0), ignored


def _place(error: ErrorDetails) -> tuple[int | str, ...]:
    # pydantic adds `[key]` when a mapping's key is at fault.
    return tuple(part for part in error["loc"] if part != "[key]")


def _explain(error: ErrorDetails) -> str:
    section = str(error["loc"][0])
    match error["type"]:
        case "extra_forbidden":
            return misspellings.unknown_field(section, str(error["loc"][-1]))
        case "missing":
            return "is missing: give the command that runs the service"
        case "model_type":
            names = ", ".join(f"`{name}:`" for name in misspellings.fields_of(section))
            return f"must be a mapping ({names}), but is {kind_of(error['input'])}"
    return error["msg"].removeprefix("Value error, ")


def _describe(path: Path, problem: Problem) -> str:
    place = f"{path}:{problem.line}" if problem.line else str(path)
    text = ": ".join(filter(None, (place, problem.field, problem.message)))
    # A key with a line break in it could otherwise pass for a message of ours.
    return text.replace("\n", "\\n")
