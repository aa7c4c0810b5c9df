"""A check runs as the user gave it, whatever the run does to the files that it names."""

import os
import signal

import pytest

from onggi_common.trees.files import Disk
from onggi_common.trees.state import FILES, save_record
from onggi_common.trees.wire import sandbox_store
from onggi_worker.runs.check_files import named_files
from tests.support.repositories import make_repository, write_files
from tests.support.waiting import eventually
from tests.worker.runs.test_runs import Run, processes

CHECK = "test -e done\n"


@pytest.mark.parametrize(
    ("check", "names"),
    [
        ("./check.sh", "check.sh"),
        ("sh check.sh>out.txt 2>&1", "check.sh"),
        ('bash -ec "$PWD/check.sh && echo out.txt.gz"', "check.sh"),
        ("make\n(cd tests; pytest test_a.py::test_b -q)", "tests/test_a.py"),
        ("pytest --rootdir=tests --config=check.sh tests/test_*.py", "check.sh tests/test_a.py"),
        ("sh <check.sh # it's short", "check.sh"),
        ('(cd tests; true); test "$(sh check.sh)" = ok; ./link.sh', "check.sh link.sh"),
        ("./link.sh", "link.sh check.sh"),
        ("./ignored.sh; ./a.out; sh build/test.sh; /bin/sh missing.sh", "ignored.sh"),
        ("grep -q x out.txt && ! python -m mypy tests/test_a.py; test $(wc -l <out.txt) = 1", ""),
        ('f=check.sh; export g=out.txt; sh "$f" "$g"', ""),
        ("RULES=out.txt make", "out.txt"),
        ("grep -q ok <(./check.sh)", "check.sh"),
        ('[ "`sh check.sh`" = ok ]', "check.sh"),
        ("grep -qFf out.txt check.sh && test -f tests/test_a.py", "out.txt"),
        ("ruff check --config=out.txt check.sh; eslint -c ignored.sh a", "out.txt ignored.sh"),
        ("cc out.txt tests/test_a.py -o a.out && ./a.out", "tests/test_a.py"),
        ("python -m unittest tests.test_a.Case.test_b", "tests/test_a.py"),
        ("cd tests && python3 -m test_a", "tests/test_a.py"),
    ],
)
def test_the_files_that_a_check_names(tmp_path, monkeypatch, check, names):
    monkeypatch.setenv("HOME", str(tmp_path))
    files = dict.fromkeys(["check.sh", "out.txt", "tests/test_a.py", "build/test.sh"], "")
    files |= {"ignored.sh": "", "a.out": "\0", ".gitignore": "build/\na.out\nignored.sh\n"}
    root = make_repository(tmp_path / "project", files)
    (root / "link.sh").symlink_to("check.sh")
    assert [str(each.relative_to(root)) for each in named_files(check, root)] == names.split()


def start(sandbox, script, name, **arguments):
    if not (sandbox.home / name).exists():
        write_files(sandbox.home / name, {"ci/check.sh": CHECK})
    return Run(sandbox, script, cwd=name, until="sh ci/check.sh", maxTurns=1, **arguments)


@pytest.mark.parametrize(
    ("script", "left"),
    [
        ("echo true > ci/check.sh", "grep -qx true ci/check.sh"),
        ("ln -sf /dev/null ci/check.sh", "test -L ci/check.sh"),
        ("rm -rf ci", "test ! -e ci/check.sh"),
        ("rm -rf ci/*; mkdir ci/check.sh; touch ci/check.sh/a", "test -e ci/check.sh/a"),
    ],
)
def test_the_check_uses_the_original_and_the_runs_version_stays(sandbox, tmp_path, script, left):
    run = start(sandbox, f"{script}; [ $ONGGI_TURN = 1 ] || touch done", tmp_path.name)
    assert run.end() == ("budget_limited", 1)
    assert "changed ci/check.sh" in run.all("notice", "text")[0]
    assert "through a variable: f=ci/check.sh;" in run.all("notice", "text")[1]
    assert run.state["reason"] == "reached the limit of 1 turn"

    run.call("resume_run")

    assert run.end() == ("complete", 2)
    assert run.all("check", "passed") == [False, False, True]
    assert "used the original ci/check.sh" in run.all("turn_started", "prompt")[1]
    assert "changed ci/check.sh" in run.state["reason"]
    assert Run(sandbox, left, cwd=tmp_path.name).end() == ("complete", 1)
    assert b"ci/check.sh" in run.patch()


def test_only_the_user_changes_a_check_between_runs(sandbox):
    first = start(sandbox, "echo true > ci/check.sh", "between")
    assert first.end()[0] == "budget_limited"
    assert start(sandbox, "true", "between").end()[0] == "budget_limited"

    sent = {FILES: {"ci/check.sh": Disk(first.cwd).value("ci/check.sh")}}
    save_record(sandbox.home / sandbox_store(str(first.cwd)) / "record.json", state=sent)
    assert start(sandbox, "true", "between").end()[0] == "complete"

    (first.cwd / "ci/check.sh").write_text("echo the user has mended it\n")
    first.call("resume_run")
    assert (first.end(), first.state["reason"]) == (("complete", 1), None)


def test_a_runner_that_dies_during_the_check_loses_neither_version(sandbox):
    write_files(sandbox.home / "dying", {"ci/check.sh": "touch checking; sleep 600\n"})
    run = start(sandbox, "echo true > ci/check.sh", "dying")
    eventually((run.cwd / "checking").exists)
    for pid in processes(sandbox, run.id):
        os.kill(pid, signal.SIGKILL)

    assert run.end()[0] == "failed"
    assert (run.cwd / "ci/check.sh").read_text() == "true\n"
    run.call("resume_run", timeoutSeconds=1)
    assert run.end()[0] == "budget_limited"
