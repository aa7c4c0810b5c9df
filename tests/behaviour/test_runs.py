"""Runs from end to end: the real Pi against a mock model, and commands in its place."""

import json
import signal
import threading

import pytest

from tests.support import pi
from tests.support.mirror import Mirror
from tests.support.mocks import HttpsMock
from tests.support.private_git import PrivateGitMock
from tests.support.repositories import git, make_repository
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.

SUMS = {
    "sums.sh": "add() { echo $(($1 - $2)); }\n",
    "test.sh": '. ./sums.sh\n[ "$(add 2 3)" = 5 ] || { echo "add gave $(add 2 3)"; exit 1; }\n',
}


class Model(pi.ModelMock, HttpsMock):
    pass


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def run(laptop, *arguments, **options):
    return json.loads(laptop.run("run", "--json", *arguments, **options).stdout)


def read_until(process, wanted):
    assert any(wanted in line for line in process.stdout), process.stderr.read()


@pytest.mark.one_runtime
def test_pi_fixes_a_failing_test_over_several_turns_while_the_client_is_gone(laptop, network):
    root = make_repository(laptop.home / "sums", SUMS)
    client_gone, asked_again = threading.Event(), threading.Event()

    def a_wrong_fix(_):
        client_gone.wait(300)
        return pi.bash("sed -i 's/ - / * /' sums.sh; env")

    script = [
        *(a_wrong_fix, "All tests pass now."),
        "I am sure that they do.",
        *(pi.bash("sed -i 's/ [*] / + /' sums.sh; echo fixed > NOTES"), "It adds now."),
    ]
    with (
        Mirror(network) as mirror,
        Model(network, "model.runs.test", script, directory=laptop.home, trusted=True) as model,
    ):
        pi.publish(mirror)
        pi.configure(laptop.home, model)
        settings = laptop.home / ".pi/agent/models.json"
        settings.write_text(settings.read_text().replace(pi.KEY, "$MOCK_KEY"))
        task = ("run", "--agent", "pi", "--until", "sh test.sh", "Make the test pass.")
        before = set(laptop.workspaces())

        assert "has no key for model.runs.test" in laptop.run(*task, cwd=root, status=2).stderr
        assert set(laptop.workspaces()) == before

        flags = ("--model-key-env", "CI_KEY", "--tag", "team:sums")
        env = {"CI_KEY": pi.KEY, "KIMCHI_TAGS": "team:other,job:7"}
        with laptop.start(*task, *flags, cwd=root, env=env) as client:
            read_until(client, "turn 1")
            client.send_signal(signal.SIGINT)
            said = client.communicate()[1]
        client_gone.set()
        eventually(lambda: not model.script, 300)

        (id,) = [each["run"] for each in laptop.json("runs", "--tag", "job:7")]
        assert client.returncode == 130
        assert f"onggi runs logs {id[:8]} --follow" in said
        assert f"onggi runs cancel {id[:8]}" in said
        events = lines(laptop.run("runs", "logs", id, "--follow", "--json").stdout)
        done = laptop.json("runs", "show", id[:8])
        assert (done["status"], done["turns"], done["tokens"]) == ("complete", 3, 550)
        assert [each["offset"] for each in events] == list(range(done["events"]))
        assert [e["passed"] for e in events if e["type"] == "check"] == [False, False, True]
        assert lines(laptop.run("runs", "logs", id, "--offset", "4", "--json").stdout) == events[4:]
        last = json.dumps(model.conversations[-1])
        turns = ["Make the test pass.", "All tests pass now.", "add gave 6", "I am sure"]
        assert sorted(turns, key=last.index) == turns
        assert "MOCK_KEY=onggi_placeholder" in last
        assert pi.KEY not in last

        said = laptop.run("pull", cwd=root).stderr
        assert "Brought the Pi conversation home" in said
        assert (root / "sums.sh").read_text() == "add() { echo $(($1 + $2)); }\n"
        (transcript,) = (laptop.home / ".pi").rglob("*.jsonl")
        assert "It adds now." in transcript.read_text()

        tags = {"team": "sums", "job": "7"}
        assert laptop.workspaces()[done["workspace"]]["tags"] == done["tags"] == tags
        totals = {each["key"]: each for each in laptop.json("usage", "--by", "tag")}
        assert (totals["team:sums"]["runs"], totals["team:sums"]["tokens"]) == (1, 550)
        assert totals["team:sums"]["sandbox_hours"] > 0
        by_user = {each["key"]: each["tokens"] for each in laptop.json("usage")}
        assert by_user[laptop.workspaces()[done["workspace"]]["owner"]] == 550

        def never_answered(_):
            asked_again.set()
            client_gone.wait(300)
            return "Too late."

        client_gone.clear()
        model.script = [never_answered]
        second = ("--workspace", done["workspace"], "--agent", "pi", "--detach", "Go on.")
        id = run(laptop, *second)["run"]
        assert asked_again.wait(300)
        # The agent is the only program there that runs on Node.
        kill = (
            "for p in /proc/[0-9]*; do [[ $(readlink $p/exe) = */node ]] && kill -9 ${p##*/}; done"
        )
        laptop.sh(done["workspace"], f"{kill}; true")
        said = laptop.run("runs", "logs", id, "--follow", status=1).stderr
        client_gone.set()
        assert f"Run {id[:8]} failed" in said

        model.script = [pi.bash("sleep 600")]
        spent = laptop.json("runs", "resume", id, "--tokens", "100", status=1)
        assert (spent["status"], spent["tokens"]) == ("budget_limited", 110)


