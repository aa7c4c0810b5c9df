"""`validate` and `schema`, through the installed command."""

import json
import subprocess
import sys

import pytest

from onggi_schema.templates.json_schema import template_json_schema
from onggi_schema.templates.template_lookup import FILE_NAME
from tests.support.laptop import INSTALLED
from tests.support.repositories import make_repository


@pytest.fixture
def project(tmp_path):
    return make_repository(tmp_path / "project", {"src/main.py": ""})


def onggi(directory, *arguments, status=0):
    done = subprocess.run([INSTALLED, *arguments], cwd=directory, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_validate_finds_the_file_from_a_subdirectory_and_warns_on_stderr(project):
    (project / FILE_NAME).write_text("dependencies: [fd]\ncolour: blue\n")
    done = onggi(project / "src", "validate")
    assert done.stdout == f"{project / FILE_NAME} is valid.\n"
    assert ":2: colour: unknown key" in done.stderr
    assert json.loads(onggi(project, "validate", "--json").stdout)["spec"] == {
        "dependencies": ["fd"]
    }


def test_validate_lists_errors_as_text_or_json(project):
    (project / "other.yaml").write_text('resources:\n  cpu: 4\n  "\\e[2J\\n": 1\n')
    errors = onggi(project, "validate", "other.yaml", status=2).stderr
    assert "other.yaml:2: resources.cpu: " in errors
    assert "other.yaml:3: resources.\\x1b[2J\\n: " in errors
    report = json.loads(onggi(project, "validate", "other.yaml", "--json", status=2).stdout)
    assert not report["valid"]
    assert [each["line"] for each in report["errors"]] == [2, 3]


def test_validate_says_when_there_is_no_file_or_it_is_misnamed(project):
    assert f"no {FILE_NAME}" in onggi(project, "validate", status=2).stderr
    (project / "kimchi_workspace.yml").touch()
    assert f"Rename it to {FILE_NAME}" in onggi(project, "validate", status=2).stderr


def test_schema_prints_the_json_schema(tmp_path):
    assert json.loads(onggi(tmp_path, "schema").stdout) == template_json_schema()


def test_a_project_without_a_template_does_not_pay_for_the_parser(project):
    code = (
        "import pathlib, sys; from onggi.templates.load import project_template;"
        "print(project_template(pathlib.Path.cwd()), *sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code], cwd=project, text=True).split()
    assert said[0] == "None"
    assert not {"pydantic", "ruamel.yaml"} & set(said)
