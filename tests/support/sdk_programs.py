"""Programs that use the SDK. `run` starts one as a laptop's user, in that laptop's network."""

import asyncio
import contextlib
import hashlib
import os
import resource
import subprocess
import sys
import threading
from pathlib import Path

from pytest import raises  # noqa: PT013

import onggi
from onggi import AsyncClient, Client
from onggi_common.home.paths import state_directory
from tests.support.waiting import eventually

ROOT = Path(__file__).parent.parent.parent
ODD = ["-rf", "a b\n", "it's $HOME *", "é", "\udcff"]


def python(laptop, arguments, cwd):
    command = laptop.command([sys.executable, *arguments], cwd)
    env = laptop.env | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done


def run(laptop, program, cwd):
    done = python(laptop, ["-m", __name__, program.__name__], cwd)
    assert (done.stdout, done.stderr) == (b"", b""), "the SDK prints nothing"


def names(client):
    return {each.name for each in client.workspaces() if each.status != "deleting"}


def gone(sandbox, pid):
    return eventually(lambda: not sandbox.exec(["test", "-e", f"/proc/{int(pid)}"]).ok)


def commands_and_files():
    with Client() as client, client.create() as sandbox:
        _commands(sandbox)
        _files(sandbox)
        with sandbox.spawn("echo; sleep 1000") as process:
            next(process)
            sandbox.delete()
            with raises(onggi.UnreachableError):
                process.wait()


def _commands(sandbox):
    words = ["", "--", *ODD]
    script = r'printf "%s\0" "$@" "$ODD"; cat >&2; exit 255'
    argv, env = ["sh", "-c", script, "sh", *words], {"ODD": "".join(ODD)}
    result = sandbox.exec(argv, env=env, stdin=iter([b"\0", b"\xff"]))
    assert os.fsdecode(result.stdout).split("\0") == [*words, env["ODD"], ""]
    assert (result.exit_code, result.stderr) == (255, b"\0\xff")
    with raises(onggi.CommandError, match=r"exited with 126\n.*missing"):
        sandbox.exec("true", cwd="missing", check=True)
    with raises(onggi.UsageError, match="stdin"):
        sandbox.exec(["echo", "x" * 3_000_000])
    with sandbox.spawn('read word; echo $$; exec sleep "$word"', env=env) as process:
        process.write("1000\n")
        pid = next(process).data
    assert process.exit_code == 137
    assert gone(sandbox, pid)
    with raises(onggi.CommandTimeoutError):
        sandbox.exec("yes", timeout=0.3, on_stdout=len)


def _files(sandbox):
    files = sandbox.files
    files.write(path := "/".join(ODD), b"\0\xff")
    assert files.read(f"~/{path}") == b"\0\xff"
    [entry] = files.list("/".join(ODD[:-1]))
    assert (entry.name, entry.kind, entry.size) == (ODD[-1], "file", 2)
    with raises(FileNotFoundError, match="missing"):
        files.read("missing")

    block, peak = os.urandom(1 << 20), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    sandbox.exec("mkdir big; install -m 750 /dev/null big/file; ln -s big/file link", check=True)
    files.write("link", (block for _ in range(48)))
    sent, read = hashlib.sha256(), hashlib.sha256()
    for _ in range(48):
        sent.update(block)
    for each in files.stream("big/file"):
        read.update(each)
    assert read.digest() == sent.digest()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 24 << 10

    def failing():
        yield from [block] * 8
        raise LookupError

    with raises(LookupError):
        files.write("link", failing())
    eventually(lambda: len(files.list("big")) == 1)
    assert [(each.size, each.mode) for each in files.list("big")] == [(48 << 20, 0o750)]


def deletes_only_what_it_created():
    said = []
    client = Client(on_progress=said.append)
    before = names(client)
    with raises(onggi.CommandError, match="no good"):
        client.create(spec={"setup": ["sleep 1000 &", "echo no good; false"]})

    def interrupt(text):
        raise KeyboardInterrupt

    with raises(KeyboardInterrupt):
        Client(on_progress=interrupt).create()
    with raises(LookupError), client.create():
        raise LookupError
    assert names(client) == before

    with client.teleport() as sandbox:
        with client.open(sandbox.name), client.teleport(into=sandbox.id) as again:
            assert again.id == sandbox.id
        run = sandbox.run("wait", command=["sleep", "1000"])
    assert "still going" in said[-1]
    assert names(client) == {*before, sandbox.name}
    assert client.runs.cancel(run).status == "cancelled"
    with sandbox:
        pass
    assert names(client) == before


