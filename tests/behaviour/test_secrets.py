"""A sandbox uses a secret through its placeholder, and the value is nowhere to be found."""

import base64
import importlib.util
import io
import json
import tarfile
import uuid
from pathlib import Path

import pytest

from tests.support import pi
from tests.support.mocks import HttpsMock
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

HOST = "api.secrets.test"
URL = f"https://{HOST}"
LIBRARIES = "pip requests urllib3 idna certifi httpx httpcore h11"
CALL = f'curl -sS -H "Authorization: Bearer $TOKEN" {URL}'


def new_value():
    return f"real-{uuid.uuid4().hex}"


def project(laptop, name):
    template = {"egressPolicy": {"allowed": [f"{HOST}:443"]}, "env": {"TOKEN": "the template's"}}
    return make_repository(laptop.home / name, {"kimchi_workspace.yaml": json.dumps(template)})


def set_secret(laptop, name, value, *options, **more):
    return laptop.run("secret", "set", name, "--host", HOST, *options, input=value, **more)


def sent(api, path):
    """The credentials that came with the requests under this path."""
    found = {each.headers["Authorization"] for each in api.requests if each.path.startswith(path)}
    return {
        base64.b64decode(text).decode() if scheme == "Basic" else text
        for scheme, text in (each.split() for each in found if each)
    }


@pytest.fixture(scope="module")
def api(network, tmp_path_factory):
    with HttpsMock(network, HOST, tmp_path_factory.mktemp("api"), trusted=True) as api:
        yield api


@pytest.fixture(scope="module")
def home(laptop):
    return project(laptop, "secretive")


@pytest.fixture(scope="module")
def workspace(laptop, api, home):
    """Its session began before any secret was set, and runs each script that appears."""
    loop = "while sleep 0.1; do [ -e ~/job ] && { . ~/job; rm ~/job; }; done"
    return laptop.teleport(home, "--", "bash", "-c", loop)["workspace"]


def in_session(laptop, workspace, script):
    job = "cat > ~/next; mv ~/next ~/job; while [ -e ~/job ]; do sleep 0.05; done"
    laptop.sh(workspace, job, input=script)


def test_a_secret_is_added_rotated_and_deleted_under_a_running_session(laptop, api, workspace):
    first, second, there = new_value(), new_value(), ("--workspace", workspace)
    # As Notepad saves it.
    told = set_secret(laptop, "TOKEN", f"\ufeff{first} \r\n \r\n", *there).stderr
    placeholder = laptop.sh(workspace, 'printf %s "$TOKEN"')
    assert placeholder.startswith("onggi_placeholder_")
    in_session(laptop, workspace, f"{told.splitlines()[-1]}; {CALL}/first")
    set_secret(laptop, "TOKEN", second, *there)
    in_session(laptop, workspace, f"{CALL}/second")
    laptop.run("secret", "delete", "TOKEN", *there)
    in_session(laptop, workspace, f"{CALL}/third")
    assert [sent(api, f"/{each}") for each in ("first", "second", "third")] == [
        {first},
        {second},
        {placeholder},
    ]
    assert laptop.sh(workspace, 'printf %s "$TOKEN"') == "the template's"


def test_the_usual_tools_trust_the_workspaces_ca(laptop, api, workspace):
    tools = io.BytesIO()
    with tarfile.open(fileobj=tools, mode="w") as archive:
        for name in LIBRARIES.split():
            archive.add(Path(importlib.util.find_spec(name).origin).parent, f"tools/{name}")
        archive.add(pi.installed() / "bin/node", "tools/node")
    laptop.sh(workspace, "tar -x -C ~", input=tools.getvalue(), text=False)
    set_secret(laptop, "TOKEN", value := new_value(), "--workspace", workspace)
    api.routes["/git/info/refs?service=git-upload-pack"] = (401, {"WWW-Authenticate": "Basic"}, b"")
    script = f"""
        export PYTHONPATH=~/tools LOGIN=https://me:$TOKEN@{HOST}
        python3 -c "if 1:
            import urllib.request as ssl, requests, httpx
            headers = {{'Authorization': 'Bearer $TOKEN'}}
            ssl.urlopen(ssl.Request('{URL}/ssl', headers=headers))
            requests.get('{URL}/requests', headers=headers)
            httpx.get('{URL}/httpx', headers=headers)"
        ~/tools/node -e "fetch('{URL}/node', {{headers: {{authorization: 'Bearer $TOKEN'}}}})"
        curl -sS -u "me:$TOKEN" {URL}/curl
        git ls-remote $LOGIN/git
        python3 -m pip download --disable-pip-version-check -i $LOGIN/pip thing
        MISE_NODE_MIRROR_URL=$LOGIN/mise/ mise ls-remote node
        true
    """
    output = laptop.sh(workspace, f"exec 2>&1; {script}")
    expected = dict.fromkeys(["ssl", "requests", "httpx", "node"], {value})  # noqa: RUF024
    expected |= {name: {f"me:{value}"} for name in ("curl", "git", "pip", "mise")}
    assert {name: sent(api, f"/{name}") for name in expected} == expected, output


