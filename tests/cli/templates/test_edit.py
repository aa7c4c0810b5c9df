"""Adding to a template, and choosing what to add from a log."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi.errors import UsageError
from onggi.templates import accepted
from onggi.templates.edit import allow, allowing
from onggi.templates.policy import DENY_ALL
from onggi.templates.suggestions import diff, unlisted
from onggi_schema.templates.template_file import load_template

NEW = "egressPolicy:\n  allowed:\n    - n.test:443\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "state"))
    return tmp_path / "kimchi_workspace.yaml"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", NEW),
        ("# only this", "# only this\n" + NEW),
        ("---\n", "---\n" + NEW),
        ("env: {A: b}  # c", "env: {A: b}  # c\n" + NEW),
        ("setup:\n- |\n  make\n...\n", "setup:\n- |\n  make\n" + NEW + "...\n"),
        ("egressPolicy:\n", NEW),
        ("egressPolicy: ~\nenv: {}\n", NEW + "env: {}\n"),
        ("egressPolicy: {}\n", 'egressPolicy: {"allowed": ["n.test:443"]}\n'),
        ("{env: {}}", '{"egressPolicy": {"allowed": ["n.test:443"]}, env: {}}'),
        ("egressPolicy:\n  allowed: []\n", 'egressPolicy:\n  allowed: ["n.test:443"]\n'),
        (
            "egressPolicy:\n  allowed: [a.test, ]  # c\n",
            'egressPolicy:\n  allowed: [a.test, "n.test:443", ]  # c\n',
        ),
        (
            "egressPolicy:  # c\n    denied: [d.test]\n",
            "egressPolicy:  # c\n    allowed:\n      - n.test:443\n    denied: [d.test]\n",
        ),
        (
            "egressPolicy:\n  allowed:  # none\n  # - a.test\n",
            "egressPolicy:\n  allowed:  # none\n    - n.test:443\n  # - a.test\n",
        ),
        (
            "# 김치\negressPolicy:\n  allowed:\n  - 'a.test'   # why\n\n# next\nenv: {}\n",
            "# 김치\negressPolicy:\n  allowed:\n  - 'a.test'   # why\n  - n.test:443\n"
            "\n# next\nenv: {}\n",
        ),
        (NEW, NEW),
    ],
)
@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [("", "utf-8", "\n"), ("\ufeff", "utf-8", "\r\n"), ("\ufeff", "utf-16-le", "\r\n")],
)
def test_only_the_new_entry_changes(file, before, after, mark, encoding, newline):
    newline = newline if "\n" in before else "\n"
    file.write_bytes((mark + before.replace("\n", newline)).encode(encoding))
    file.chmod(0o640)
    assert allow(file.parent, ["n.test:443", "n.test:443"]) == file
    assert file.read_bytes().decode(encoding) == mark + after.replace("\n", newline)
    assert file.stat().st_mode & 0o777 == 0o640


def test_a_new_policy_starts_from_the_default_that_it_replaces(file):
    default = {"denyByDefault": True, "allowed": ["*.corp.test"], "denied": ["d.corp.test"]}
    allow(file.parent, ["[2001:db8::1]:443"], default)
    policy = load_template(file).template.to_spec()["egressPolicy"]
    assert policy == default | {"allowed": ["*.corp.test", "2001:db8::1/128:443"]}


def test_a_new_file_starts_from_the_accepted_proposal(file):
    accepted.remember(file.parent, "env:\n  A: b  # why\n", {"env": {"A": "b"}})
    assert allow(file.parent, ["n.test:443"]).read_text() == "env:\n  A: b  # why\n" + NEW


@pytest.mark.parametrize(
    ("text", "entry", "cause"),
    [
        ("egressPolicy:\n  allowed: &a [a.test]\nsetup: *a\n", "n.test", "by hand"),
        ("egressPolicy: 3\n", "n.test", "not valid"),
        ("", "n.test\nsetup: [x]", "not a domain"),
        (f"egressPolicy:\n  allowed: {[f'h{n}.test' for n in range(100)]}", "n.test", "is 100"),
    ],
)
def test_a_refused_edit_leaves_the_file_alone(file, text, entry, cause):
    file.write_text(text)
    with pytest.raises(UsageError, match=cause):
        allow(file.parent, [entry])
    assert file.read_text() == text


def test_a_template_is_never_written_through_a_link(file):
    file.symlink_to("elsewhere")
    with pytest.raises(UsageError, match="is a link"):
        allow(file.parent, ["n.test"])
    assert not (file.parent / "elsewhere").exists()


def log(*rows):
    return [{"host": host, "port": 443, "reason": reason} for host, reason in rows]


def test_nothing_denied_internal_or_wider_than_one_host_is_suggested():
    blocked = ["a.test", "A.test.", "x.denied.test", "since.test", "inner.test", "has.test"]
    blocked += ["10.0.0.1", "::1", "localhost", "*.test", "8.0.0.0/8", "a.test\n- b", "\x1b[2J"]
    rows = [(host, "not-listed") for host in blocked]
    rows += [("inner.test", "internal-address"), ("d.test", "denied"), ("ok.test", "listed")]
    running = DENY_ALL | {"denied": ["*.denied.test"]}
    written = DENY_ALL | {"denied": ["since.test"], "allowed": ["has.test"]}
    assert unlisted(log(*rows), running, written) == ["a.test:443"]


@given(st.text("ab1.:*/[] #\n-", max_size=12))
def test_a_logged_host_is_suggested_as_itself_or_not_at_all(host):
    entries = unlisted(log((host, "not-listed")), DENY_ALL, DENY_ALL)
    assert entries in ([], [f"{host.removesuffix('.')}:443"], [f"[{host}]:443"])
    assert "*" not in "".join(entries)


def test_the_diff_has_the_new_lines_and_writes_nothing(file):
    file.write_text(NEW)
    assert diff(allowing(file.parent, ["b.test:80"])).endswith(
        "     - n.test:443\n+    - b.test:80"
    )
    assert file.read_text() == NEW
