"""The `onggi-<name>` hosts, as the real ssh reads them, and our lines in the user's config."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onggi.api.models import Workspace
from onggi.commands.code import code
from onggi.commands.ssh_config import configure_ssh, include
from onggi.connection.access import Access
from onggi.editors import environment, host_list, proxy
from onggi.errors import OnggiError, UnreachableError
from onggi.state import servers, ssh_config
from onggi.state.ssh_hosts import HostList, editing, read, record_path
from onggi.workspaces import ssh_hosts

KEY = "ssh-ed25519 " + "A" * 68
INCLUDED = Path("/some where/config")
ONE, TWO = "https://one.test", "https://two.test"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path / "it's here"))
    for name in ("ONGGI_ENDPOINT", "ONGGI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".ssh").mkdir()
    return tmp_path


def workspace(digit, name, role="owner"):
    return Workspace(digit * 8, name, "hibernated", "", "/", {}, digit, [], role=role)


class Server:
    def __init__(self, address, *workspaces):
        self.address, self.listed = address, list(workspaces)
        servers.save(servers.Server(address, "made-up-key"))

    def workspaces(self, quick):
        if self.listed is None:
            raise UnreachableError("no answer")
        return self.listed

    def access(self, workspace_id):
        return Access(workspace_id, self.address, "made-up-token", guest="bo")

    def host_key(self, workspace_id):
        return KEY

    def close(self):
        pass


def aliases():
    return {host.alias: host.workspace[0] for host in read(record_path()).hosts}


def settings(alias):
    said = subprocess.check_output(["ssh", "-G", "-T", "-F", ssh_config.path(), alias], text=True)
    return said.splitlines()


@given(st.lists(st.text(max_size=50) | st.sampled_from(["a", "A", "a-00000000"]), max_size=6))
def test_any_names_give_distinct_plain_aliases(names):
    saved = HostList()
    made = [saved.put(str(n), "0" * 36, name, KEY, ()).alias for n, name in enumerate(names)]
    assert len(set(made)) == len(names)
    assert all(re.fullmatch(r"onggi-[a-z0-9_][a-z0-9_.-]{0,60}", alias) for alias in made)


def test_a_server_cannot_write_lines_into_known_hosts():
    with pytest.raises(OnggiError, match="malformed"):
        HostList().put(ONE, "1", "a", f"{KEY}\n* {KEY}", ())


def test_hosts_span_servers_and_an_alias_stays_with_its_workspace(home, monkeypatch, capsys):
    ssh_config.path().write_text("Host onggi-box\n")
    two = Server(TWO, workspace("2", "app"), workspace("3", "box"))
    one = Server(ONE, workspace("1", "App"), workspace("4", "seen", "watcher"))
    monkeypatch.setattr(host_list, "client_for", {ONE: one, TWO: two}.get)
    ssh_hosts.update(one, one.listed[0])
    assert not record_path().parent.exists()

    host_list.refresh()
    first = {"onggi-app": "1", "onggi-app-22222222": "2", "onggi-box-33333333": "3"}
    assert aliases() == first

    one.listed.append(workspace("0", "app", "guest"))
    two.listed = None
    host_list.refresh()
    assert aliases() == first | {"onggi-app-00000000": "0"}
    assert f"the hosts of {TWO} were not updated" in capsys.readouterr().err

    ssh_hosts.update(one, workspace("1", "Café\nProxyCommand x"))
    ssh_hosts.remove(two, "3" * 8)
    ssh_hosts.update(SimpleNamespace(address="https://unsaved.test"), workspace("5", "other"))
    assert aliases() == {
        "onggi-cafe-proxycommand-x": "1",
        "onggi-app-00000000": "0",
        "onggi-app-22222222": "2",
    }


@pytest.mark.parametrize(
    "theirs",
    [
        b"",
        b"User me",
        b"# caf\xe9\r\nHost a\r\n  User me\r\n",
        b"\xef\xbb\xbfHost a\n",
        b"Host *\n  SendEnv A",
        b"Host *\r\n  SendEnv A\r\n\r\n",
    ],
)
def test_our_lines_go_in_once_and_come_out_whole(theirs):
    ours = ssh_config.with_ours(theirs, INCLUDED)
    assert ours.removeprefix(b"\xef\xbb\xbf").startswith(b'Include "/some where/config"')
    assert ours.count(b"\r\n") == (ours.count(b"\n") if b"\r" in theirs else 0)
    assert ssh_config.with_ours(ours, INCLUDED) == ours
    assert ssh_config.without_ours(ours, INCLUDED) == theirs


def test_the_users_file_changes_only_with_consent_and_keeps_its_links(home):
    real, twin, theirs = home / "dotfile", home / "twin", b"User me\n"
    real.write_bytes(theirs)
    real.chmod(0o640)
    twin.hardlink_to(real)
    ssh_config.path().symlink_to(real)
    assert not include(yes=False)
    assert real.read_bytes() == theirs

    assert include(yes=True)
    assert include(yes=False)
    assert twin.read_bytes().startswith(b"Include ")
    assert ssh_config.path().is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    with editing() as saved:
        saved.put(ONE, "1", "app", KEY, ())
    assert "user me" in settings("elsewhere")

    configure_ssh(remove=True)
    assert twin.read_bytes() == theirs
    assert not record_path().parent.exists()


def test_nothing_is_forwarded_whatever_the_users_wildcards_say(home, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "made-up")
    generous = "Host *\nForwardAgent yes\nForwardX11 yes\nSendEnv MY_*\nSetEnv MINE=1\n"
    ssh_config.path().write_text(generous + "StrictHostKeyChecking no\n")
    with editing() as saved:
        saved.put(ONE, "1", "app", KEY, ())
    include(yes=True)
    ours = settings("onggi-app")
    assert {"forwardagent no", "forwardx11 no", "stricthostkeychecking true"} <= set(ours)
    assert [line for line in ours if "env " in line] == ["setenv ONGGI=1"]
    assert {"forwardagent yes", "sendenv MY_*"} <= set(settings("elsewhere"))
    ssh_config.refuse_leaks("onggi-app")

    added = ssh_config.content()
    for later in (b"SendEnv MY_*", b"RemoteForward /tmp/gpg /tmp/mine"):
        ssh_config.path().write_bytes(added + b"Host *\n" + later)
        with pytest.raises(OnggiError, match=later.split()[0].decode()):
            ssh_config.refuse_leaks("onggi-app")
        ssh_config.path().write_bytes(added + b"Host * !onggi-*\n" + later)
        ssh_config.refuse_leaks("onggi-app")


@pytest.mark.parametrize("scope", ["Host *-app", "Host onggi-my-app", "Match host onggi-m*"])
@pytest.mark.parametrize("leak", ["SendEnv MY_TOKEN", "RemoteForward 9000 localhost:9000"])
def test_a_leak_under_a_narrow_pattern_is_refused_for_its_host(home, monkeypatch, scope, leak):
    monkeypatch.setenv("MY_TOKEN", "made-up")
    with editing() as saved:
        saved.put(ONE, "1", "my-app", KEY, ())
    include(yes=True)
    ssh_config.write(ssh_config.content() + f"{scope}\n{leak}\n".encode())
    monkeypatch.setattr(environment, "restore", lambda variables: [])
    with pytest.raises(OnggiError, match=f"onggi-my-app {leak.split()[0]}"):
        proxy._access(record_path(), "onggi-my-app")
    ssh_config.refuse_leaks("onggi-other")


def test_a_host_in_a_file_that_the_user_includes_keeps_its_alias(home):
    (home / ".ssh/more").mkdir()
    (home / ".ssh/more/work").write_text('Host onggi-box\nInclude "~/my hosts" config\n')
    (home / "my hosts").write_bytes(b'host = "onggi-Lab"\r\n')
    ssh_config.path().write_text("Include more/* missing\n")
    with editing() as saved:
        saved.put(ONE, "1", "app", KEY, ())
    include(yes=True)
    assert ssh_config.own_aliases() == {"onggi-box", "onggi-lab"}


def test_no_credential_of_the_shell_is_kept(home, monkeypatch):
    for name, value in {
        "ONGGI_API_KEY": "hush",
        "ONGGI_OIDC_CLIENT_SECRET": "hush",
        "HTTPS_PROXY": "http://me:hush@proxy.test",
        "ONGGI_IDLE_TIMEOUT": "5",
    }.items():
        monkeypatch.setenv(name, value)
    kept = environment.captured()
    assert "hush" not in str(kept)
    assert (kept["ONGGI_IDLE_TIMEOUT"], kept["HTTPS_PROXY"]) == ("5", None)


def test_the_proxy_command_loads_no_command_line():
    program = "import sys, onggi.editors.proxy, onggi.editors.host_list; print(*sys.modules)"
    program = f"import sys; sys.modules['httpx._main'] = None; {program}"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"typer", "rich", "pydantic", "onggi.sdk"}.isdisjoint(loaded)


def test_code_says_when_vs_code_is_missing(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    with pytest.raises(OnggiError, match="`code` command is not on PATH"):
        code("app")
