"""A run's patch turns a copy of the project as it was into the project as it is."""

import shutil
import subprocess
import sys

import pytest

from onggi_worker.runs.changes import Changes

COMMIT = "git add -A; git -c user.name=A -c user.email=a@example.com commit -qm x"
FILES = r"""
mkdir folder other; echo a > edited; echo b > deleted; echo c > folder/file; echo d > other/file
printf 'a\r\nb\r\n' > crlf; echo e > becomes-folder; echo '*.log' > .gitignore; echo f > hidden
"""
EDITS = r"""
echo more >> edited; chmod +x edited; rm deleted; printf 'a\r\nc\r\n' > crlf
printf '\0\1\2' > binary; printf 'no end' > $'- é\n"name'; touch empty; echo hidden >> .gitignore
rm -r folder; ln -s other folder; rm becomes-folder; mkdir becomes-folder; echo g > becomes-folder/f
git init -q nested; echo h > nested/file; echo noise > build.log
"""


def sh(cwd, script):
    subprocess.run(["bash", "-ec", script], cwd=cwd, check=True)


def contents(root):
    return {
        path.relative_to(root): path.readlink()
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in root.rglob("*")
        if ".git" not in path.parts and (path.is_file() or path.is_symlink())
    }


@pytest.fixture
def project(tmp_path):
    for name in ("project", "run"):
        (tmp_path / name).mkdir()
    return tmp_path / "project"


def patch_of(changes, project):
    with (project.parent / "patch").open("wb") as file:
        changes.write_patch(file)
    return (project.parent / "patch").read_text()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("git init -q", ""),
        (f"git init -q; {COMMIT}; echo dirty >> edited; echo old > untracked", ""),
        (f"git init -q; {COMMIT}", f"rm -rf nested/.git; {COMMIT}"),
        (f"git init -q; (cd other; git init -q; {COMMIT}); {COMMIT}", "echo i >> other/file"),
        (
            f"git init -q; (cd other; git init -q; {COMMIT}); {COMMIT}; rm -rf other/.git",
            "echo i > other/new",
        ),
    ],
    ids=["no repository", "no commit", "dirty", "committed since", "submodule", "bare submodule"],
)
def test_the_patch_applies(project, before, after):
    sh(project, FILES + before)
    copy = shutil.copytree(project, project.parent / "copy")
    changes = Changes(project.parent / "run")
    changes.begin(project)
    assert changes.fingerprint() == (start := changes.fingerprint())
    assert patch_of(changes, project) == ""
    sh(project, EDITS + after)
    repository = sorted(project.glob(".git/**/*"))
    index = [path.read_bytes() for path in project.glob(".git/index")]
    assert changes.fingerprint() != start
    assert "noise" not in patch_of(changes, project)
    sh(copy, "git apply --whitespace=nowarn ../patch; echo noise > build.log")
    assert contents(copy) == contents(project)
    assert repository == sorted(project.glob(".git/**/*"))
    assert index == [path.read_bytes() for path in project.glob(".git/index")]


def test_it_covers_the_repository_and_its_tracked_files_however_ignored(project):
    sh(project, f"{FILES} git init -q; echo a > kept.log; git add -f kept.log; {COMMIT}")
    changes = Changes(project.parent / "run")
    changes.begin(project / "folder")
    sh(project, "echo b > kept.log; echo b > folder/file; echo noise > litter")
    changes.fingerprint()
    sh(project, "echo litter >> .git/info/exclude")
    changed = [line for line in patch_of(changes, project).splitlines() if line.startswith("+++")]
    assert changed == ["+++ b/folder/file", "+++ b/kept.log"]


@pytest.mark.parametrize("name", ["edited", "new"])
def test_there_is_no_patch_while_a_change_cannot_be_read(project, name):
    def unprivileged(call):
        program = f"""
import pathlib, sys
from onggi_worker.runs.changes import Changes
Changes(pathlib.Path("../run").resolve()).{call}"""
        command = ["unshare", "--user", sys.executable, "-c", program]
        return subprocess.run(command, cwd=project, capture_output=True, text=True)

    sh(project, f"{FILES} git init -q; {COMMIT}; mkdir old; chmod 0 old hidden")
    assert unprivileged("begin(pathlib.Path.cwd())").stderr == ""
    sh(project, f"echo work >> edited; mkdir new; echo work > new/file; chmod 0 {name}")
    assert f"'{name}' cannot be read" in unprivileged("write_patch(sys.stdout.buffer)").stderr
    sh(project, f"chmod 700 {name}")
    assert unprivileged("write_patch(sys.stdout.buffer)").stdout.count("+work") == 2
    sh(project, "chmod 700 old")


@pytest.mark.parametrize("before", ["", "git init -q"])
def test_a_new_folder_that_a_tool_can_make_again_is_left_out_and_named(project, before):
    sh(project, f"mkdir node_modules; echo a > node_modules/ours.js; {before}")
    changes = Changes(project.parent / "run")
    changes.begin(project)
    sh(project, "mkdir -p env/bin; touch env/pyvenv.cfg env/bin/pip; echo b > node_modules/ours.js")
    patch = patch_of(changes, project)
    assert ("env/" in patch, "node_modules/ours.js" in patch) == (False, True)
    assert changes.left_out == ["env/"]
