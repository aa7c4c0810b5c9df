import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings

from onggi_schema.templates.template_file import MAX_FILE_BYTES, TemplateError, load_template
from onggi_schema.templates.template_lookup import FILE_NAME
from tests.schema.cases import every_case
from tests.schema.strategies import glued


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("project") / FILE_NAME

    def load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_template(path)

    return load


def refusal(load, source):
    with pytest.raises(TemplateError) as caught:
        load(source)
    return caught.value


@every_case
def test_case(load, case):
    if case["valid"]:
        assert load(case["yaml"]).warnings == []
    else:
        problem = refusal(load, case["yaml"]).problems[0]
        assert problem.line
        assert (case["field"] or "") in problem.field


def test_the_manuals_example_is_valid(load):
    manual = (Path(__file__).parents[3] / "docs/template.md").read_text()
    loaded = load(re.search("```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert set(loaded.template.to_spec()) == {
        "resources",
        "dependencies",
        "egressPolicy",
        "env",
        "setup",
    }


def test_all_errors_come_together_with_line_and_field(load):
    error = refusal(
        load,
        """\
resources:
  cpu: 0.50
  memory: 4
  pvc_size: 1Gi
  cpu: "1"
dependencies:
  - fd
  - go@
  - fd
egressPolicy:
  denyByDefault: no
  allowed:
    - *.example.com
    - Example.com
denied: [example.com]
colour: blue
""",
    )
    expected = [
        (2, "resources.cpu", 'quote it, as in "0.50"'),
        (3, "resources.memory", "give a unit"),
        (4, "resources.pvc_size", "did you mean pvcSize?"),
        (5, "resources.cpu", "first given on line 2"),
        (8, "dependencies[1]", "tool[@version]"),
        (9, "dependencies[2]", "duplicate"),
        (11, "egressPolicy.denyByDefault", "true or false"),
        (13, "egressPolicy.allowed[0]", 'quote it, as in "*.example.com"'),
        (14, "egressPolicy.allowed[1]", "'example.com'"),
        (15, "denied", "under egressPolicy"),
    ]
    for text, (line, field, advice) in zip(str(error).splitlines(), expected, strict=True):
        assert f"{FILE_NAME}:{line}: {field}: " in text
        assert advice in text
    assert error.warnings[0].endswith(":16: colour: unknown key, ignored")


def test_a_list_that_is_too_long_still_has_its_entries_checked(load):
    error = refusal(load, f"dependencies: [-x, {', '.join(f't{n}' for n in range(50))}]")
    assert [problem.field for problem in error.problems] == ["dependencies", "dependencies[0]"]


@pytest.mark.parametrize(
    ("key", "section"),
    [
        *((key, "egressPolicy") for key in ("egress_policy", "egress-policy", "EGRESS POLICY")),
        *((key, "egressPolicy") for key in ("egress", "egresPolcy", "allowed", "deny_by_default")),
        *((key, "resources") for key in ("Resources", "resource", "ressources", "cpu", "pvc-size")),
        *((key, "dependencies") for key in ("dependency", "dependancies", "deps")),
    ],
)
def test_a_key_that_looks_like_ours_is_refused(load, key, section):
    assert section in refusal(load, f"{key}: {{}}").problems[0].message


def test_a_system_package_among_the_tools_is_pointed_to_packages(load):
    (problem,) = refusal(load, "dependencies: [apt:libpq-dev]").problems
    assert problem.message == "is a system package: list 'libpq-dev' under `packages`"


@pytest.mark.parametrize("key", ["name", "version", "volumes", "description", "x-anchors", "1"])
def test_any_other_key_draws_a_warning(load, key):
    loaded = load(f"dependencies: [fd]\n{key}: [1, 2]")
    assert loaded.template.dependencies == ["fd"]
    assert [each.split(":", 1)[1] for each in loaded.warnings] == [
        f"2: {key}: unknown key, ignored"
    ]


def test_it_is_yaml_1_2(load):
    loaded = load("%YAML 1.1\n---\ndependencies: [no, on, 1_000, 2026-01-02, 0b1, !!str 7]")
    assert loaded.template.dependencies == ["no", "on", "1_000", "2026-01-02", "0b1", "7"]
    assert "resources.<<" in str(refusal(load, "x: &x {cpu: 1m}\nresources: {<<: *x}"))


def test_an_error_inside_an_alias_is_given_the_aliass_line(load):
    (problem,) = refusal(load, "x: &x {cpu: 1}\n\nresources: *x").problems
    assert (problem.line, problem.field) == (3, "resources.cpu")


CLEAN = "# café\nresources:\n  cpu: 750m\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n").rstrip("\n"),
        f"---\n{CLEAN}...\n",
        f"---\n{CLEAN}---\n",
    ],
)
def test_a_file_as_editors_save_it_reads_the_same(load, saved):
    assert load(saved).template.to_spec() == {"resources": {"cpu": "750m"}}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
