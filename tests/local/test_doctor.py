"""`onggi doctor`, and the AppArmor profile that it offers."""

import importlib.resources
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from onggi.commands.doctor import doctor
from onggi_common.system import user_namespaces
from tests.local.machine import as_ordinary_user
from tests.support import authority
from tests.support.laptop import INSTALLED
from tests.support.waiting import eventually


def by_name(stdout):
    return {each["name"]: (each["status"], each["detail"]) for each in json.loads(stdout)}


def run_doctor(network, home, prefix, *arguments):
    return subprocess.run(
        network.command([*prefix, INSTALLED, "doctor", "--json", *arguments]),
        env={"HOME": str(home), "PATH": os.environ["PATH"]},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_a_healthy_machine_passes_and_is_left_as_it_was(laptop):
    checks = by_name(laptop.run("doctor", "--json").stdout)
    assert {name for name, (status, _) in checks.items() if status != "ok"} == {"disk size"}
    assert {"git", "ssh", "rsync", "trial sandbox", "memory limit", "CPU weight"} < checks.keys()
    assert not list(laptop.state.rglob("trial"))
    assert "not enforced" in laptop.run("doctor").stdout


def test_a_user_with_no_cgroup_is_told_what_is_not_enforced(network, tmp_path):
    done = run_doctor(network, tmp_path, as_ordinary_user(tmp_path))
    assert done.returncode == 0, done
    checks = by_name(done.stdout)
    unenforced = {name for name, (_, detail) in checks.items() if "not enforced" in detail}
    assert unenforced == {"memory limit", "CPU weight", "disk size"}


def test_faults_are_named_together(laptop, tmp_path):
    command = laptop.command(["env", f"PATH={tmp_path}", laptop.program, "doctor", "--json"])
    env = laptop.env | {"ONGGI_DISK_RESERVE": "1Ei"}
    done = subprocess.run(command, env=env, capture_output=True)
    assert done.returncode == 1
    checks = by_name(done.stdout)
    assert checks["rsync"] == ("failed", "not on PATH; install rsync")
    assert checks["free disk"][0] == "failed"
    assert "ONGGI_DISK_RESERVE" in checks["free disk"][1]


@pytest.mark.parametrize(
    ("bundle", "status", "words"),
    [
        ("pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "ok", "this machine's 1 authorities"),
        ("ssl/ca-bundle.pem", "ok", "this machine's 1 authorities"),
        ("elsewhere.pem", "failed", "install the package ca-certificates"),
    ],
)
def test_a_sandbox_trusts_the_hosts_bundle_wherever_it_is(network, tmp_path, bundle, status, words):
    # A private /etc, in which this is the only bundle.
    script = """cd "$HOME" && mkdir top && mount -t tmpfs none top && mkdir top/a top/b &&
    mount -t overlay -o lowerdir=/etc,upperdir=top/a,workdir=top/b none /etc &&
    mkdir -p /etc/pki /etc/ssl && mount -t tmpfs none /etc/pki && mount -t tmpfs none /etc/ssl &&
    install -D -m 644 "$1" "/etc/$2" && shift 2 && exec "$@" """
    view = ["unshare", "--mount", "sh", "-c", script, "sh", authority.write(tmp_path)[0], bundle]
    done = run_doctor(network, tmp_path, view)
    found, detail = by_name(done.stdout)["certificates"]
    assert (found, words in detail) == (status, True)


def test_blocked_user_namespaces_are_named(network, tmp_path):
    # The limit is set inside a user namespace of the test's own.
    block = ["sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"', "sh"]
    prefix = [*as_ordinary_user(tmp_path), "unshare", "--map-root-user", *block]
    done = run_doctor(network, tmp_path, prefix)
    assert done.returncode == 1
    status, detail = by_name(done.stdout)["user namespaces"]
    assert status == "failed"
    assert "user.max_user_namespaces" in detail


def test_a_server_that_does_not_answer_fails(laptop):
    env = {"ONGGI_ENDPOINT": "http://127.0.0.1:9", "ONGGI_API_KEY": "key"}
    checks = by_name(laptop.run("doctor", "--json", env=env, status=1).stdout)
    assert checks["server"][0] == "failed"
    assert "127.0.0.1:9" in checks["server"][1]
    assert "trial sandbox" not in checks


def test_a_configured_server_must_accept_the_key(new_laptop):
    server, laptop = new_laptop(), new_laptop()
    serving = server.start("serve", "--port", "18431")
    try:
        env = {"ONGGI_ENDPOINT": "http://127.0.0.1:18431", "ONGGI_API_KEY": "wrong"}

        def verdict():
            return by_name(laptop.run("doctor", "--json", env=env, status=None).stdout)["server"]

        assert eventually(lambda: "key" in (seen := verdict())[1] and seen)[0] == "failed"
        env["ONGGI_API_KEY"] = server.json("admin", "key", "create", "ann")["key"]
        assert verdict()[0] == "ok"
    finally:
        serving.terminate()
        serving.communicate()


def test_macos_is_told_how_to_reach_a_server(monkeypatch, tmp_path, capsys):
    import onggi.api.client  # noqa: F401  (loaded while the platform is still the real one)

    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    monkeypatch.delenv("ONGGI_ENDPOINT", raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(typer.Exit):
        doctor(as_json=True)
    assert "onggi login URL" in by_name(capsys.readouterr().out)["server"][1]


@pytest.fixture
def ubuntu(tmp_path):
    """A private view in which the restriction reads as on, with a parser that notes its calls."""
    local, profiles = tmp_path / "local", tmp_path / "profiles"
    (local / "sbin").mkdir(parents=True)
    profiles.mkdir()
    parser = local / "sbin/apparmor_parser"
    parser.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n! test -e {tmp_path}/fail\n')
    parser.chmod(0o755)
    (tmp_path / "restriction").write_text("1\n")
    program = f"""
import pathlib, sys
from onggi_common.system import user_namespaces
user_namespaces.RESTRICTION = pathlib.Path({str(tmp_path / "restriction")!r})
from onggi.connection.apparmor import offer_apparmor
from onggi.ui import reporter, stderr_reporter
reporter.set_default(stderr_reporter.StderrReporter())
offer_apparmor(yes=sys.argv[1] == "yes")
"""
    view = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc"]
    view += ["--bind", profiles, user_namespaces.PROFILE.parent]
    view += ["--ro-bind", "/etc/ld.so.cache", "/etc/ld.so.cache"]
    view += ["--bind", local, "/usr/local"]
    for kept in ("/usr/local/bin", "/usr/local/lib"):  # the interpreter may be there
        view += ["--ro-bind-try", kept, kept]

    def offer(answer):
        command = [*view, sys.executable, "-c", program, answer]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    return offer


@pytest.mark.sandbox
def test_the_profile_is_installed_only_when_agreed_and_only_once(ubuntu, tmp_path):
    assert "onggi doctor --yes" in ubuntu("no").stderr
    assert not list((tmp_path / "profiles").iterdir())

    (tmp_path / "fail").touch()
    assert "was not installed" in ubuntu("yes").stderr
    (tmp_path / "fail").unlink()

    assert ubuntu("yes").returncode == 0
    shipped = importlib.resources.files("onggi_controller.runtimes.local") / "onggi.apparmor"
    assert (tmp_path / "profiles/onggi").read_text() == shipped.read_text()
    assert f"profile onggi {user_namespaces.UNSHARE} " in shipped.read_text()
    copy = tmp_path / "local/libexec/onggi/unshare"
    assert copy.read_bytes() == Path("/usr/bin/unshare").read_bytes()

    assert ubuntu("yes").stderr == ""
    assert (tmp_path / "calls").read_text() == "--replace /etc/apparmor.d/onggi\n" * 2
