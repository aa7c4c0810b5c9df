"""Adds entries to a template's `egressPolicy.allowed`, and changes no other byte of the file.

The result is loaded, to check that it means what was intended.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml.reader import Reader

from onggi.errors import UsageError
from onggi.git.queries import repository_root
from onggi.templates import accepted
from onggi.templates.load import checked_template, locate_template
from onggi.templates.policy import Policy
from onggi.templates.yaml_editor import YamlEditor
from onggi_schema.egress_rules import RuleError, parse_rule
from onggi_schema.templates.limits import MAX_RULES
from onggi_schema.templates.template import EgressPolicy
from onggi_schema.templates.template_file import MAX_FILE_BYTES, TemplateError, parse_template
from onggi_schema.templates.template_lookup import FILE_NAME


@dataclass(frozen=True)
class Edit:
    path: Path
    before: str | None  # None while there is no file
    after: str
    encoding: str = "utf-8"

    def write(self) -> None:
        data = self.after.encode(self.encoding)
        if self.before is None:
            with self.path.open("xb") as file:
                file.write(data)
        elif self.after != self.before:
            with tempfile.NamedTemporaryFile(dir=self.path.parent, delete=False) as draft:
                draft.write(data)
                draft.flush()
                os.fsync(draft.fileno())
            shutil.copymode(self.path, draft.name)
            os.replace(draft.name, self.path)


def allow(project_directory: Path, entries: Iterable[str], default: Policy | None = None) -> Path:
    """Adds the entries to the project's template, which is made if there is none.

    A new `egressPolicy` replaces the server's `default`, so it starts as a copy of that.
    """
    edit = allowing(project_directory, entries, default)
    edit.write()
    return edit.path


def allowing(
    project_directory: Path, entries: Iterable[str], default: Policy | None = None
) -> Edit:
    """Gives the edit that `allow` would write."""
    path = locate_template(project_directory)
    if path is None:
        root = repository_root(project_directory) or project_directory
        # The file takes the place of the proposal that the project has been running with.
        path, text = root / FILE_NAME, accepted.latest_text(root)
        return Edit(path, None, _with_entries(path, text, entries, default))
    if path.is_symlink():
        raise UsageError(f"{path} is a link, and is not edited. Add the entries to its target.")
    checked_template(path)
    data = path.read_bytes()
    encoding = str(Reader(data).encoding)
    text = data.decode(encoding)
    return Edit(path, text, _with_entries(path, text, entries, default), encoding)


def _with_entries(path: Path, text: str, entries: Iterable[str], default: Policy | None) -> str:
    spec = parse_template(path, text.encode()).template.to_spec()
    policy = spec.get("egressPolicy") or EgressPolicy.model_validate(default or {}).to_spec()
    try:
        rules = {str(parse_rule(entry)): entry for entry in entries}
    except RuleError as error:
        raise UsageError(str(error)) from None
    listed = policy.get("allowed", [])
    new = [entry for rule, entry in rules.items() if rule not in listed]
    if not new:
        return text
    if len(listed) + len(new) > MAX_RULES:
        raise UsageError(
            f"{path} would allow {len(listed) + len(new)} entries, and the limit is {MAX_RULES}. "
            'Add the ones that you need by hand; "*.example.com" covers many.'
        )
    wanted = policy | {"allowed": sorted({*listed, *rules})}
    addition: Policy = {"allowed": new}
    if "egressPolicy" not in spec:
        addition = {k: v for k, v in policy.items() if v is not True} | {"allowed": listed + new}
    edited = YamlEditor(text).add({"egressPolicy": addition})
    try:
        result = parse_template(path, edited.encode()).template.to_spec()
    except TemplateError:
        result = None
    if result != spec | {"egressPolicy": wanted} or len(edited.encode()) > MAX_FILE_BYTES:
        raise UsageError(
            f"{path} cannot be edited safely, because of an alias, its layout or its size. "
            f"Add to egressPolicy.allowed by hand: {', '.join(new)}"
        )
    return edited
