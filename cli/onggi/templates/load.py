"""Finds and loads a project's template. The parser is imported only if there is a template."""

from pathlib import Path
from typing import TYPE_CHECKING

from onggi.errors import UsageError
from onggi.git.queries import repository_root
from onggi.ui.reporter import warn
from onggi_schema.templates.template_lookup import FILE_NAME, find_template

if TYPE_CHECKING:
    from onggi_schema.templates.template import Template


def locate_template(directory: Path) -> Path | None:
    top = repository_root(directory)
    path = find_template(directory, top)
    if not path and (misnamed := find_template(directory, top, FILE_NAME.replace("yaml", "yml"))):
        raise UsageError(f"{misnamed} would not be read. Rename it to {FILE_NAME}.")
    return path


def project_template(directory: Path) -> "Template | None":
    path = locate_template(directory)
    return checked_template(path) if path else None


def checked_template(path: Path) -> "Template":
    from onggi_schema.templates.template_file import TemplateError, load_template

    try:
        loaded = load_template(path)
    except TemplateError as error:
        _warn(error.warnings)
        raise UsageError(f"The template is not valid.\n{error}") from None
    _warn(loaded.warnings)
    return loaded.template


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        warn(warning)