def test_a_ci_job_leaves_a_log_and_a_patch_but_no_workspace_or_secret(laptop, network, tmp_path):
    job = laptop.home / "job"
    job.mkdir()
    with (
        PrivateGitMock(network, "git.runs.test", tmp_path) as host,
        HttpsMock(network, "api.runs.test", laptop.home, trusted=True) as api,
    ):
        template = {"egressPolicy": {"allowed": [api.name]}, "setup": ["echo set > ~/ready"]}
        (job / "kimchi_workspace.yaml").write_text(json.dumps(template))
        laptop.run("secret", "set", "KEPT", "--host", api.name, input="kept-value")
        script = rf"""set -e; cat ~/ready; env; git config --list; printf '\033]0;title\007\n'
            curl -sS -H "A: $KEPT" -H "B: $PASSED" {api.url}/
            printf %s "$ONGGI_PROMPT" > prompt; git add prompt; git commit -qm Prompt
            printf '\0\377' > binary; printf 'caf\351\r\n' > 'latin one'"""
        arguments = [
            *("--git-repo", f"{host.url}/team/jar.git", "--git-token-env", "CI_TOKEN", "--rm"),
            *("--secret", "KEPT", "--secret-env", f"PASSED@{api.name}", "-"),
            *("--", "bash", "-c", script),
        ]
        env, before = {"CI_TOKEN": host.token}, set(laptop.workspaces())

        assert "$PASSED is not set" in laptop.run("run", *arguments, env=env, status=2).stderr
        assert set(laptop.workspaces()) == before

        env["PASSED"] = "passed-value\n"
        done = run(laptop, *arguments, cwd=job, env=env, input="Say $(this) 김치\n")

        (request,) = api.requests
    assert (request.headers["A"], request.headers["B"]) == ("kept-value", "passed-value")
    assert (done["status"], done["turns"], done["removed"]) == ("complete", 1, True)
    eventually(lambda: done["workspace"] not in laptop.workspaces())
    assert done["workspace"] not in laptop.run("secret", "list", "--json").stdout
    log = laptop.run("runs", "logs", done["run"]).stdout
    assert "\nset\n" in log
    assert r"\x1b]0;title\x07" in log
    assert [
        each for each in (host.token, "kept-value", "passed-value", "\x1b") if each in log
    ] == []
    patch = tmp_path / "run.patch"
    patch.write_bytes(laptop.run("runs", "diff", done["run"], text=False).stdout)
    git(tmp_path / "seed", "apply", "--whitespace=nowarn", patch)
    made = [(tmp_path / "seed" / name).read_bytes() for name in ("prompt", "binary", "latin one")]
    assert made == ["Say $(this) 김치".encode(), b"\0\xff", b"caf\xe9\r\n"]


@pytest.mark.one_runtime
def test_a_run_is_bounded_resumed_and_cancelled_and_only_a_complete_one_exits_0(laptop):
    root = make_repository(laptop.home / "steered")
    count = ("--until", "test $(wc -l < n) = 3", "--", "sh", "-c", "echo . >> n")

    limited = run(laptop, "--max-turns", "2", *count, cwd=root, status=1)
    *events, result = lines(laptop.run("runs", "resume", limited["run"], "--jsonl").stdout)

    assert (limited["status"], limited["turns"]) == ("budget_limited", 2)
    assert (result["type"], result["status"], result["turns"]) == ("result", "complete", 3)
    assert events[0]["offset"] == limited["events"]
    shown = laptop.run("runs", "show", limited["run"]).stdout.splitlines()
    assert {"status     complete", "turns      3", f"until      {count[1]}"} <= set(shown)

    (root / "later").write_text("edited here\n")
    same = ("--workspace", limited["workspace"], "--allow-dirty")
    with laptop.start("run", *same, "--", "sh", "-c", "cat later; sleep 600", cwd=root) as client:
        read_until(client, "edited here")
        running, _ = laptop.json("runs", "--workspace", limited["workspace"])
        assert laptop.json("runs", "cancel", running["run"])["status"] == "cancelled"
        assert "is cancelled" in client.communicate()[1]
    assert client.returncode == 1
    assert laptop.run("runs", "diff", running["run"]).stdout == ""

    late = run(laptop, *same, "--timeout", "1s", "--", "sleep", "600", cwd=root, status=1)
    assert (late["status"], late["reason"]) == ("budget_limited", "reached the timeout of 1 s")
    endless = run(laptop, *same, "--until", "false", *count[2:], cwd=root, status=1)
    assert (endless["status"], endless["turns"]) == ("budget_limited", 25)
