"""A policy that files from a sandbox widened is confirmed before it is used."""

import pytest

from onggi.errors import UsageError
from onggi.templates.guard import confirm_widening, reach_of, watching
from onggi.templates.load import project_template
from tests.support.repositories import commit, git, make_repository, write_files

FILE = "kimchi_workspace.yaml"
START = "egressPolicy: {allowed: ['*.a.test', 'b.test:443'], denied: [d.a.test]}"
WIDER = START.replace("b.test:443", "b.test")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "state"))
    return make_repository(tmp_path / "project", {FILE: START, "sub/file": ""})


def arrive(root, files):
    with watching(root, files):
        write_files(root, files)


def use(directory, yes=False):
    template = project_template(directory)
    confirm_widening(directory, template and reach_of(template.to_spec()), yes=yes)


def assert_asks(directory):
    with pytest.raises(UsageError, match="--yes"):
        use(directory)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (WIDER, "allows b.test\n"),
        (START.replace("d.a.test", "d.a.test:80"), "no longer denies d.a.test"),
        (START.replace("{", "{denyByDefault: false, "), "allows every host"),
        (START + "\nimage: b.test/dev", "uses the image b.test/dev"),
        ("env: {}", "the server's default applies"),
    ],
)
def test_each_widening_is_named_and_asked_about_once(project, capsys, text, said):
    arrive(project, {FILE: text})
    assert_asks(project / "sub")
    assert said in capsys.readouterr().err
    use(project, yes=True)
    capsys.readouterr()
    use(project)
    assert capsys.readouterr().err == ""


def test_narrowing_the_users_own_edits_and_undoing_ask_nothing(project, capsys):
    arrive(project, {FILE: START.replace("*.a", "x.a")})
    write_files(project, {FILE: WIDER})
    use(project)
    arrive(project, {FILE: "egressPolicy: {denyByDefault: false}"})
    write_files(project, {FILE: WIDER})
    use(project)
    assert capsys.readouterr().err == ""


def test_no_commit_edit_clone_or_second_transfer_gets_round_the_guard(project):
    arrive(project, {FILE: WIDER})
    arrive(project, {FILE: WIDER + "\n# again"})
    commit(project, {})
    git(project, "clone", "--quiet", ".", "../clone")
    assert_asks(project.parent / "clone")
    commit(project, {FILE: WIDER.replace("[d.a.test", "[e.test, d.a.test")})
    assert_asks(project)


def test_a_nearer_template_and_a_removed_one_count(project):
    arrive(project, {f"sub/{FILE}": WIDER})
    use(project)
    assert_asks(project / "sub")
    with watching(project, [FILE]):
        (project / FILE).unlink()
    assert_asks(project)


def test_a_template_that_arrives_broken_is_judged_once_mended(project):
    arrive(project, {FILE: WIDER + "\nenv: 3"})
    write_files(project, {FILE: WIDER})
    assert_asks(project)


def test_a_change_to_what_a_template_links_to_counts(project):
    with watching(project, ["notes", f"sub/{FILE}"]):
        write_files(project, {"notes": START})
        (project / "sub" / FILE).symlink_to("../notes")
    use(project / "sub")
    arrive(project, {"notes": WIDER})
    assert_asks(project / "sub")


def test_a_copy_of_a_template_in_use_casts_no_doubt_on_the_original(project):
    use(project)
    arrive(project.parent / "copy", {FILE: START})
    use(project)
    assert_asks(project.parent / "copy")
