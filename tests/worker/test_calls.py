"""The worker's calls other than those on sessions."""

import json
import socket
from pathlib import Path

import pytest

from onggi_common.channel.calls import CallError
from tests.support.repositories import commit, git, make_repository
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    origin = make_repository(tmp_path_factory.mktemp("origin") / "project.git")
    git(origin, "branch", "older")
    commit(origin, {"second": "2"}, "Second")
    return f"file://{origin}"


@pytest.fixture
def listener(network):
    with network.entered(), socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def clone(sandbox, repo, cwd, branch=None, shallow=False):
    return sandbox.call("clone", repo=repo, branch=branch, cwd=f"{cwd}/", shallow=shallow)


def test_the_probe_sends_its_nonce(sandbox, listener):
    port = listener.getsockname()[1]
    call = sandbox.open("probe", address="127.0.0.1", port=port, nonce="n0nce")
    with listener.accept()[0] as accepted:
        assert accepted.recv(100) == b"n0nce\n"
    assert call.result() == {}
    listener.close()
    with pytest.raises(CallError, match="refused"):
        sandbox.call("probe", address="127.0.0.1", port=port, nonce="n0nce")


@pytest.mark.parametrize(
    ("branch", "shallow", "head", "commits"),
    [
        (None, False, "main", 2),
        (None, True, "main", 1),
        ("older", True, "older", 1),
        ("new/idea", False, "new/idea", 2),
    ],
)
def test_clone(sandbox, origin, tmp_path, branch, shallow, head, commits):
    target = tmp_path / "deep" / "project"
    assert clone(sandbox, origin, target, branch, shallow) == {"fresh": True}
    assert git(target, "branch", "--show-current") == f"{head}\n"
    assert git(target, "rev-list", "--count", "HEAD") == f"{commits}\n"
    assert [each.name for each in tmp_path.iterdir()] == ["deep"]


def test_a_clone_never_touches_what_is_there(sandbox, origin, tmp_path):
    assert clone(sandbox, origin, tmp_path) == {"fresh": True}
    (tmp_path / "second").write_text("my work")
    assert clone(sandbox, origin.removesuffix(".git"), tmp_path) == {"fresh": False}
    with pytest.raises(CallError, match="holds other files"):
        clone(sandbox, origin + "-other", tmp_path)
    assert (tmp_path / "second").read_text() == "my work"


@pytest.mark.parametrize(
    ("repo", "branch", "words"),
    [
        ("file:///no/such", None, "does not appear to be a git repository"),
        ("--version", None, "does not exist"),
        ("file:///no/such", "--force", "not a valid name"),
    ],
)
def test_a_failed_clone_says_why_and_leaves_nothing(sandbox, tmp_path, repo, branch, words):
    with pytest.raises(CallError, match=words):
        clone(sandbox, repo, tmp_path / "deep" / "project", branch)
    assert list(tmp_path.iterdir()) == []


def test_a_clone_does_not_ask_for_a_password(sandbox, listener, tmp_path):
    repo = f"http://127.0.0.1:{listener.getsockname()[1]}/private"
    call = sandbox.open("clone", repo=repo, branch=None, cwd=str(tmp_path), shallow=False)
    with listener.accept()[0] as accepted:
        accepted.recv(4096)
        accepted.sendall(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
    with pytest.raises(CallError, match="prompts disabled"):
        call.result()


def test_git_ends_when_the_caller_leaves(sandbox, listener, tmp_path):
    repo = f"http://127.0.0.1:{listener.getsockname()[1]}/slow"
    call = sandbox.open("clone", repo=repo, branch=None, cwd=f"{tmp_path}/x", shallow=False)
    with listener.accept()[0] as accepted:
        accepted.recv(4096)
        call.close()
        assert accepted.recv(4096) == b""
    eventually(lambda: not list(tmp_path.iterdir()))


def test_the_author_is_stored_as_text(sandbox):
    name = '--김 "O\'Neil" $(x)\n[core]'
    sandbox.call("git_identity", name=name, email="a@example.test")
    sandbox.call("git_identity", name=None, email="b@example.test")
    listed = git(sandbox.home, "config", "--file=.gitconfig", "--list", "--null")
    assert listed == f"user.name\n{name}\0user.email\nb@example.test\0"


def upload(sandbox, name, content, step):
    call = sandbox.open("store_history", name=name, cwd="/home/sandbox/project/")
    assert call.result() == {}
    for at in range(0, len(content), step):
        call.send(content[at : at + step])
    return call


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_only_the_directory_in_a_conversation_changes(sandbox, start, newline):
    rest = newline + b'{"cwd":  "/laptop", "odd": "\xff"}' + newline
    call = upload(sandbox, "chat", start + b'{"type": "session", "cwd": "/laptop"}' + rest, 7)
    call.send(b"")
    stored = Path(call.result()["path"]).read_bytes()
    assert stored.endswith(rest)
    header = json.loads(stored.removesuffix(rest))
    assert header == {"type": "session", "cwd": "/home/sandbox/project"}


@pytest.mark.parametrize("content", [b"", b"[]\n", b"x" * 2**22], ids=["empty", "list", "long"])
def test_what_is_not_a_conversation_is_refused(sandbox, content):
    call = upload(sandbox, "refused", content, 2**16)
    call.send(b"")
    with pytest.raises(CallError, match="first line"):
        call.result()
    assert not list(sandbox.home.rglob("refused*"))


def test_an_upload_cut_short_leaves_nothing(sandbox):
    call = upload(sandbox, "cut", b"{}\n{", 100)
    eventually(lambda: list(sandbox.home.rglob("cut*")))
    call.close()
    eventually(lambda: not list(sandbox.home.rglob("cut*")))
