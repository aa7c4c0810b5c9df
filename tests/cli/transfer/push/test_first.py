"""A first teleport gives the same repository at both ends, whatever shape it is in."""

import os
import re
import shutil

import pytest

from onggi.commands import doctor
from tests.support.repositories import write_files
from tests.support.trees import (  # noqa: F401
    carrier_fixture,
    ends_fixture,
    make_large_repository,
    snapshot,
)

DIVERGE = """git checkout -qb side; echo side > a.txt; git commit -qam side
    git checkout -q main; echo main > a.txt; git commit -qam main"""
CLONE = """echo 2 > a.txt; git commit -qam two; echo 3 > a.txt; git commit -qam three
    git config uploadpack.allowFilter true; cd ..; mv project origin
    git clone -q {} file://$PWD/origin project; cd project"""
SHAPES = {
    "clean": "true",
    "staged and unstaged": """echo 1 > a.txt; git add a.txt; echo 2 > a.txt; rm b.txt
        git mv src/c.txt d.txt; touch empty; git add empty; chmod +x d.txt; echo n > new""",
    "left on disk": "git rm -q --cached a.txt",
    "intent to add": """echo 1 | tee new gone run; chmod +x run; ln -s new link
        git add -N new gone run link; rm gone""",
    "index flags": """git update-index --skip-worktree a.txt; echo 1 > a.txt
        git update-index --assume-unchanged b.txt; echo 1 > b.txt""",
    "split index": "git update-index --split-index --index-version 4",
    "ignore rules": """printf 'data/\\n!t/data/\\n*.log\\n' > .gitignore; mkdir -p data t/data
        touch data/x t/data/x keep.log drop.log; git add -f keep.log""",
    "file became directory": "rm a.txt; mkdir a.txt; touch a.txt/x; rm -r src; touch src",
    "detached": "git commit -q --allow-empty -m two; git checkout -q HEAD~",
    "committed while detached": "git checkout -q HEAD~0; git commit -q --allow-empty -m loose",
    "no commit": "rm -rf .git; git init -qb trunk; git add a.txt",
    "nothing at all": "rm -rf .git *; git init -q",
    "sha256": """rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm one
        touch new; git add -N new""",
    "notes and tags": "git notes add -m noted; git tag -am one v1; git tag blob HEAD:a.txt",
    "replaced commit": "git commit -q --allow-empty -m two; git replace --graft HEAD",
    "merge": f"{DIVERGE}; git merge side || true",
    "rebase": f"{DIVERGE}; git rebase side || true",
    "cherry-pick": f"{DIVERGE}; git cherry-pick side || true",
    "bisect": "git commit -q --allow-empty -m two; git bisect start; git bisect bad",
    "linked worktree": """cd ..; mv project main; git -C main worktree add -q ../project -b x
        cd project; echo 1 > a.txt; git add a.txt""",
    "ahead of upstream": CLONE.format("") + "; git commit -q --allow-empty -m ahead",
    "borrowed objects": CLONE.format("--reference origin"),
    "shallow": CLONE.format("--depth 1"),
    "partial": CLONE.format("--filter=blob:none"),
    "partial and sparse": CLONE.format("--filter=blob:none --sparse"),
    "treeless": CLONE.format("--filter=tree:0"),
    "sparse": "mkdir b; touch b/f; git add b; git commit -qm b; git sparse-checkout set src",
    "sparse index": """mkdir b; touch b/f; git add b; git commit -qm b
        git sparse-checkout set --sparse-index src""",
    "global autocrlf": "git config --global core.autocrlf true; rm *.txt; git checkout -q .",
    "global attributes": """mkdir -p ~/.config/git; echo '*.txt eol=crlf' > ~/.config/git/attributes
        rm *.txt; git checkout -q .""",
    "no file modes": "git config core.filemode false; chmod +x a.txt",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_both_ends_agree_and_the_laptop_is_untouched(ends, shape, capsys):
    ends.here(SHAPES[shape])
    before = snapshot(ends.local / ".git")
    ends.teleport()
    assert snapshot(ends.local / ".git") == before
    assert "warning" not in capsys.readouterr().err
    ends.assert_same()
    assert (ends.remote / ".git").is_dir()
    ends.teleport()
    assert "Updating the workspace" in capsys.readouterr().err  # in place of "Sending N files"
    ends.assert_same()


def test_a_large_repository(ends):
    shutil.rmtree(ends.local)
    make_large_repository(ends.local)
    assert len(ends.teleport().files) > 1000
    ends.assert_same()


def test_short_ids_agree_although_fewer_objects_travel(ends):
    ends.here("seq 17000 | sed 's/.*/blob\\ndata <<E\\n&\\nE/' | git fast-import --quiet")
    ends.teleport()
    assert len(ends.here("git log --format=%h").strip()) == 8
    assert ends.there("git log --oneline") == ends.here("git log --oneline")


def test_a_rebase_can_be_finished_there(ends):
    ends.here(SHAPES["rebase"])
    ends.teleport()
    ends.there("echo both > a.txt; git add a.txt; GIT_EDITOR=true git rebase --continue")
    assert ends.there("git log --format=%s main").split() == ["main", "side", "Start"]


def test_any_file_name(ends):
    names = ["#x", ";x", "-rf", "a b", "new\nline", "é", "e\u0301", "*[?]\\", ":(top)", "A.txt"]
    names += [os.fsdecode(b"\xff\xfe"), " lead/trail ", "cr\r", "'\"$(x)`", "x" * 255]
    write_files(ends.local, {name: os.fsencode(name) for name in names})
    ends.here("git add .; git commit -qm names")
    write_files(ends.local, {f"new/{name}": os.fsencode(name) for name in names})
    ends.teleport()
    ends.assert_same()
    assert snapshot(ends.remote / "new") == snapshot(ends.local / "new")


def test_links_are_never_followed(ends, capsys):
    ends.here("""mkdir ../outside; echo FAKE > ../outside/c.txt; rm -r src; ln -s ../outside src
        ln -s /usr/bin/python3 py; ln -s nowhere dangling; ln -s loop loop; mkfifo pipe
        ln -s a.txt sound""")
    ends.teleport()
    warned = re.findall(r"(\w+) -> ", capsys.readouterr().err)
    assert warned == ["dangling", "loop", "py", "src"]
    ends.assert_same()
    assert ends.there("readlink src py dangling loop") == ends.here("readlink src py dangling loop")
    assert b"FAKE\n" not in snapshot(ends.sandbox).values()


def test_global_and_local_ignore_rules_hold_there(ends):
    ends.here("""printf '*.swp\\n*.bak' > ~/ignore; git config --global core.excludesFile '~/ignore'
        printf '\\xef\\xbb\\xbf!keep.bak\\r\\nscratch' > .git/info/exclude; touch x.swp keep.bak""")
    assert "x.swp" not in ends.teleport().files
    ends.there("touch x.swp x.bak scratch")
    ends.assert_same()


def test_secrets_hooks_and_unreachable_objects_stay_behind(ends):
    ends.here("""git remote add origin https://u:FAKE@git.test/r
        git config remote.origin.pushurl 'https://git.test/r?token=FAKE'
        git config remote.https://FAKE@git.test/r.promisor true
        git config branch.main.remote https://FAKE@git.test/r
        git config http.extraheader 'Authorization: FAKE'
        git config url.https://FAKE@git.test/.insteadOf https://git.test/
        git config submodule.lib.url https://u:FAKE@git.test/lib
        git config submodule.lib.update '!FAKE'; git config credential.helper '!echo FAKE'
        echo FAKE | tee .env .git/hooks/pre-commit .git/FETCH_HEAD > a.txt
        git commit -qnam oops; git gc -q; git reset -q --hard HEAD~; git stash -qu; echo FAKE > .env
        git init -q lib; git -C lib remote add origin https://FAKE@git.test/lib""")
    ends.teleport()
    assert not any(b"FAKE" in (content or b"") for content in snapshot(ends.sandbox).values())
    assert "FAKE" not in ends.there("git cat-file --batch-all-objects --batch")
    assert ends.there("git remote get-url origin") == "https://git.test/r\n"


def test_submodules_and_nested_repositories(ends, capsys):
    ends.here("""git config --global protocol.file.allow always
        for name in inner lib unused; do git clone -q . ../$name; done
        git -C ../lib submodule add -q ~/inner inner; git -C ../lib commit -qm inner
        git submodule add -q ../lib vendor/lib; git submodule add -q ../unused unused
        git commit -qm modules; git submodule update -q --init --recursive
        git submodule deinit -q unused
        echo 1 > vendor/lib/inner/a.txt; touch vendor/lib/new
        git clone -q ../inner nested; touch nested/new; git init -q blank
        git clone -q ../inner intended; git add -N intended""")
    ends.teleport()
    assert "warning" not in capsys.readouterr().err
    for inside in (".", "vendor/lib", "vendor/lib/inner", "nested", "blank"):
        ends.assert_same(inside)
    listing = "git rm -qf --cached intended; git submodule status --recursive"
    assert ends.there(listing) == ends.here(listing)


def test_lfs_needs_no_server(ends):
    ends.here("""git lfs install --skip-repo; git lfs track '*.bin'
        echo one | tee a.bin > b.bin; git add .; git commit -qm one
        echo two > a.bin; git commit -qam two; echo three > b.bin""")
    ends.teleport()
    ends.assert_same()
    assert ends.there("cat a.bin; git checkout -qf HEAD~; cat a.bin b.bin") == "two\none\none\n"


def test_a_filter_stays_behind_yet_status_agrees(ends, capsys):
    ends.here("""git config filter.shout.clean 'tr a-z A-Z'
        echo '*.md filter=shout' > .gitattributes
        echo quiet | tee "it's.md" > edited.md; git add .; git commit -qm x
        echo new > edited.md""")
    ends.teleport()
    assert ends.there("git status --short; cat i*.md") == " M edited.md\nquiet\n"
    assert "without them:\n  shout\n" in capsys.readouterr().err
    assert "shout" not in ends.there("git config --list")


def test_a_plain_directory(ends):
    ends.here("git clone -q . inner; rm -rf .git; mkdir empty; touch src/.env; ln -s src link")
    assert ends.teleport().held_back == ["src/.env"]
    ends.assert_same("inner")
    listing = "rm -rf inner/.git src/.env; find . -printf '%y %p\\n' | sort"
    assert not (ends.remote / "src/.env").exists()
    assert ends.there(listing) == ends.here(listing)


def test_an_rsync_from_2006_is_enough(ends, monkeypatch):
    known = "--ignore-times|--partial|--progress|--from0|--files-from=-|--times|-e|--rsync-path=*"
    (ends.home / "rsync").write_text(f"""#!/bin/sh
        for word; do case $word in
            --version) echo 'rsync version 2.6.9 protocol version 29'; exit;;
            {known}) ;;
            -*) echo "unknown option $word" >&2; exit 1;;
        esac; done
        touch {ends.home}/used; exec {shutil.which("rsync")} --protocol=29 "$@"
    """)
    (ends.home / "rsync").chmod(0o755)
    monkeypatch.setenv("PATH", f"{ends.home}:{os.environ['PATH']}")
    ends.ssh.env["PATH"] = os.environ["PATH"]
    ends.here("head -c 1000000 /dev/zero > new")
    ends.teleport()
    assert (ends.home / "used").exists()
    ends.assert_same()
    assert doctor._tool("rsync").status == "ok"


def test_doctor_finds_an_rsync_that_cannot_copy(tmp_path, monkeypatch):
    (tmp_path / "rsync").write_text("#!/bin/sh\necho unknown option >&2; exit 1")
    (tmp_path / "rsync").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    _, status, detail = doctor._tool("rsync")
    assert status == "failed"
    assert "unknown option" in detail
