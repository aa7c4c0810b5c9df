"""Runs, through a real keeper and worker, with real processes."""

import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from onggi_common.channel.calls import CallError
from onggi_worker.system.environment import TOOL_VARIABLES
from tests.support import pi
from tests.support.waiting import eventually
from tests.worker.keeper_harness import Sandbox, children

# One child leaves the session and its parent, and another ignores SIGTERM.
SPRAWL = "(setsid env -i sleep 7001 &); (trap '' TERM; echo up; exec sleep 7002) & sleep 7003"


class Run:
    def __init__(self, sandbox, script=None, **arguments):
        self.sandbox, self.id, self.events = sandbox, str(uuid.uuid4()), []
        command = script and ["bash", "-c", script]
        self.arguments = {"cwd": self.id, "prompt": "Do it.", "command": command, "maxTurns": 9}
        self.arguments |= arguments
        self.cwd = sandbox.home / self.arguments["cwd"]
        self.call("start_run", **self.arguments)

    def call(self, operation, **arguments):
        return self.sandbox.call(operation, id=self.id, **arguments)

    def read(self):
        batch = self.call("read_run", offset=len(self.events), waitSeconds=20)
        self.events += batch["events"]
        self.state = batch["state"]
        assert batch["next"] == len(self.events)

    def end(self):
        self.read()
        while self.state["status"] == "running" or len(self.events) < self.state["events"]:
            self.read()
        return self.state["status"], self.state["turns"]

    def wait_for(self, text):
        while text not in "".join(self.all("output", "text")):
            self.read()
            assert self.state["status"] == "running"

    def all(self, kind, field):
        return [each[field] for each in self.events if each["type"] == kind]

    def patch(self):
        connection = self.sandbox.open("run_patch", id=self.id)
        connection.result()
        return b"".join(iter(connection.receive, b""))


def processes(sandbox, word):
    found, pids = [], [sandbox.keeper]
    for pid in pids:
        try:
            pids += children(pid)
            if word.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
                found.append(pid)
        except OSError:
            continue
    return found


def test_a_command_gets_its_prompt_as_text_and_a_closed_input(sandbox):
    prompt = "-x @file $(touch no) é\n" + "long" * 25_000
    run = Run(
        sandbox, 'cat; printf %s "$ONGGI_PROMPT" > got; echo out; echo err >&2', prompt=prompt
    )
    assert run.end() == ("complete", 1)
    assert (run.cwd / "got").read_text() == prompt
    assert sorted(run.all("output", "text")) == ["err\n", "out\n"]
    assert [each["offset"] for each in run.events] == list(range(len(run.events)))
    assert run.events[-1]["status"] == "complete"
    assert run.call("read_run", offset=2, waitSeconds=0)["events"] == run.events[2:]
    assert run.call("start_run", **run.arguments) == run.state
    assert b"+++ b/got" in (patch := run.patch())
    (run.cwd / "later").touch()
    assert run.patch() == patch


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"script": "echo why >&2; exit 3"}, "exited with 3: why"),
        ({"script": "kill -9 $$"}, "killed by signal 9"),
        ({"command": ["absent"], "until": "true"}, "'absent': command not found"),
        ({"agent": "pi", "conversation": "lost"}, "no conversation lost"),
    ],
)
def test_a_failure_names_its_cause(sandbox, arguments, reason):
    run = Run(sandbox, **arguments)
    assert run.end()[0] == "failed"
    assert reason in run.state["reason"]


@pytest.mark.parametrize(
    "arguments",
    [{"prompt": "x" * 2**17}, {"tokens": -1}, {"command": None, "agent": "nobody"}, {"cwd": "/"}],
)
def test_a_bad_request_is_refused(sandbox, arguments):
    with pytest.raises(CallError) as refusal:
        Run(sandbox, "true", **arguments)
    assert refusal.value.code == "invalid"


def test_only_the_check_completes_a_run_and_its_output_is_the_next_turn(sandbox):
    check = "echo first; seq 100000; echo missing; test -e 3"
    run = Run(sandbox, 'echo "$ONGGI_PROMPT" > $ONGGI_TURN; echo All done', until=check, maxTurns=2)
    assert run.end() == ("budget_limited", 2)
    told = (run.cwd / "2").read_text()
    assert told.startswith("Do it.")
    assert "first\n1\n" in told
    assert "100000\nmissing" in told
    assert len(told) < 13_000
    run.call("resume_run")
    assert run.end() == ("complete", 3)
    assert run.all("status", "status") == ["budget_limited", "running", "complete"]


def test_it_pauses_after_three_idle_turns_though_the_check_writes_files(sandbox):
    run = Run(sandbox, "[ $ONGGI_TURN != 2 ] || touch once", until="date +%N > report; test -e ok")
    assert run.end() == ("paused", 5)
    assert "changed nothing" in run.state["reason"]
    run.call("resume_run", prompt="Try harder.", maxTurns=1)
    assert run.end() == ("budget_limited", 6)
    assert run.all("turn_started", "prompt")[-1] == "Try harder."
    (run.cwd / "ok").touch()
    run.call("resume_run")
    assert run.end() == ("complete", 6)


def test_it_pauses_after_three_errors_in_a_row(sandbox):
    run = Run(sandbox, "touch $ONGGI_TURN; [ $ONGGI_TURN = 2 ]", until="false")
    assert run.end() == ("paused", 5)
    assert "failed" in run.state["reason"]


def test_a_check_that_is_cut_short_by_the_timeout_has_not_passed(sandbox):
    check = "trap 'exit 0' TERM; touch checking; sleep 7000 & wait"
    for seconds in (1, 4, 16, 64):  # On a slow machine, time is up before the check begins.
        run = Run(sandbox, "true", until=check, timeoutSeconds=seconds)
        assert run.end()[0] == "budget_limited"
        assert True not in run.all("check", "passed")
        if (run.cwd / "checking").exists():
            return
    pytest.fail("the check never began")


