"""`validate` and `schema`. Neither needs a server."""

from pathlib import Path
from typing import Annotated

import typer

from onggi.commands.options import Json
from onggi.errors import UsageError
from onggi.text import printable
from onggi.ui import output

File = Annotated[
    Path | None,
    typer.Argument(
        metavar="[FILE]",
        help="By default, the one that `teleport` would use here.",
        readable=False,  # the loader says better why a file cannot be read
    ),
]


def validate(file: File = None, as_json: Json = False) -> None:
    """Check a kimchi_workspace.yaml, and list all its errors."""
    from onggi.templates.load import checked_template, locate_template
    from onggi_schema.templates.template_lookup import FILE_NAME

    path = file or locate_template(Path.cwd())
    if path is None:
        raise UsageError(
            f"There is no {FILE_NAME} here or above, up to the repository's root. "
            "Write one, or name the file to check."
        )
    if as_json:
        _report(path)
    else:
        checked_template(path)
        print(f"{printable(str(path))} is valid.")


def _report(path: Path) -> None:
    from onggi_schema.templates.template_file import TemplateError, load_template

    try:
        loaded = load_template(path)
        spec, problems, warnings = loaded.template.to_spec(), [], loaded.warnings
    except TemplateError as error:
        spec, problems, warnings = None, error.problems, error.warnings
    errors = [
        {"line": each.line, "field": each.field or None, "message": each.message}
        for each in problems
    ]
    output.print_json(
        {
            "file": str(path),
            "valid": not errors,
            "errors": errors,
            "warnings": warnings,
            "spec": spec,
        }
    )
    if errors:
        raise typer.Exit(UsageError.exit_code)


def schema() -> None:
    """Print the JSON Schema of kimchi_workspace.yaml, for editors."""
    from onggi_schema.templates.json_schema import template_json_schema

    output.print_json(template_json_schema())