def test_no_value_is_in_the_sandbox_or_on_the_server(laptop, api, workspace, runtime, request):
    set_secret(laptop, "TOKEN", value := new_value(), "--workspace", workspace)
    laptop.sh(workspace, f"{CALL}/searched")
    assert sent(api, "/searched") == {value}
    # Searched here, since a pattern that was sent into the sandbox would be found there.
    dump = (
        "env; cat /proc/[0-9]*/{environ,cmdline}; "
        "find ~ /tmp /dev/shm /etc /run /var/lib/sidekick -name tools -prune -o -type f "
        "-exec cat {} +; true"
    )
    places = {"sandbox": laptop.run("exec", workspace, "--", "bash", "-c", dump, text=False).stdout}
    assert b"onggi_placeholder_" in places["sandbox"]
    for command in (["secret", "list"], ["remote-sessions"], ["egress", "log", workspace]):
        places[command[0]] = laptop.run(*command, "--json", text=False).stdout
    if runtime == "local":
        files = (each for each in laptop.state.rglob("*") if "tools" not in each.parts)
        places |= {each: each.read_bytes() for each in files if each.is_file()}
        assert HOST.encode() in b"".join(places[each] for each in laptop.state.glob("store.*"))
    else:
        places |= cluster_records(request.getfixturevalue("release"), workspace)
    assert [place for place, found in places.items() if value.encode() in found] == []
    assert b"PRIVATE KEY" not in laptop.sh(
        workspace, 'cat "$(dirname "$SSL_CERT_FILE")"/*', text=False
    )


def cluster_records(release, workspace):
    pods = release.sandboxes("pods")
    [pod] = (each["metadata"]["name"] for each in pods if workspace in json.dumps(each["metadata"]))
    there = f"--namespace={release.sandbox_namespace}"
    store = release.kubectl(
        "exec", "service/onggi", "--", "sh", "-c", "cat $ONGGI_HOME/store.* | base64"
    )
    assert HOST.encode() in base64.b64decode(store)
    mounted = (each["data"].values() for each in release.sandboxes("secrets"))
    return {
        "pods": json.dumps(pods).encode(),
        "secrets": b"".join(base64.b64decode(text) for texts in mounted for text in texts),
        "pod's log": release.cluster.kubectl(there, "logs", pod, "--all-containers").encode(),
        "controller's log": release.kubectl("logs", "service/onggi").encode(),
        "store": base64.b64decode(store),
    }


def test_a_silent_worker_does_not_hold_up_a_deletion(laptop, api, workspace):
    set_secret(laptop, "TOKEN", value := new_value(), "--workspace", workspace)
    worker = "$(pgrep -f -- '-m onggi_worke[r] [0-9]')"
    laptop.sh(workspace, f"kill -STOP {worker}")
    try:
        placeholder = laptop.sh(workspace, f'{CALL}/before >&2; printf %s "$TOKEN"')
        laptop.run("secret", "delete", "TOKEN", "--workspace", workspace)
        laptop.sh(workspace, f"{CALL}/after")
    finally:
        laptop.sh(workspace, f"kill -CONT {worker}")
    assert (sent(api, "/before"), sent(api, "/after")) == ({value}, {placeholder})
    eventually(lambda: laptop.sh(workspace, 'printf %s "$TOKEN"') == "the template's")


def test_a_repositorys_first_use_of_a_user_wide_secret_is_confirmed(laptop, api, home, workspace):
    def has_it(workspace):
        return laptop.sh(workspace, 'printf %s "$WIDE"') != ""

    other, value = project(laptop, "stranger"), new_value()
    terminal = Tmux(laptop.env)
    try:
        terminal.start(
            laptop.command([laptop.program, "secret", "set", "WIDE", "--host", HOST], home)
        )
        terminal.wait_for("Value (hidden)")
        terminal.enter(value)
        terminal.wait_for("use your secret WIDE")
        terminal.enter("y")
        terminal.wait_for("status=0")
        assert value not in terminal.text()
        laptop.sh(workspace, f"TOKEN=$WIDE; {CALL}/wide")
        assert sent(api, "/wide") == {value}

        refusal = laptop.run("teleport", "--workspace", workspace, cwd=other, status=2)
        assert "has your secret WIDE" in refusal.stderr
        done = laptop.run("teleport", "--json", cwd=other)
        assert "WIDE is withheld" in done.stderr
        second = json.loads(done.stdout)["workspace"]
        assert not has_it(second)

        again = ["teleport", "--detach", "--workspace", second]
        terminal.start(laptop.command([laptop.program, *again], other))
        terminal.wait_for("use your secret WIDE")
        terminal.enter("y")
        terminal.wait_for("status=0")
    finally:
        terminal.close()
    assert has_it(second)
    laptop.run("secret", "withhold", "WIDE", "--workspace", second)
    assert not has_it(second)
    laptop.run(*again, cwd=other)
    assert has_it(second), "the answer is remembered"

    assert "new host" in set_secret(laptop, "WIDE", value, "--host", "more.secrets.test").stderr
    assert "WIDE is withheld" in laptop.run(*again, cwd=other).stderr
    laptop.run(*again, "--yes", cwd=other)
    laptop.run("secret", "allow", "WIDE", cwd=home)
    [listed] = (each for each in laptop.json("secret", "list") if each["name"] == "WIDE")
    assert set(listed["allowed_in"]) == {workspace, second}
