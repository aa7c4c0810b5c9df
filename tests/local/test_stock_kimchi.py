"""`onggi env`, its port and helper, registered keys, and Kimchi inside a stock client's sandbox."""

import json
import secrets
import socket
import subprocess
import uuid
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.api import PREFIX, StockClient, bearer, read_until
from tests.support.controllers import controller_url, kill_controller, new_key
from tests.support.laptop import embedded_laptop
from tests.support.mirror import Mirror
from tests.support.mocks import HttpsMock
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(600)  # It may have to wait its turn for the mirror.

MODEL_HOST = "model.stock.test"
# The mirror's node runs its scripts with sh.
STAND_IN = """#!/usr/bin/env node
echo "arguments: $*"; head -1 "$2"; cat ~/.config/kimchi/config.json; echo "the end"; sleep 600
"""


def kimchi_key():
    return f"castai_v1_FAKE{secrets.token_hex(32)}"


def log_in(laptop, key):
    config = laptop.home / ".config/kimchi/config.json"
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text("\ufeff" + json.dumps({"apiKey": key}))
    return config


def evaluate(laptop, **variables):
    """The variables that change in a shell, which then ends, as does its session."""
    script = 'exports=$("$0" env) && eval "$exports" && env -0'
    given = laptop.env | variables
    argv = laptop.command(["setsid", "-w", "sh", "-c", script, laptop.program])
    output = subprocess.run(argv, env=given, stdout=subprocess.PIPE, text=True, check=True).stdout
    after = dict(each.split("=", 1) for each in output.split("\0") if each)
    return {name: after[name] for name in after if given.get(name) != after[name] and name != "PWD"}


def verify(url, key):
    route = f"{url}{PREFIX}/workspace-tokens:verifyKey"
    return httpx.post(route, headers=bearer(key), trust_env=False, timeout=120)


@pytest.fixture(scope="module")
def laptop(network, tmp_path_factory):
    laptop = embedded_laptop(tmp_path_factory.mktemp("laptop"), network)
    laptop.env |= {"ONGGI_MODEL_HOST": MODEL_HOST, "ONGGI_KIMCHI_PACKAGE": "npm:kimchi@1.0.0"}
    with network.entered():
        yield laptop
    laptop.close()


@pytest.fixture(scope="module")
def stock(laptop, network):
    """A user with two workspaces: one made by the oldest kind of client, and one by the newest."""
    key = kimchi_key()
    log_in(laptop, key)
    exports = evaluate(laptop)
    client = StockClient(exports["KIMCHI_REMOTE_ENDPOINT"], key)
    with Mirror(network) as mirror:
        manifest = {"name": "kimchi", "version": "1.0.0", "bin": {"kimchi": "cli.js"}}
        mirror.publish(manifest, {"cli.js": STAND_IN})
        made = [client.create(options={"agentApiKey": key}), client.create(options={})]
        for each in made:
            laptop.sh(each, "true")
    return SimpleNamespace(key=key, exports=exports, client=client, workspaces=made)


