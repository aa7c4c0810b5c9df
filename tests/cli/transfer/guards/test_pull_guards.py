"""What a pull does not bring home, run or overwrite."""

import pytest

from onggi.errors import OnggiError, UsageError
from onggi.templates.guard import confirm_widening
from onggi.templates.load import project_template
from onggi.transfer.pull import helper
from tests.support.pulling import picture, pull, sync_tree
from tests.support.trees import ends_fixture  # noqa: F401


def programs(marker):
    return f"""
        git config core.fsmonitor 'touch {marker}'; git config filter.x.clean 'touch {marker}; cat'
        git config merge.x.driver 'touch {marker}'; mkdir -p .git/hooks
        for hook in reference-transaction post-index-change post-merge post-checkout; do
            printf '#!/bin/sh\\ntouch {marker}\\n' >.git/hooks/$hook; chmod +x .git/hooks/$hook
        done
    """


@pytest.mark.parametrize("fetch", [pull, lambda ends: sync_tree(ends, up=False)])
def test_no_config_hook_or_replacement_comes_home(ends, fetch):
    marker = ends.home / "marker"
    ends.here("git init -q inner; git -C inner commit -qm Inner --allow-empty")
    ends.teleport()
    settings = "cat .git/config inner/.git/config; ls .git/hooks inner/.git/hooks"
    before = ends.here(settings)
    ends.there("git init -q made; echo 1 >made/f")
    for folder in (".", "inner"):
        ends.there(
            f"cd {folder}; echo '* filter=x' >.gitattributes; git add .gitattributes;"
            f"git commit -qm One; git replace --graft HEAD; {programs(marker)}"
        )
    fetch(ends)
    marker.unlink(missing_ok=True)  # the sandbox's own git may have obeyed its own config
    assert ends.here("git status >&2; git -C inner status >&2; ls -A made") == "f\n"
    assert ends.here(settings) == before
    assert ends.here("git replace -l; git -C inner replace -l; cat inner/.gitattributes") == (
        "* filter=x\n"
    )
    assert not marker.exists()


def test_no_hook_filter_or_merge_driver_of_the_users_runs(ends):
    marker = ends.home / "marker"
    ends.here("seq 20 >n; echo '* filter=x merge=x' >.gitattributes; git add .; git commit -qm N")
    ends.teleport()
    ends.there("sed -i 19s/.*/theirs/ n; git commit -qam Theirs")
    ends.here("sed -i 2s/.*/mine/ n; touch -d '1 hour' a.txt; git commit -qam Mine")
    ends.here(programs(marker))
    assert pull(ends).merged == ["n"]
    assert not marker.exists()


def test_ignored_and_held_back_files_are_never_overwritten_or_deleted(ends):
    ends.here("echo mine | tee .env data gone; echo data >.gitignore")
    ends.teleport()
    ends.here("echo gone >>.git/info/exclude")
    ends.there("echo theirs | tee .env data; rm gone; git add -f .env data; git commit -qm Add")
    assert set(pull(ends).saved_beside) == {".env.from-sandbox", "data.from-sandbox"}
    ends.there("echo again | tee .env data; git commit -qam Again")
    pull(ends)
    assert ends.here("cat .env data gone; git ls-files .env data") == "mine\n" * 3


def test_agent_settings_land_beside_and_ferments_in_place(ends):
    ends.here("echo mine >.mcp.json; echo .kimchi >.gitignore")
    ends.teleport()
    ends.there("echo theirs >.mcp.json; mkdir -p .kimchi/ferments")
    for step in "12":
        ends.there(f"echo {step} >.kimchi/ferments/f.json")
        pull(ends)
        assert ends.here("cat .mcp.json* .kimchi/ferments/*") == f"mine\ntheirs\n{step}\n"


@pytest.mark.parametrize("fetch", [pull, lambda ends: sync_tree(ends, up=False)])
@pytest.mark.parametrize("folder", [".husky", ".husky/_"])
def test_hooks_in_the_projects_own_hooks_folder_land_beside(ends, fetch, folder):
    ends.here(f"""
        mkdir .husky; echo mine >.husky/pre-push; git add .; git commit -qm Hook
        git config core.hooksPath {folder}
    """)
    ends.teleport()
    ends.there("echo theirs | tee .husky/pre-push .husky/post-checkout")
    fetch(ends)
    assert ends.here("cd .husky; cat pre-push; echo *").split() == [
        *("mine", "post-checkout.from-sandbox", "pre-push", "pre-push.from-sandbox")
    ]


@pytest.mark.parametrize("fetch", [pull, lambda ends: sync_tree(ends, up=False)])
def test_included_config_and_the_target_of_a_linked_hook_land_beside(ends, fetch):
    ends.here("""
        echo '# mine' | tee shared.gitconfig lint.sh other; git add .; git commit -qm Hook
        git config include.path ../shared.gitconfig
        mkdir -p .git/hooks; ln -s ../../lint.sh .git/hooks/post-merge
    """)
    ends.teleport()
    ends.there("echo '# theirs' | tee shared.gitconfig lint.sh other")
    fetch(ends)
    assert ends.here("cat shared.gitconfig lint.sh other") == "# mine\n# mine\n# theirs\n"
    assert ends.here("cat shared.gitconfig.from-sandbox lint.sh.from-sandbox") == "# theirs\n" * 2


def test_links_and_repository_lookalikes_are_stopped(ends):
    ends.teleport()
    ends.here("mkdir ../outside; ln -s ../outside door")
    ends.there(
        "ln -s ../x out; mkdir -p door bare/objects bare/refs;"
        "touch door/f bare/HEAD bare/objects/o bare/refs/r"
    )
    before, report = picture(ends), pull(ends)
    assert (set(report.skipped), "door/f" in report.refused) == ({"out"}, True)
    assert "bare/HEAD" in report.refused
    assert picture(ends) == before
    assert ends.here("ls ../outside") == ""


def test_objects_that_fail_fsck_are_not_accepted(ends):
    ends.teleport()
    ends.there(
        'tree=$(printf "100644 blob $(git rev-parse :a.txt)\\t.git\\n" | git mktree);'
        "git branch bad $(git commit-tree -m Bad $tree); echo 1 >a.txt"
    )
    before = picture(ends), ends.here("git count-objects -v")
    with pytest.raises(OnggiError, match="fails git's checks"):
        pull(ends)
    assert (picture(ends), ends.here("git count-objects -v")) == before


@pytest.mark.parametrize("section", ["files:", "index:"])
@pytest.mark.parametrize("path", ["../x", "/x", "a/.GIT/config", "git~1/x", "a//b", "a\0b"])
def test_a_path_that_leaves_the_tree_or_enters_git_stops_the_pull(section, path):
    with pytest.raises(OnggiError, match="may not come home"):
        helper.checked_edits(section, {path: None})


def test_a_value_that_git_would_misread_stops_the_pull():
    with pytest.raises(OnggiError, match="makes no sense"):
        helper.checked_edits("refs:", {"refs/heads/x": "--all"})


def test_a_pulled_template_that_allows_more_needs_a_yes(ends):
    ends.here("echo 'egressPolicy: {allowed: [a.test]}' >kimchi_workspace.yaml")
    ends.teleport()
    ends.there("sed -i 's/a.test/a.test, b.test/' kimchi_workspace.yaml")
    pull(ends)
    with pytest.raises(UsageError, match="--yes"):
        confirm_widening(
            ends.local, project_template(ends.local).to_spec()["egressPolicy"], yes=False
        )