def test_a_run_outlives_the_worker_and_cancel_ends_all_that_it_started(sandbox):
    run = Run(sandbox, SPRAWL)
    run.wait_for("up")
    sandbox.kill_worker()
    with pytest.raises(CallError, match="still running"):
        run.call("resume_run")
    eventually(lambda: all(processes(sandbox, word) for word in ("7001", "7002", "7003")))
    assert run.call("cancel_run")["status"] == "cancelled"
    assert not any(processes(sandbox, word) for word in ("7001", "7002", "7003"))


def test_a_run_can_be_cancelled_as_it_starts(sandbox):
    assert Run(sandbox, "sleep 7000").call("cancel_run")["status"] == "cancelled"


def test_cancel_signals_no_child_that_still_has_the_runners_command_line(sandbox):
    child = 'trap ": > hit" USR1; echo up; sleep 7007 & wait'
    run = Run(sandbox, f"sh -c '{child}' onggi_worker.runs $ONGGI_RUN; true")
    run.wait_for("up")
    assert run.call("cancel_run")["status"] == "cancelled"
    assert not (run.cwd / "hit").exists()


def test_background_work_neither_holds_a_turn_up_nor_outlives_the_run(sandbox):
    run = Run(sandbox, "sleep 7004 & echo $! > pid", until="kill -0 $(cat pid)")
    assert run.end() == ("complete", 1)
    assert not processes(sandbox, "7004")


def test_a_killed_runner_shows_as_failed_keeps_its_patch_and_resumes(sandbox):
    run = Run(sandbox, "[ -e made ] && exit; echo x > made; sleep 7005 & echo up; wait")
    run.wait_for("up")
    eventually(lambda: processes(sandbox, "7005"))  # In mid-exec it has no variables to show.
    (runner,) = processes(sandbox, run.id)
    os.kill(runner, signal.SIGKILL)
    assert run.end() == ("failed", 1)
    eventually(lambda: not processes(sandbox, "7005"))
    assert b"+++ b/made" in run.patch()
    run.call("resume_run")
    assert run.end() == ("complete", 2)


def test_a_full_disk_fails_the_run_which_resumes_once_there_is_room(network, tmp_path):
    sandbox = Sandbox(tmp_path, network)
    try:
        disk = sandbox.home / ".local/state/onggi/runs.v1"
        disk.mkdir(parents=True)
        assert sandbox.run("mount", f"mount -t tmpfs -o size=1m none {disk}")[0] == 0
        run = Run(sandbox, f"[ -e made ] && exit; touch made; cat /dev/zero > {disk}/big; seq 9999")
        assert run.end() == ("failed", 1)
        assert "disk is full" in run.state["reason"]
        sandbox.run("free", f"rm {disk}/big")
        run.call("resume_run")
        assert run.end() == ("complete", 2)
        assert b"b/made" in run.patch()
    finally:
        sandbox.close()


def test_a_described_agent_continues_the_conversation_that_it_began(sandbox):
    script = 'mkdir -p ~/.s; echo "{\\"cwd\\": \\"$PWD\\"}" >> ~/.s/${2:-new}.jsonl; cat > "told$2"'
    description = {
        "command": ["bash", "-c", script, "-"],
        "conversations": "~/.s/{id}.jsonl",
        "cwd_field": "cwd",
        "resume": ["--open", "{id}"],
        "headless": [""],
    }
    run = Run(sandbox, agent="scribe", description=description, until="test -e toldnew")
    assert run.end() == ("complete", 2)
    assert run.state["conversation"] == "new"
    assert (run.cwd / "told").read_text() == "Do it."


def test_the_real_pi_is_judged_by_its_events_and_stopped_by_its_tokens(sandbox, network):
    tools = sandbox.home / TOOL_VARIABLES
    tools.parent.mkdir(parents=True, exist_ok=True)
    tools.write_text(json.dumps({"PATH": f"{pi.installed()}/bin"}))
    prompt = "@-- " + "long " * 30_000 + "end"
    with pi.ModelMock(network, "runs-model.test", [401, pi.bash("sleep 7006")]) as model:
        pi.configure(sandbox.home, model)
        settings = sandbox.home / ".pi/agent/settings.json"
        chosen = json.loads(settings.read_text()) | {"compaction": {"enabled": False}}
        settings.write_text(json.dumps(chosen))
        run = Run(sandbox, agent="pi", prompt=prompt)
        assert run.end() == ("failed", 1)
        assert (run.state["exitCode"], "401" in run.state["reason"]) == (0, True)
        conversation = run.state["conversation"]
        run.call("resume_run", prompt="Again.", tokens=100)
        assert run.end() == ("budget_limited", 2)
        assert not processes(sandbox, "7006")
        model.script += [pi.bash("touch made"), "Done."]
        run.call("resume_run", prompt="--more", tokens=1000)
        assert run.end() == ("complete", 3)
    assert (run.state["tokens"], run.state["conversation"]) == (330, conversation)
    assert (run.all("tool", "summary")[-1], run.all("message", "text")) == ("touch made", ["Done."])
    assert all(text in str(model.conversations[-1]) for text in (prompt, "Again.", "--more"))
    listing = "from onggi_worker.agents.export import list_conversations as l; import sys; "
    listing += "print(l({'described': {}, 'directories': sys.argv[1:]}))"
    argv = [sys.executable, "-c", listing, run.cwd]
    assert conversation in subprocess.check_output(argv, env={"HOME": sandbox.home}, text=True)