def loses_no_only_copy():
    said = []
    client = Client(on_progress=said.append)
    with client.create("scratch") as sandbox:
        sandbox.files.write("a", "a")
    assert (names(client), client.trash()) == (set(), [])

    Path(".env").write_text("KEY=made-up\n")
    with client.teleport(allow_dirty=True) as sandbox:
        assert sandbox.held_back == [".env"]
        sandbox.exec("echo there >new.txt; git add .; git commit -qm There", check=True)
        (lock := Path(".git/index.lock")).touch()
        with contextlib.suppress(onggi.OnggiError):
            sandbox.pull()
    assert "stored nowhere else" in said[-1]
    assert f"onggi pull {sandbox.id[:8]}" in said[-1]
    lock.unlink()
    with sandbox.fork() as fork:
        pass
    with sandbox:
        sandbox.hibernate()
    assert "could not be checked" in said[-1]
    assert names(client) == {sandbox.name, fork.name}
    assert fork.delete(purge=True) is None

    with sandbox:
        sandbox.pull()
        sandbox.files.write("~/PLAN.md", "plan")
    assert f"onggi restore {sandbox.id[:8]}" in said[-1]

    async def restore_and_purge():
        async with AsyncClient() as other:
            restored = await other.restore(sandbox.name)
            assert await restored.files.read_text("~/PLAN.md") == "plan"
            assert [await restored.delete()] == await other.trash()
            await other.purge(sandbox.id)

    asyncio.run(restore_and_purge())
    assert (names(client), client.trash()) == (set(), [])

    with client.teleport(allow_dirty=True) as sandbox:
        sandbox.exec("echo unsaved >new.txt", check=True)
        subprocess.run(["git", "checkout", "-qb", "other", "HEAD^"], check=True)
        with contextlib.suppress(onggi.OnggiError):
            sandbox.pull()
    assert "stored nowhere else:\n  new.txt" in said[-1], said
    assert sandbox.files.read_text("new.txt") == "unsaved\n"
    sandbox.delete(purge=True)

    with client.create("filled") as sandbox:
        client.teleport(into=sandbox.id, allow_dirty=True)
    assert [each.name for each in client.trash()] == ["filled"]


def agrees_to_nothing_unasked():
    os.environ["SCRIBE_KEY"] = "a-long-model-key"
    client = Client()
    client.api.set_secret("LENT", "a-long-secret-value", ["a.test"])
    before = names(client)
    with raises(onggi.UsageError, match="no stored secret ABSENT"):
        client.teleport(secrets=["ABSENT"])
    with client.teleport(agent="scribe") as sandbox:
        assert [(each.name, each.allowed_in) for each in client.api.secrets()] == [("LENT", [])]
        sandbox.files.write("kimchi_workspace.yaml", "egressPolicy: {allowed: [a.test, b.test]}")
        sandbox.pull()
    with raises(onggi.ConsentError, match="accept_policy=True"):
        client.teleport(allow_dirty=True)
    assert names(client) == before
    agreed = {"accept_policy": True, "git_token": True, "model_key": True, "secrets": ["LENT"]}
    with client.teleport(allow_dirty=True, agent="scribe", **agreed) as sandbox:
        held = {each.name: [each.workspace_id, *each.allowed_in] for each in client.api.secrets()}
        assert sandbox.id in held["LENT"]
        assert sandbox.id in held["git-token-a_test"]
        assert sandbox.id in held["SCRIBE_KEY"]
        run = sandbox.run("say this")
        assert "say this" in "".join(event.text for event in client.runs.follow(run))
    client.api.delete_secret("LENT")


def steers_runs():
    client = Client()
    with raises(onggi.UsageError, match="allow_dirty=True"):
        client.runs.start("", command="true")
    with raises(onggi.UsageError, match="with command="):
        client.runs.start("")
    with raises(onggi.OnggiError, match="absent"):
        client.runs.start("", command="true", allow_dirty=True, template="absent")

    task = {"command": 'echo "$ONGGI_TURN" >> turns', "allow_dirty": True, "tags": {"sdk": "runs"}}
    run = client.runs.wait(client.runs.start("", until="grep 2 turns", max_turns=1, **task))
    assert run.status == "budget_limited"
    assert client.runs.wait(client.runs.resume(run)).status == "complete"
    assert list(client.runs.log(run, 1)) == list(client.runs.follow(run))[1:] != []
    assert b"+2" in b"".join(client.runs.stream_patch(run))
    assert [each.id for each in client.runs.list(workspace=run.workspace)] == [run.id]
    client.open(run.workspace).delete()

    removed = client.runs.wait(client.runs.start("", remove=True, **task))
    assert removed.removed
    assert removed.workspace in {each.id for each in client.trash()}
    assert (state_directory() / "trees" / removed.workspace).exists()
    assert [each.id for each in client.runs.list(tags=task["tags"])] == [removed.id, run.id]
    client.runs.delete(removed)
    assert [each.id for each in client.runs.list(tags=task["tags"])] == [run.id]
    assert {each.key: each.runs for each in client.runs.usage("tag")}["sdk:runs"] == 2


def cancelling_ends_the_work():
    asyncio.run(_cancelling())


async def _cancelled_once(started, call):
    task = asyncio.create_task(call)
    await asyncio.to_thread(started.wait)
    task.cancel()
    with raises(asyncio.CancelledError):
        await task
    started.clear()


async def _cancelling():
    watcher, started, heard = Client(), threading.Event(), []
    before = names(watcher)
    for moment in ("Starting workspace", "Running the template's setup"):
        client = AsyncClient(on_progress=lambda text, at=moment: at in text and started.set())
        await _cancelled_once(started, client.create(spec={"setup": ["sleep 1000"]}))
        assert names(watcher) == before

    async with AsyncClient() as client, contextlib.AsyncExitStack() as stack:
        for sandbox in await asyncio.gather(client.teleport(), client.teleport()):
            await stack.enter_async_context(sandbox)

        def hear(data):
            heard.append(data)
            started.set()

        await _cancelled_once(started, sandbox.exec("echo $$; exec sleep 1000", on_stdout=hear))
        assert gone(watcher.open(sandbox.id), heard[0])
        assert [block async for block in sandbox.files.stream("README.md")] == [b"hello\n"]
    assert names(watcher) == before


if __name__ == "__main__":
    globals()[sys.argv[1]]()
