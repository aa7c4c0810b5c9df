import pytest

from onggi_schema.templates.template_lookup import FILE_NAME, find_template


@pytest.fixture
def top(tmp_path):
    (tmp_path / "top/a/b").mkdir(parents=True)
    (tmp_path / FILE_NAME).touch()
    return tmp_path / "top"


def test_the_nearest_file_wins_up_to_the_root_and_no_further(top):
    assert find_template(top / "a/b", top) is None
    for directory in (top, top / "a", top / "a/b"):
        (directory / FILE_NAME).touch()
        assert find_template(top / "a/b", top) == directory / FILE_NAME


def test_outside_a_repository_only_the_directory_itself_counts(top):
    assert find_template(top, None) is None
    assert find_template(top.parent, None) == top.parent / FILE_NAME


def test_the_walk_starts_where_a_link_leads(top):
    (top / FILE_NAME).touch()
    (top.parent / "shortcut").symlink_to(top / "a/b")
    assert find_template(top.parent / "shortcut", top) == top / FILE_NAME


def test_a_broken_link_is_not_passed_over(top):
    (top / FILE_NAME).touch()
    (top / "a" / FILE_NAME).symlink_to("gone")
    assert find_template(top / "a", top) == top / "a" / FILE_NAME