REFUSED = {
    ":2: not UTF-8": "\n# café".encode("cp1252"),
    ":2: has the control character U+001B": "# ééé\n\x1b\n\n",
    ":2: not valid YAML: found a tab": "resources:\n\tcpu: 1m",
    "line 2 has a no-break space": "resources:\n  cpu:\u00a01m\n  memory: 1Gi",
    ":1: not valid YAML: remove the Markdown fences": "```yaml\n{}\n```",
    "starts on line 1": "dependencies: [fd\n\n",
    ":2: a second document": "{}\n---\negressPolicy: {}",
    "unknown tag": "a: !!python/object/apply:os.getcwd []",
    "unknown alias": "a: &a [*a]",
    "key must be a plain name": "? [a]\n: b",
    "directive": "%YAML 1.9\n---\n{}",
    ":1: not valid YAML": 'a: "\\UFFFFFFFF"',
    "escape": '"\\ud800": 1',
    f"limit is {MAX_FILE_BYTES}": "#" * (MAX_FILE_BYTES + 1),
    "nested too deeply": "[" * 100_000,
    "20 levels": "- " * 100_000,
    "over 5000 values": "a: [" + "1," * 100_000,
    "aliases repeat": BOMB,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_unreadable_or_excessive_file_is_refused_with_its_cause(load, cause):
    assert cause in str(refusal(load, REFUSED[cause]))


def test_the_largest_valid_template_is_within_the_limits(load):
    rules = "".join(f"    - {n:03}.{'a.' * 124}b\n" for n in range(100))
    tools = "".join(f"  - t{n:0127}\n" for n in range(50))
    loaded = load(f"dependencies:\n{tools}egressPolicy:\n  allowed:\n{rules}  denied:\n{rules}")
    assert len(loaded.template.egress_policy.denied) == 100


@settings(max_examples=500)
@given(
    glued(
        *("resources:", "egressPolicy:", "dependencies:", "cpu: ", "allowed: ", "\n", "\n  ", " "),
        *("- ", "? ", ": ", "[", "]", "{", "}", ",", "&a ", "*a ", "!!int ", "!x!", "---", "..."),
        *("%TAG ", "%YAML ", "|", ">9", '"', "'", "\\", "#", "1", "~", "\t", "\ufeff"),
        most=12,
    )
)
def test_any_text_is_loaded_or_refused_with_a_line(load, text):
    try:
        load(text)
    except TemplateError as error:
        lines = [problem.line for problem in error.problems]
    else:
        lines = [1]
    assert lines
    assert all(lines)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "not a regular file"),
        (Path.mkdir, "not a regular file"),
        (lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
        (lambda path: path.symlink_to("gone"), "links to cannot be read"),
        (lambda path: path.symlink_to(path), "links to cannot be read"),
        (lambda path: None, "No such file"),
    ],
)
def test_what_is_not_a_file_is_refused_unopened(tmp_path, make, cause):
    make(tmp_path / FILE_NAME)
    assert cause in str(refusal(load_template, tmp_path / FILE_NAME))


@pytest.mark.parametrize(
    "content",
    ["hunter2: x", "a: *hunter2", "dependencies: [-hunter2]\nhunter2: x", "a: !hunter2! b"],
)
def test_a_link_does_not_echo_another_file(tmp_path, content):
    (tmp_path / "credentials").write_text(content)
    (tmp_path / FILE_NAME).symlink_to("credentials")
    try:
        said = str(load_template(tmp_path / FILE_NAME).warnings)
    except TemplateError as error:
        said = f"{error} {error.problems} {error.warnings}"
    assert "credentials" in said
    assert "hunter2" not in said


def test_a_link_to_a_shared_template_works_like_the_file(tmp_path):
    (tmp_path / "service").mkdir()
    link = tmp_path / "service" / FILE_NAME
    link.symlink_to(f"../{FILE_NAME}")
    link.write_text("dependencies: [fd]")
    assert load_template(link).template.dependencies == ["fd"]
    link.write_text("dependencies: [go@]")
    assert ":1: dependencies[0]: 'go@'" in str(refusal(load_template, link))


@pytest.mark.parametrize(
    ("source", "field", "advice"),
    [
        ("env: {PORT: 8080}", "env.PORT", 'quote it, as in "8080"'),
        ("env: {HOME: /tmp}", "env.HOME", "the workspace's to set"),
        ("env: {BASH_ENV: x}", "env.BASH_ENV", "the workspace's to set"),
        ("env: {A-B: x}", "env.A-B", "not a name"),
        ('env: {A: "\\0"}', "env.A", "NUL"),
        ("env: [A=b]", "env", "`NAME: value`"),
        ("env: {" + ", ".join(f"A{n}: b" for n in range(101)) + "}", "env", "the limit is 100"),
        ("environment: {A: b}", "environment", "did you mean env?"),
        ("setup: make", "setup", "must be a list"),
        ("setup:\n- echo a: b", "setup[0]", "quote the command"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_in_env_or_setup_names_its_fix(load, source, field, advice):
    (problem,) = refusal(load, source).problems
    assert (problem.field, advice in problem.message) == (field, True)
