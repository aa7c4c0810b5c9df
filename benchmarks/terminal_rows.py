"""Getting to a workspace and typing in it, beside OpenSSH and tmux."""

import contextlib
import itertools
import random
import shlex
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

from benchmarks import echoes
from benchmarks.measuring import Terminal, interleaved, seconds
from benchmarks.rows import Figure, row

_OUTPUT_BYTES = 50 * 10**6
_SYNCED_BYTES = 200 * 10**6


def _workspace(stage, command, files=None):
    """Gives the name of a new workspace, whose session `main` runs the command."""
    project = stage.folder / "project"
    project.mkdir()
    for name, content in (files or {"README": b"A project.\n"}).items():
        (project / name).write_bytes(content)
    return stage.laptop.teleport(project, "main", "--yes", "--", *command)["name"]


def _tmux(stage):
    """The command line of a tmux server on the box, which ends with the row."""
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(stage.folder / "tmux")]
    # The holder keeps the server alive between clients.
    stage.run("ssh", "kiln", f"LANG=C.UTF-8 {shlex.join(tmux)} new -d -s holder cat")
    stage.callback(stage.run, "ssh", "kiln", shlex.join([*tmux, "kill-server"]))
    return tmux


@row("exec", rounds=21)
def exec_true(stage, rounds):
    name = _workspace(stage, echoes.ECHOING)
    ours, baseline = interleaved(
        rounds,
        lambda: seconds(stage.run, stage.laptop.program, "exec", name, "--", "true"),
        lambda: seconds(stage.run, "ssh", "kiln", "true"),
    )
    yield Figure("`exec REF -- true`", ours, "s", baseline, "`ssh … true`", at_most=1.5)


@row("attach", rounds=21)
def attach(stage, rounds):
    name, tmux = _workspace(stage, echoes.ECHOING), _tmux(stage)
    stage.run("ssh", "kiln", shlex.join([*tmux, "new", "-d", "-s", "main", *echoes.ECHOING]))

    def painted(*argv):
        with Terminal(stage.laptop, argv) as terminal:
            return terminal.wait_for(echoes.READY.encode())

    ours, baseline = interleaved(
        rounds,
        lambda: painted(stage.laptop.program, "attach", name),
        lambda: painted("ssh", "-t", "kiln", shlex.join([*tmux, "attach", "-t", "main"])),
    )
    against = "`ssh -t … tmux attach`"
    yield Figure("`attach` to a painted screen", ours, "s", baseline, against, at_most=1.5)


@row("echo", rounds=5)
def echo(stage, rounds):
    name, tmux = _workspace(stage, echoes.ECHOING), _tmux(stage)
    overlay = stage.enter_context(echoes.through_overlay(stage.laptop, name, "main"))
    plain = stage.enter_context(echoes.through_tmux(stage.laptop, tmux))

    def median(terminal):
        return statistics.median(echoes.echo(terminal) for _ in range(50))

    def p99():
        return statistics.quantiles([echoes.echo(overlay) for _ in range(300)], n=100)[-1]

    ours, baseline = interleaved(rounds * 2, lambda: median(overlay), lambda: median(plain))
    yield Figure("Keystroke echo, median", ours, "ms", baseline, "ssh and tmux", at_most=2)
    with _syncing(stage, name):
        ours = [p99() for _ in range(rounds)]
    yield Figure("Keystroke echo, p99 beside a running sync", ours, "ms", at_most=10)


@contextlib.contextmanager
def _syncing(stage, name):
    """One `sync up` of a large file follows another, from before the block until after it."""
    source, running, stop = stage.folder / "large", threading.Event(), threading.Event()
    source.write_bytes(random.Random(0).randbytes(_SYNCED_BYTES))

    def sync_on():
        try:
            while not stop.is_set():
                arguments = ["--workspace", name, "--source", source, "--target", "large"]
                stage.laptop.run("sync", "up", *arguments)
                size = stage.laptop.sh(name, "stat -c %s ~/large && rm ~/large")
                assert int(size) == _SYNCED_BYTES
                running.set()
        finally:
            running.set()

    with ThreadPoolExecutor() as pool:
        syncs = pool.submit(sync_on)
        try:
            running.wait()
            yield
        finally:
            stop.set()
        syncs.result()


def _coloured_log():
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=2 + n % 9)) for n in range(500)]
    block = "".join(
        f"\x1b[3{1 + n % 6}m{n:06}\x1b[m {' '.join(chance.choices(words, k=12))}\n"
        for n in range(12_000)
    ).encode()
    return (block * (_OUTPUT_BYTES // len(block) + 1))[:_OUTPUT_BYTES].rpartition(b"\n")[0] + b"\n"


@row("output", rounds=5)
def output(stage, rounds):
    # Every turn's last line is unlike the one before, as both sides paint only what has changed.
    script = f'echo {echoes.READY}; while read -r end; do cat log; echo "$end" | tr a-z A-Z; done'
    name = _workspace(stage, ["sh", "-c", script], {"log": _coloured_log()})
    new = [*_tmux(stage), "new", "-c", str(stage.folder / "project"), "sh", "-c", script]
    overlay = stage.enter_context(echoes.through_overlay(stage.laptop, name, "main"))
    plain = stage.enter_context(Terminal(stage.laptop, ["ssh", "-t", "kiln", shlex.join(new)]))
    plain.wait_for(echoes.READY.encode())
    letters = itertools.cycle(b"qrstuvwxyz")

    def flood(terminal):
        end = bytes([next(letters)]) * 8
        terminal.type(end + b"\r")
        return seconds(terminal.wait_for, end.upper())

    ours, baseline = interleaved(rounds, lambda: flood(overlay), lambda: flood(plain))
    yield Figure("50 MB of terminal output", ours, "s", baseline, "ssh and tmux", at_most=0.8)
