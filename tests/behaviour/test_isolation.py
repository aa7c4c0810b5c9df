"""What a user's program finds in a workspace: nothing of the laptop, and tools that work."""

import pytest

from tests.support.repositories import make_repository


@pytest.fixture(scope="module")
def workspace(laptop):
    laptop.env["LAPTOP_SECRET"] = "hunter2"
    (laptop.home / "diary").write_text("private")
    workspace = laptop.teleport(make_repository(laptop.home / "project"))["workspace"]
    yield workspace
    laptop.run("delete", workspace, "--yes")


def test_it_is_an_unprivileged_user_for_good(laptop, workspace):
    assert laptop.sh(workspace, "echo $(id -un) $(id -u) $HOME") == "sandbox 1000 /home/sandbox\n"
    status = laptop.sh(workspace, "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status")
    fields = dict(line.split(":\t") for line in status.splitlines())
    assert {int(value, 16) for name, value in fields.items() if name.startswith("Cap")} == {0}
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")


def test_nothing_of_the_laptop_is_there(laptop, workspace):
    for path in (laptop.home / "diary", laptop.state):
        assert laptop.sh(workspace, f"test -e {path} || echo absent") == "absent\n"
    seen = laptop.sh(workspace, "env; cat /proc/[0-9]*/{environ,cmdline}", status=None)
    assert "KIMCHI_SANDBOX=1" in seen
    for private in ("hunter2", "ONGGI_HOME", "onggi_controller", "onggi_sidekick"):
        assert private not in seen


def test_the_system_and_our_code_cannot_be_changed(laptop, workspace):
    script = "for each in / /usr /usr/bin /etc /etc/passwd /opt/onggi ~ /tmp; do "
    script += "if test -w $each; then echo $each; fi; done"
    assert laptop.sh(workspace, script).split() == ["/home/sandbox", "/tmp"]


def test_workspaces_do_not_see_each_other(laptop, workspace):
    laptop.sh(workspace, "touch ~/mine /tmp/mine /dev/shm/mine; sleep 4321 &>/dev/null &")
    other = laptop.teleport(make_repository(laptop.home / "other"))["workspace"]
    look = "ls ~/mine /tmp/mine /dev/shm/mine; grep -al '432[1]' /proc/[0-9]*/cmdline"
    assert len(laptop.sh(workspace, look, status=None).splitlines()) >= 4
    assert laptop.sh(other, look, status=None) == ""
    laptop.run("delete", other, "--yes")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo a b | awk '{print $2}'", "b"),
        ("getent ahostsv4 localhost | head -1 | cut -d' ' -f1", "127.0.0.1"),
        ("getent hosts $(uname -n) >/dev/null && echo known", "known"),
        ("grep -m1 -h BEGIN /etc/ssl/certs/ca-*.crt | head -1", "-----BEGIN CERTIFICATE-----"),
        ("tput -T xterm-256color colors", "256"),
        ("printf é | wc -m", "1"),
        ("cat <(echo piped) > /var/tmp/file; cat /var/tmp/file", "piped"),
        ("grep -c ^ID= /etc/os-release", "1"),
        ("umask", "0022"),
        ("mkdir /var/run/mine && ls -d /run/mine /run/lock | wc -l", "2"),
        ("lscpu --parse=cpu | tail -1 | grep -c '^[0-9]'", "1"),
        ("echo 'echo read' >>~/.bashrc; bash -lc true; rm ~/.bashrc", "read"),
    ],
)
def test_ordinary_tools_work(laptop, workspace, script, expected):
    assert laptop.sh(workspace, script).strip() == expected
