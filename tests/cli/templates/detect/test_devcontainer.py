"""What `init` takes from a stranger's devcontainer.json, and what it names as left out."""

import json
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from onggi.templates.detect import devcontainer
from onggi.templates.detect.draft import draft
from onggi.templates.detect.findings import Findings
from onggi.templates.policy import DENY_ALL
from tests.cli.templates.detect.drafts import drafted

PATH = ".devcontainer/devcontainer.json"
SAMPLE = """\ufeff// A comment, and trailing commas.
{
  "image": "images.test/dev/base:1", /* another */
  "features": {
    "features.test/a/node:1": {"version": 20},
    "features.test/a/java:1": {"version": "21-oracle", "installMaven": "true"},
    "features.test/a/github-cli:1": {},
    "features.test/a/python:1": {"version": "none"},
    "features.test/a/apt-packages:1": {"packages": "libpq-dev, -oOption"},
    "features.test/a/docker-in-docker:2": {},
  },
  "containerEnv": {"MODE": "dev // no comment", "PORT": 8000, "null": "a"},
  "remoteEnv": {"PATH": "${containerEnv:PATH}:/x", "GONE": null},
  "postCreateCommand": {"one": ["echo", "a b"], "two": "make: x #y"},
  "onCreateCommand": "first",
  "postStartCommand": "serve",
  "forwardPorts": [3000.0, "db:5432", "localhost:8000"],
  "mounts": ["source=/,target=/host"],
}
"""


@pytest.mark.parametrize("path", [PATH, ".devcontainer.json", ".devcontainer/a/devcontainer.json"])
def test_each_part_is_taken_or_named(bare, path):
    result = drafted(bare, {path: SAMPLE.replace("\n", "\r\n")})
    assert result.spec == {
        "image": "images.test/dev/base:1",
        "packages": ["libpq-dev"],
        "dependencies": ["node@20", "java@21", "maven@latest", "github-cli@latest"],
        "env": {"MODE": "dev // no comment", "PORT": "8000", "null": "a"},
        "setup": ["first", "echo 'a b'", "make: x #y"],
    }
    remarks = "\n".join(result.remarks)
    for words in ("docker-in-docker", ": PATH", "postStartCommand", "mounts", "db:5432"):
        assert words in remarks
    assert "`onggi forward WORKSPACE 3000 8000`" in remarks


def test_a_dev_container_takes_no_variable_and_runs_nothing_here(bare, monkeypatch):
    monkeypatch.setenv("MINE", "s3cret")
    container = {
        "image": "images.test/${localEnv:MINE}",
        "initializeCommand": f"touch {bare}/ran",
        "containerEnv": {"A": "${localEnv:MINE}", "B": "${env:MINE}", "C": "${localEnv:MINE:c}"},
        "onCreateCommand": "echo ${localEnv:MINE}",
    }
    result = drafted(bare, {PATH: json.dumps(container)})
    assert result.spec == {"env": {"C": "c"}}
    assert "s3cret" not in result.text
    assert not (bare / "ran").exists()
    for words in ("not an image's name", "initializeCommand", ": A, B", "onCreateCommand"):
        assert words in result.text
    assert drafted(bare, {}, held_back=[PATH]).spec == {}


def test_a_command_gets_its_folder_its_variables_and_sudo(bare):
    command = 'echo "${containerWorkspaceFolder}" ${containerEnv:UNSET:b} # sudo'
    spec = drafted(bare, {PATH: json.dumps({"postCreateCommand": command})}).spec
    assert spec["packages"] == []
    shown = subprocess.check_output(["bash", "-c", *spec["setup"]], cwd=bare, text=True)
    assert shown == f"{bare} b\n"


def test_an_image_may_lack_python_and_a_version_file_outranks_a_feature(bare):
    container = {"image": "images.test/base", "features": {"node": "18"}}
    files = {PATH: json.dumps(container), "requirements.txt": "a", ".nvmrc": "22"}
    assert drafted(bare, files).spec["dependencies"] == ["node@22", "python@3.12"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{\n"a" 1}', "not valid JSON (line 2 "),
        ("[]", "not a JSON object"),
        ("[" * 5000, "nested too deeply"),
        (" " * 70_000, "too large"),
        ('{"image": "a/b:alpine"}', "needs glibc"),
        ('{"build": {"dockerfile": "Dockerfile"}}', "builds no image"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_used_is_named_with_the_cause(bare, text, cause):
    result = drafted(bare, {PATH: text})
    assert result.spec == {}
    assert cause in result.text


TEXT = st.text(st.sampled_from([*"a1 :#\n\\\"'${}-/.\0\x85\u2028\ud800🥬"]), max_size=8)
KEYS = st.sampled_from(["version", "packages", "node", "java", "apt-packages", "A"]) | TEXT
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
PARTS = st.sampled_from(["image", "features", "remoteEnv", "onCreateCommand", "appPort"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(PARTS, VALUES))
def test_any_dev_container_gives_a_template_that_says_what_was_found(tmp_path, container):
    (tmp_path / ".devcontainer.json").write_text(json.dumps(container, ensure_ascii=True))
    devcontainer.look(found := Findings(tmp_path), (), lambda image: "")
    spec = draft(found, DENY_ALL).spec
    assert spec.get("setup", []) == list(found.setup)
    assert spec.get("env", {}) == {name: value for name, (value, _) in found.variables.items()}
    assert spec.keys() <= {"image", "packages", "dependencies", "env", "setup"}