def ssh(laptop, stock, target, command, **variables):
    proxy = 'ProxyCommand="$KIMCHI_PROXY_HELPER" ssh-proxy %h'
    options = [proxy, "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "BatchMode=yes"]
    argv = ["ssh", "-F", "none", *(f"-o{each}" for each in options), f"sandbox@{target}", command]
    env = laptop.env | stock.exports | {"KIMCHI_API_KEY": stock.key} | variables
    return subprocess.run(laptop.command(argv), env=env, capture_output=True, text=True, input="")


def test_each_workspace_has_a_host_of_its_own_for_http_and_ssh(laptop, stock):
    for workspace in stock.workspaces:
        uri = stock.client.record(workspace).json()["uri"]
        token = bearer(stock.client.token(workspace))
        ready = httpx.get(f"http{uri[2:]}/api/startupcompletedz", headers=token, trust_env=False)
        assert ready.is_success
        ssh(laptop, stock, urlsplit(uri).hostname, f"echo {workspace} >> mark").check_returncode()
    for workspace in stock.workspaces:
        assert ssh(laptop, stock, workspace, "cat mark").stdout == f"{workspace}\n"


def test_the_helper_never_guesses_a_workspace(laptop, stock):
    shared = ssh(laptop, stock, "127.0.0.1", "true", KIMCHI_REMOTE_ENDPOINT=controller_url(laptop))
    assert shared.returncode == 255
    assert "ONGGI_DOMAIN" in shared.stderr
    assert "you have no workspace" in ssh(laptop, stock, uuid.uuid4(), "true").stderr


@pytest.mark.parametrize("generation", [0, 1], ids=["oldest", "newest"])
def test_a_registered_key_reaches_the_sandbox_only_as_a_placeholder(
    laptop, stock, network, tmp_path, generation
):
    workspace = stock.workspaces[generation]
    script = f'curl -sS -H "Authorization: Bearer $KIMCHI_API_KEY" https://{MODEL_HOST}/; env'
    with HttpsMock(network, MODEL_HOST, tmp_path, trusted=True) as model:
        output = laptop.sh(workspace, script)
    assert model.requests[0].headers["Authorization"] == f"Bearer {stock.key}"
    assert "KIMCHI_API_KEY=onggi_placeholder_" in output
    assert stock.key not in output
    stored = [path for path in laptop.state.iterdir() if path.is_file()]
    assert [path for path in stored if stock.key.encode() in path.read_bytes()] == []


def test_kimchi_is_installed_and_seeded_and_resumes_the_history(stock):
    workspace, client = stock.workspaces[0], stock.client

    def run(history):
        client.start_session(workspace, "chat", history, cwd="/home/sandbox/p/").raise_for_status()
        with client.socket(workspace, "session/chat/connect") as terminal:
            seen = read_until(terminal, b"the end").decode()
        client.worker("DELETE", workspace, "session/chat").raise_for_status()
        return seen

    seen = run(b'{"cwd":"/laptop"}\n')
    assert "arguments: --session /home/sandbox/" in seen
    assert '{"cwd":"/home/sandbox/p"}' in seen
    assert '"apiKey": "onggi_placeholder_' in seen
    assert f'"llmEndpoint": "https://{MODEL_HOST}"' in seen
    assert '"migrationState": "done"' in seen
    assert "--session" not in run(None)


def test_a_refusal_over_https_names_the_command_that_lifts_it(laptop, stock, network, tmp_path):
    workspace = stock.workspaces[0]
    with HttpsMock(network, "unlisted.stock.test", tmp_path, trusted=True) as host:
        status, *_, advice = laptop.sh(workspace, f"curl -sSi {host.url}").splitlines()
        command = ["egress", "allow", workspace, f"{host.name}:443"]
        assert status.startswith("HTTP/1.1 403")
        assert " ".join(command) in status
        assert advice.endswith(" ".join(["onggi", *command]))
        assert host.requests == []
        laptop.run(*command)
        assert laptop.sh(workspace, f"curl -sS {host.url}") == f"hello from {host.name}\n"


def test_only_the_owners_upsert_changes_a_name_or_a_key(laptop, stock):
    workspace, client = stock.workspaces[0], stock.client
    before = client.http.get("/v1/secrets").json()
    other = StockClient(client.url, new_key(laptop, "other")["key"])
    taken = other.upsert(workspace, description="mine", options={"agentApiKey": kimchi_key()})
    assert taken.status_code == 409
    assert client.upsert(workspace, description="kimchi").json()["description"] == "made"
    assert client.http.get("/v1/secrets").json() == before
    assert client.upsert(workspace, description="new").json()["description"] == "new"


def test_a_registered_key_has_one_owner_and_ends_with_the_key_that_registered_it(laptop):
    url, key = controller_url(laptop), kimchi_key()
    issued = new_key(laptop, "leaver")
    owner, other = StockClient(url, issued["key"]), StockClient(url, new_key(laptop, "b")["key"])

    def register(client, key, **options):
        return client.http.post("/v1/kimchi-keys", json={"key": key} | options)

    for weak in ("hunter2", "a" * 64, "password12345" * 5, f"{key} {key}", issued["key"]):
        refused = register(owner, weak)
        assert refused.status_code == 400
        assert weak not in refused.text
    first = register(owner, key).json()
    assert register(owner, key).json() == first | {"new": False}
    assert verify(url, key).json() == owner.owner
    assert register(other, key, restore=True).status_code == 409
    assert other.http.delete(f"/v1/kimchi-keys/{first['id']}").status_code == 404
    assert register(StockClient(url, key), kimchi_key()).status_code == 403
    laptop.run("admin", "key", "revoke", issued["id"])
    assert verify(url, key).status_code == 401


def test_env_keeps_the_login_and_its_port_is_never_left_to_a_stranger(new_laptop, network):
    laptop, key = new_laptop(), kimchi_key()
    laptop.state = laptop.home / "it's $a `state`"
    laptop.env["ONGGI_HOME"] = str(laptop.state)
    login = log_in(laptop, key).read_bytes()
    exports = evaluate(laptop)
    assert set(exports) == {"KIMCHI_REMOTE_ENDPOINT", "KIMCHI_PROXY_HELPER"}
    assert exports["KIMCHI_PROXY_HELPER"].startswith(str(laptop.state))
    assert (laptop.home / ".config/kimchi/config.json").read_bytes() == login
    url = exports["KIMCHI_REMOTE_ENDPOINT"]

    def is_free(address="127.0.0.1"):
        try:
            socket.create_server((address, urlsplit(url).port)).close()
        except OSError:
            return False
        return True

    with network.entered():
        kill_controller(laptop)
        assert not is_free()
        assert not is_free("127.0.1.254")
        assert verify(url, key).is_success
        listening = subprocess.check_output(network.command(["ss", "-Hltn"]), text=True)
        assert f"%lo:{urlsplit(url).port} " in listening

        (registered,) = laptop.json("kimchi-key", "list")
        laptop.run("kimchi-key", "revoke", registered["id"])
        assert verify(url, key).status_code == 401
        with laptop.start("env", start_new_session=True) as refused:
            printed, complaint = refused.communicate()
        assert (refused.returncode, "was revoked" in complaint) == (1, True)
        assert f"KIMCHI_REMOTE_ENDPOINT={url};" in printed
        laptop.run("kimchi-key", "add")

        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=laptop.env | exports):
            laptop.run("down")
            assert "onggi env" in verify(url, key).json()["message"]
        eventually(is_free)
        again = evaluate(laptop, http_proxy="http://proxy.test", NO_PROXY="a.test")
        assert again["KIMCHI_REMOTE_ENDPOINT"] == url
        assert again["no_proxy"] == "a.test,localhost,127.0.0.1,.254"
        assert verify(url, key).is_success


def test_a_server_that_is_away_does_not_leave_kimchi_pointed_at_its_vendor(laptop):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        failed = laptop.run("env", env={"ONGGI_ENDPOINT": url, "ONGGI_API_KEY": "k"}, status=1)
    assert f"KIMCHI_REMOTE_ENDPOINT={url};" in failed.stdout
