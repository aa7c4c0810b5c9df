import json

import pytest

from onggi_worker.system import environment
from onggi_worker.tools.install_order import in_order, without_version


@pytest.mark.parametrize(
    ("tool", "name"),
    [("jq", "jq"), ("node@22", "node"), ("npm:@a/b", "npm:@a/b"), ("npm:@a/b@1.*", "npm:@a/b")],
)
def test_a_scope_is_not_a_version(tool, name):
    assert without_version(tool) == name


def test_a_tool_follows_what_it_needs():
    prettier, jq = {"prettier@latest": "npm:prettier"}, {"jq": "aqua:jqlang/jq"}
    assert in_order(prettier | jq) == ["jq", "node@lts", "prettier@latest"]
    assert in_order(prettier | {"nodejs@22": "core:node"}) == ["nodejs@22", "prettier@latest"]
    assert in_order({"pipx:a": "pipx:a", "uv": "aqua:astral-sh/uv"}) == ["uv", "pipx:a"]


@pytest.mark.parametrize("saved", ["{", "[]", '{"A": 1}', '{"A=": ""}', '{"A": "\\u0000"}'])
def test_a_damaged_file_of_variables_locks_nobody_out(tmp_path, monkeypatch, saved):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / environment.LAUNCHERS).mkdir(parents=True)
    (tmp_path / environment.TEMPLATE_VARIABLES).write_text(saved)
    (tmp_path / environment.MIRROR_VARIABLES).write_text(json.dumps({"HOME": "/", "B": "c"}))
    variables = environment.user_environment()
    assert variables.keys() - environment.plain_environment().keys() == {"B"}
    assert variables["HOME"] == str(tmp_path)
