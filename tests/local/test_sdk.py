"""The examples of docs/sdk.md, and what the SDK deletes, agrees to and cancels."""

import re

from tests.support import sdk_programs
from tests.support.private_git import PrivateGitMock
from tests.support.repositories import commit, git, make_repository

PAGE = (sdk_programs.ROOT / "docs/sdk.md").read_text()
AGENT = """
[agents.scribe]
command = ["echo"]
conversations = "~/.scribe/{cwd}/{id}.jsonl"
resume = ["{id}"]
headless = ["{prompt}"]
model_url = "https://model.test/v1"
key_variable = "SCRIBE_KEY"
"""


def test_the_examples_in_the_docs_run(laptop, tmp_path):
    scripts = {"fix.sh": "#!/bin/sh\necho turn >> work\n", "check.sh": "#!/bin/sh\ntest -s work\n"}
    project = make_repository(tmp_path / "project", {"README.md": "hello\n", **scripts})
    for name in scripts:
        (project / name).chmod(0o755)
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        commit(project, {})
        sdk_programs.python(laptop, ["-c", example], project)
    assert (project / "copy.md").read_text() == "hello\n"
    git(project, "apply", "fix.patch")
    assert (project / "work").read_text() == "turn\n"
    assert [each for each in laptop.workspaces().values() if each["status"] != "deleting"] == []


def test_a_with_block_deletes_only_what_it_created(laptop, tmp_path):
    project = make_repository(tmp_path / "project")
    sdk_programs.run(laptop, sdk_programs.deletes_only_what_it_created, project)


def test_a_with_block_keeps_an_only_copy_and_trashes_the_rest(new_laptop, tmp_path):
    project = make_repository(tmp_path / "project")
    sdk_programs.run(new_laptop(), sdk_programs.loses_no_only_copy, project)


def test_by_default_a_program_shows_what_stayed_home_and_what_was_kept(new_laptop, tmp_path):
    project = make_repository(tmp_path / "project")
    (project / ".env").write_text("KEY=made-up\n")
    program = (
        "import onggi\n"
        "with onggi.Client().teleport(allow_dirty=True) as s: s.exec('echo 1 > k'); print(s.id)"
    )
    done = sdk_programs.python(new_laptop(), ["-c", program], project)
    short, said = done.stdout.decode()[:8], done.stderr.decode()
    assert "<string>:2: UserWarning: These may hold secrets, so they stayed here:\n  .env" in said
    assert "<string>:2: UserWarning: project was kept, as this is stored nowhere else" in said
    assert re.findall(r"`(.*?)`", said) == [
        "include=",
        f"onggi pull {short}",
        f"onggi delete {short}",
    ]
    assert "warning:" not in said


def test_the_sdk_agrees_to_nothing_unasked(laptop, tmp_path):
    template = {"kimchi_workspace.yaml": "egressPolicy: {allowed: [a.test]}"}
    project = make_repository(tmp_path / "project", template)
    laptop.state.mkdir(mode=0o700, exist_ok=True)
    (laptop.state / "config.toml").write_text(AGENT)
    git(project, "remote", "add", "origin", "https://me:a-long-git-token@a.test/project.git")
    sdk_programs.run(laptop, sdk_programs.agrees_to_nothing_unasked, project)


def test_cancelling_a_task_ends_its_work(laptop, tmp_path):
    project = make_repository(tmp_path / "project")
    sdk_programs.run(laptop, sdk_programs.cancelling_ends_the_work, project)


def test_runs_are_resumed_listed_totalled_and_deleted(laptop, tmp_path):
    project = make_repository(tmp_path / "project")
    (project / "README.md").write_text("uncommitted\n")
    sdk_programs.run(laptop, sdk_programs.steers_runs, project)
    [run] = laptop.json("runs", "--tag", "sdk:runs")
    assert "go after" in laptop.run("runs", "--tag", "a:b", "list", status=2).stderr
    laptop.run("runs", "delete", run["run"][:8], run["run"])
    assert laptop.json("runs", "--tag", "sdk:runs") == []


def test_a_run_takes_a_clone_a_named_template_or_a_conversation(laptop, network, tmp_path):
    project = make_repository(tmp_path / "project")
    laptop.state.mkdir(mode=0o700, exist_ok=True)
    (laptop.state / "config.toml").write_text(AGENT)
    history = laptop.home / ".scribe" / str(project).replace("/", "-") / "earlier.jsonl"
    history.parent.mkdir(parents=True)
    history.write_text('{"said": "remember me"}\n')
    laptop.run("admin", "template", "set", "team", "-", input="setup: [echo ready > ~/mark]")
    with PrivateGitMock(network, "git.sdk.test", tmp_path) as host:
        program = f"""
import os, onggi
os.environ["CI_TOKEN"] = {host.token!r}
runs = onggi.Client().runs
def show(script, **source):
    for event in runs.follow(runs.start("", command=script, remove=True, **source)):
        print(event.text, end="")
show("cat ~/mark; basename $PWD", git_repo="{host.url}/team/jar.git", git_token_env="CI_TOKEN",
     template="team")
show("cat ~/.scribe/*/*", agent="scribe", conversation=True, needs_model_key=False)
"""
        said = sdk_programs.python(laptop, ["-c", program], project).stdout.decode()
    assert said.startswith("ready\njar\n")
    assert "remember me" in said
