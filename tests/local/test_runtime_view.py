"""Trust rule 7, whoever starts the sandbox: root, an ordinary user, or that user's mapped root."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from onggi_controller.runtimes.local import accounts, view
from tests.local.machine import ORDINARY_UID, Machine, as_ordinary_user

SANDBOX = "sandbox"


@pytest.fixture(scope="module", params=["root", "user", "mapped root"])
def machine(request, network, tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    machine = Machine(state, network)
    machine.by_root = request.param == "root"
    prefix = []
    if not machine.by_root:
        for folder in state.iterdir():
            os.chown(folder, ORDINARY_UID, ORDINARY_UID)
        prefix = as_ordinary_user(state)
    if request.param == "mapped root":
        prefix += ["unshare", "--map-root-user"]
    machine.start_from_killed_controller(SANDBOX, prefix)
    yield machine
    machine.close()


def real_ids(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return set(map(int, " ".join(re.findall(r"^(?:Uid|Gid|Groups):(.*)", status, re.M)).split()))


def test_the_sandbox_and_the_sidekick_are_never_root(machine):
    machine.call(SANDBOX, "sidekick", "log", limit=1)
    owner = (machine.folder(SANDBOX) / "home").stat().st_uid
    assert owner >= 32768 if machine.by_root else owner == ORDINARY_UID
    for module in ("onggi_sidekick", "onggi_worker.keeper", "onggi_worker"):
        assert real_ids(machine.pid_of(SANDBOX, module)) == {owner}


def test_it_sees_only_what_it_is_given(machine):
    top = set(machine.sh(SANDBOX, "ls -A /").split()) - {"bin", "sbin", "lib", "lib64"}
    assert top == {".onggi", "dev", "etc", "home", "opt", "proc", "run", "sys", "tmp", "usr", "var"}
    assert machine.sh(SANDBOX, "echo /.onggi/* /home/* /opt/* /var/*").split() == [
        *("/.onggi/etc", "/home/sandbox", "/opt/onggi"),
        *("/var/lock", "/var/log", "/var/run", "/var/tmp"),
    ]
    assert set(machine.sh(SANDBOX, "ls /sys").split()) <= {"devices", "fs", "kernel"}
    assert machine.sh(SANDBOX, "find /dev /etc /home /opt /run /tmp -type s") == ""
    closed = "/etc/{shadow,ssh,ssl/private,pki/tls/private,gitconfig,pip.conf,npmrc,machine-id}"
    assert machine.sh(SANDBOX, f"ls -d {closed} 2>/dev/null", status=2) == ""


def test_it_can_write_only_to_its_home_and_scratch_space(machine):
    mounts = [line.split() for line in machine.sh(SANDBOX, "cat /proc/mounts").splitlines()]
    writable = {each[1] for each in mounts if each[3].startswith("rw")}
    folders = machine.sh(SANDBOX, f"find {' '.join(writable)} -maxdepth 0 -type d").split()
    assert set(folders) == {"/home/sandbox", "/run", "/tmp", "/dev/shm", "/dev/pts", "/proc"}


def test_no_environment_or_path_of_the_host_shows(machine):
    seen = machine.sh(SANDBOX, "cat /proc/[0-9]*/{environ,cmdline} /proc/self/cgroup", status=None)
    assert "onggi_worker.keeper" in seen
    for private in ("hunter2", str(machine.state), sys.prefix + "/", "onggi-", "XDG_"):
        assert private not in seen
    for pid in machine.processes(SANDBOX):
        assert b"hunter2" not in Path(f"/proc/{pid}/environ").read_bytes()


def test_it_holds_no_descriptor_of_the_host(machine):
    held = machine.sh(SANDBOX, "readlink /proc/1/fd/*").split()
    assert all(re.match(r"(/dev)?/null$|(pipe|socket|anon_inode):", each) for each in held), held


def test_it_shares_no_namespace_with_the_host(machine):
    keeper = machine.pid_of(SANDBOX, "onggi_worker.keeper")
    sidekick = machine.pid_of(SANDBOX, "onggi_sidekick")
    for kind in ("cgroup", "ipc", "mnt", "net", "pid", "user", "uts"):
        outside = {os.readlink(f"/proc/{pid}/ns/{kind}") for pid in ("self", sidekick)}
        assert os.readlink(f"/proc/{keeper}/ns/{kind}") not in outside


def test_it_cannot_make_a_user_namespace_or_touch_the_fence(machine):
    assert "No space left" in machine.sh(SANDBOX, "unshare --user true", status=1)
    assert "not permitted" in machine.sh(SANDBOX, "nft flush ruleset", status=1)
    assert "not permitted" in machine.sh(SANDBOX, "ip link set lo down", status=2)


def test_keyrings_vsock_and_io_uring_are_closed(machine):
    program = """
