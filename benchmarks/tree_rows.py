"""Moving files: teleport to a prompt, teleport again, pull and sync, each beside rsync."""

import itertools
import os
import random
import shutil
import sys

from benchmarks.measuring import Terminal, interleaved, seconds
from benchmarks.memory import kept_at_hand
from benchmarks.projects import project
from benchmarks.rows import Figure, row

_FILES = 10_000
_BY_HAND = "rsync {} ./ kiln:project/ && exec ssh -t kiln 'cd project && exec tmux -S ../tmux new'"
_WHOLE = """git rev-parse HEAD; git status --short; git rev-list --count HEAD
    git ls-files -z | xargs -0 cksum | cksum"""
# The CLI's own peak, without that of the programs that it runs.
_WITH_PEAK = """
import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
from onggi.main import main
main()
"""


def _to_prompt(stage, argv, tree, user):
    """Seconds until a shell in the terminal has answered a command."""
    os.sync()
    with Terminal(stage.laptop, argv, tree) as terminal:
        terminal.wait_for(f"{user}@".encode())
        terminal.type(b"echo answer-$((6 * 7))\r")
        return terminal.wait_for(b"answer-42")


def _check_and_delete(stage, tree):
    (workspace,) = stage.laptop.workspaces()
    assert stage.laptop.sh(workspace, _WHOLE) == stage.run("sh", "-c", _WHOLE, cwd=tree)
    stage.laptop.run("delete", workspace, "--yes", "--purge")


def _teleporting(stage, tree):
    def sample():
        took = _to_prompt(stage, [stage.laptop.program, "teleport"], tree, "sandbox")
        _check_and_delete(stage, tree)
        return took

    return sample


def _by_hand(stage, tree, options):
    def sample():
        took = _to_prompt(stage, ["sh", "-c", _BY_HAND.format(options)], tree, "potter")
        stage.run("ssh", "kiln", "tmux -S tmux kill-server")
        assert not stage.run("rsync", "-ani", "./", "kiln:project/", cwd=tree)
        shutil.rmtree(stage.box.home / "project")
        return took

    return sample


@row("teleport")
def teleport(stage, rounds):
    tree = project(_FILES)
    stage.enter_context(kept_at_hand(1000))
    ours, theirs = interleaved(rounds, _teleporting(stage, tree), _by_hand(stage, tree, "-a"))
    work = "`teleport` to a prompt: 10,000 files, 100 MB, with history"
    yield Figure(work, ours, "s", theirs, "`rsync -a`, then `ssh` and `tmux new`", at_most=1.0)


@row("teleport-100mbit")
def teleport_at_100_mbit(stage, rounds):
    tree = project(_FILES)
    stage.laptop.run("down")  # After the login, this would no longer stop the embedded controller.
    stage.laptop.run("login", "ssh://kiln")
    shape = "tc qdisc add dev wire root tbf rate 100mbit burst 128kb latency 20ms"
    stage.run(*shape.split())
    stage.run("ssh", "kiln", shape)
    stage.enter_context(kept_at_hand(1000))
    ours, theirs = interleaved(rounds, _teleporting(stage, tree), _by_hand(stage, tree, "-az"))
    work = "The same at 100 Mbit/s"
    yield Figure(work, ours, "s", theirs, "the same with `rsync -az`", at_most=0.7)


@row("teleport-100k", rounds=2)
def teleport_100_000_files(stage, rounds):
    small, large = project(_FILES), project(10 * _FILES)
    stage.enter_context(kept_at_hand(4000))
    _teleporting(stage, small)()
    status = stage.run(sys.executable, "-c", _WITH_PEAK, "teleport", "--detach", cwd=large)
    peak = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    _check_and_delete(stage, large)
    contenders = _teleporting(stage, large), _teleporting(stage, small)
    ours, tenth = interleaved(rounds, *contenders, warm_up=False)
    yield Figure("The same with 100,000 files, 1 GB", ours, "s", tenth, "our 10,000", at_most=11)
    yield Figure("The CLI's peak memory with 100,000 files", [peak], "MB", at_most=300)


@row("one-change")
def after_one_change(stage, rounds):
    laptop, far = stage.laptop, stage.box.home / "project"
    tree, mirror = laptop.home / "project", laptop.home / "mirror"
    for copy in (tree, mirror, far):
        stage.run("cp", "-a", project(_FILES), copy)
    name = stage.run("git", "ls-files", cwd=tree).split()[0]
    stage.run("git", "status", cwd=tree)
    workspace = laptop.teleport(tree, "main")["workspace"]
    lines = (f"# Edit {number}\n" for number in itertools.count())

    def edited(copy):
        with (copy / name).open("a") as file:
            file.write(next(lines))
        return (copy / name).read_text()

    def again():
        text = edited(tree)
        took = seconds(laptop.teleport, tree, "main", "--allow-dirty", "--workspace", workspace)
        assert laptop.sh(workspace, f"cat {name}") == text
        return took

    def pull():
        text = laptop.sh(workspace, f"echo '{next(lines)}' >>{name}; cat {name}")
        took = seconds(laptop.run, "pull", workspace, cwd=tree)
        assert (tree / name).read_text() == text
        return took

    def rsync(source, target, *ends):
        text = edited(source)
        took = seconds(stage.run, "rsync", "-a", *ends, cwd=mirror)
        assert (target / name).read_text() == text
        return took

    ours, theirs = interleaved(rounds, again, lambda: rsync(mirror, far, "./", "kiln:project/"))
    yield Figure("Teleport again after one file changed", ours, "s", theirs, "rsync", at_most=2)
    ours, theirs = interleaved(rounds, pull, lambda: rsync(far, mirror, "kiln:project/", "./"))
    yield Figure("`pull` after one file changed", ours, "s", theirs, "rsync", at_most=2)


@row("sync")
def sync_up(stage, rounds):
    laptop = stage.laptop
    (tree := laptop.home / "project").mkdir()
    workspace = laptop.teleport(tree)["workspace"]
    rng = random.Random(0)
    with (tree / "big").open("wb") as file:
        file.writelines(rng.randbytes(10**6) for _ in range(500))
    digest, check = stage.run("cksum", "big", cwd=tree), "cksum big && rm big"

    def ours():
        os.sync()
        paths = ("--source", "big", "--target", "/home/sandbox/project/big")
        took = seconds(laptop.run, "sync", "up", *paths, cwd=tree)
        assert laptop.sh(workspace, check) == digest
        return took

    def rsync():
        os.sync()
        took = seconds(stage.run, "rsync", "-a", "big", "kiln:", cwd=tree)
        assert stage.run("ssh", "kiln", check) == digest
        return took

    stage.enter_context(kept_at_hand(2000))
    samples, theirs = interleaved(rounds, ours, rsync)
    yield Figure("`sync up` of one 500 MB file", samples, "s", theirs, "rsync", at_most=1.2)
