"""No pull turns an edit that stays here into one that the next teleport sends."""

import pytest

from onggi.errors import UsageError
from tests.support.pulling import picture, pull
from tests.support.trees import ends_fixture  # noqa: F401


def mark(ends, flag):
    ends.here(f"""
        seq 30 >conf; git add .; git commit -qm Conf
        git update-index --{flag} conf; sed -i 2s/.*/private/ conf
    """)
    ends.teleport()
    ends.there(f"git update-index --no-{flag} conf")


@pytest.mark.parametrize("flag", ["skip-worktree", "assume-unchanged"])
def test_a_marked_edit_is_merged_and_keeps_its_mark(ends, flag):
    mark(ends, flag)
    ends.there("echo more >>conf; git commit -qam More")
    assert pull(ends).merged == ["conf"]
    ends.teleport()
    assert ends.there("sed -n '2p;$p' conf") == "2\nmore\n"


@pytest.mark.parametrize(
    "change", ["git mv conf other; git commit -qm Move", "mv conf other", "git rm -q --cached conf"]
)
def test_a_marked_edit_that_would_lose_its_mark_stops_the_pull(ends, change):
    mark(ends, "skip-worktree")
    ends.there(change)
    before = picture(ends)
    with pytest.raises(UsageError, match=r"told to overlook.*\n +conf\n"):
        pull(ends)
    assert picture(ends) == before
    ends.here("git update-index --no-skip-worktree conf; git restore conf")
    assert not pull(ends).conflicts


def test_a_secret_does_not_follow_a_rename_to_where_the_rule_misses_it(ends):
    ends.here("""
        seq -f 'key%g=value' 30 >.npmrc; git add .; git commit -qm Settings
        echo _password=cabbage >>.npmrc
    """)
    assert ends.teleport().held_back == [".npmrc"]
    ends.there("git mv .npmrc notes")
    with pytest.raises(UsageError, match=r"would not recognise.*\n +\.npmrc\n"):
        pull(ends)
    ends.there("git mv notes src/.npmrc")
    assert pull(ends).moved == {".npmrc": "src/.npmrc"}
    assert ends.teleport().held_back == ["src/.npmrc"]