import ctypes, errno, os, socket
libc = ctypes.CDLL(None, use_errno=True)
add_key = {"x86_64": 248, "aarch64": 217}[os.uname().machine]
for number in (add_key, add_key + 1, add_key + 2, 425):
    libc.syscall(number, 0, 0, 0, 0, 0)
    print(errno.errorcode[ctypes.get_errno()])
libc.socket(socket.AF_VSOCK, socket.SOCK_STREAM, 0)
print(errno.errorcode[ctypes.get_errno()])
"""
    assert machine.python(SANDBOX, program).split() == ["ENOSYS"] * 4 + ["EAFNOSUPPORT"]
    assert machine.sh(SANDBOX, "cat /proc/keys 2>/dev/null", status=None) == ""


def test_our_python_has_our_libraries_and_no_others(machine):
    program = """
import importlib.util, sqlite3, ssl, sys
import asyncssh, dns.message, onggi_schema.egress_rules, onggi_sidekick, pyghostty, uvloop
print(sys.flags.isolated, [importlib.util.find_spec(each) for each in ("pip", "pydantic")])
print(sys.version)
"""
    assert machine.python(SANDBOX, program) == f"1 [None, None]\n{sys.version}\n"


def test_the_fence_is_proven(machine):
    machine.call(SANDBOX, "worker", "probe", address="198.18.0.1", port=1, nonce="n")
    assert machine.call(SANDBOX, "sidekick", "proof", nonce="n") == {"seen": True}


def test_each_workspace_of_root_has_its_own_uid(network, tmp_path):
    machine = Machine(tmp_path, network)
    for workspace in "abc":
        machine.run(machine.runtime.create_volume(workspace, None))
    assert len({0, *((machine.folder(each) / "home").stat().st_uid for each in "abc")}) == 4
    machine.close()


@pytest.mark.sandbox
def test_real_root_with_no_uid_to_give_is_refused():
    program = "from onggi_controller.runtimes.local import host; print(host.blocked_namespaces())"
    said = subprocess.check_output(["unshare", "--map-root-user", sys.executable, "-c", program])
    assert b"no unprivileged uid" in said


@pytest.mark.parametrize(
    ("mapped", "usable"),
    [
        ("0 0 4294967295", range(0x70000000, 0x7FFE0000)),
        ("0 1000 1\n1 100000 65536", range(32768, 60000)),
        ("0 1000 1", range(0)),
    ],
)
def test_uids_are_drawn_from_what_is_mapped(mapped, usable):
    assert accounts.usable_ids(mapped, mapped) == usable


def test_private_folders_under_usr_are_hidden(network, tmp_path, monkeypatch):
    private, options = (
        [Path("/usr/share"), Path("/usr/share/misc"), Path("/usr")],
        view.bwrap_options,
    )
    monkeypatch.setattr(view, "bwrap_options", lambda _, *rest: options(private, *rest))
    machine = Machine(tmp_path, network)
    machine.start(SANDBOX)
    assert machine.sh(SANDBOX, "ls -A /usr/share; ls /usr/bin/env") == "/usr/bin/env\n"
    machine.close()
