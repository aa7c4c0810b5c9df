"""No request makes the controller fail: Schemathesis, and the values that databases choke on.

The server is real and has PostgreSQL, the stricter store. Most requests name things that exist, so
they get past 404. ONGGI_TEST_EXAMPLES and ONGGI_TEST_SEED make a longer or another run.
"""

import contextlib
import json
import os
import re
import uuid

import hypothesis
import pytest
import requests
import schemathesis
from hypothesis import strategies

from tests.support.api import StockClient, bearer
from tests.support.controllers import controller_url, new_key
from tests.support.laptop import Laptop
from tests.support.postgres import Postgres

EXAMPLES = int(os.environ.get("ONGGI_TEST_EXAMPLES", 8))
SEED = int(os.environ.get("ONGGI_TEST_SEED", 1))
ODD_TEXTS, ODD_NUMBERS = ("a\0b", "a\ud800b"), (2**31, 2**63, 10**400, float("nan"))
ODD_IN_ADDRESS = ("a%00b", "a%ED%A0%80b", str(2**31), str(2**63), "9" * 400, "nan")
NESTED = json.loads("[" * 600 + "]" * 600)

OURS = "<the workspace>"
SPEC = {
    "resources": {"cpu": "100m", "memory": "256Mi", "pvcSize": "1Gi"},
    "egressPolicy": {"allowed": ["a.test"], "denied": ["b.test"]},
    "env": {"A": "b"},
    "setup": ["true"],
}
NAMED = {"name": "a", "directory": "/home/sandbox/a", "tags": {"a": "b"}}
TURNS = {"prompt": "a", "tokens": 5, "timeoutSeconds": 60, "maxTurns": 1}
GIT = {"repo": "https://git.test/a", "branch": "a", "targetDirectory": "a"}
SESSION = {"cwd": "/home/sandbox", "tags": {"a": "b"}, "command": ["true"], "agent": "a", "cols": 9}
# A sound body of each shape, whose values are then spoilt one at a time.
BODIES = {
    "StartupRequest": {"cwd": "/home/sandbox/a", "beside": "main", "cols": 80, "rows": 24},
    "Destination": {"entry": "a.test"},
    "GitAuthorRequest": {"user": {"name": "a", "email": "a@a.test"}},
    "HostLogin": {"user": "a", "secretRef": "login"},
    "SecretPermission": {"hosts": ["a.test"]},
    "NewConsoleSession": {"code": "a"},
    "NewKimchiKey": {"key": "made-up-0123456789-abcdefghijklmnopqrstuvwxyz"},
    "NewRun": TURNS
    | {"workspace": OURS, "command": ["true"], "until": "true", "cwd": "/home/sandbox"}
    | {"conversation": "a", "description": {"a": "b"}, "tags": {"a": "b"}},
    "NewSecret": {"value": "made-up-value", "hosts": ["a.test"], "kind": "git", "user": "a"},
    "NewShare": {"readOnly": True},
    "NewSnapshot": {"workspace": OURS, "name": "a"},
    "NewWorkspace": NAMED | {"spec": SPEC, "agentDependencies": ["a"]},
    "Resumption": TURNS,
    "SecretRequest": {"name": "A", "value": "bWFkZS11cC12YWx1ZQ=="},
    "SessionRequest": SESSION | {"details": {"git": GIT}},
    "TerminalSignIn": {"code": "a", "verifier": "a"},
    "TokenRequest": {"workspaceId": OURS},
    "Transfer": {"user": "a"},
    "Upsert": {"description": "a", "spec": SPEC, "options": {"gitToken": "made-up-value"}},
    "WorkspaceChange": NAMED,
    "WorkspaceIds": {"ids": [OURS]},
}


class Server:
    def __init__(self, laptop):
        self.laptop = laptop
        self.client = StockClient(controller_url(laptop), new_key(laptop, "fuzzer")["key"])
        self.http = self.client.http
        new_key(laptop, "teammate")
        self.spec = self.http.get("/openapi.json").json()
        self.workspace, self.spare = self.client.create(), self.client.create()
        self.token = self.client.token(self.workspace)
        self.run, self.snapshot = str(uuid.uuid4()), str(uuid.uuid4())
        self.client.start_session(self.workspace, "first", command=["cat"]).raise_for_status()
        run = {"workspace": self.workspace, "prompt": "a", "command": ["true"]}
        self.http.put(f"/v1/runs/{self.run}", json=run).raise_for_status()
        self.http.put("/v1/secrets/first", json=BODIES["NewSecret"]).raise_for_status()
        snapshot = {"workspace": self.workspace}
        self.http.put(f"/v1/snapshots/{self.snapshot}?wait=25", json=snapshot).raise_for_status()

    def operations(self):
        """Whatever takes something away comes last."""
        paths = self.spec["paths"]
        every = [(method.upper(), path) for path in paths for method in paths[path]]
        return sorted(every, key=lambda each: each[0] == "DELETE")

    def headers(self, path):
        return bearer(self.token if path.startswith("/w/") else self.client.key)

    @contextlib.contextmanager
    def ids(self, method, path):
        """Real values for the path's parameters. A workspace that the request makes is deleted."""
        fresh = str(uuid.uuid4())
        makes = (
            method == "PUT" and path.endswith("workspaces/{workspace_id}") and "secret" not in path
        )
        ends = re.search(r":(hibernate|archive)$", path) or (
            method == "DELETE"
            and path.endswith("workspaces/{workspace_id}")
            and "secret" not in path
        )
        values = {
            "workspace_id": fresh if makes else self.spare if ends else self.workspace,
            "organization_id": self.client.owner["organizationId"],
            "name": fresh if (method, "/session/" in path) == ("POST", True) else "first",
            "host": "git.test",
            "user": "teammate",
            "ref": self.snapshot if "snapshots" in path else self.run,
            "run_id": fresh,
            "snapshot_id": fresh if method == "PUT" else self.snapshot,
        }
        yield {name: values.get(name, "first") for name in re.findall(r"{(\w+)}", path)}
        if makes:
            self.http.delete(f"/v1/workspaces/{fresh}")

    def assert_unharmed(self, replies):
        """`replies` has each request and its status. A worker's error would be a 502."""
        log = (self.laptop.state / "controller.log").read_text()
        failed = [ascii(each)[:700] for each in replies if each[-1] == 500]
        assert not failed, "\n".join([*failed, log[-6000:]])
        assert "Traceback" not in log
        assert self.http.get(f"/v1/workspaces/{self.workspace}").json()["status"] == "ready"


@pytest.fixture(scope="module")
def server(network, tmp_path_factory):
    with contextlib.closing(Postgres(network, network.next_address())) as postgres:
        secret = tmp_path_factory.mktemp("secret") / "secret"
        secret.write_text(os.urandom(32).hex())
        settings = {"ONGGI_DATABASE_URL": postgres.url, "ONGGI_SECRET_FILE": str(secret)}
        laptop = Laptop(tmp_path_factory.mktemp("laptop"), network, settings)
        with contextlib.closing(laptop), network.entered():
            yield Server(laptop)


def spoilt(value):
    """Copies in which one value or key is odd."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from (value | {key: odd} for odd in spoilt(each))
        yield from (value | {odd: "a"} for odd in ODD_TEXTS if "a" in value or "A" in value)
    elif isinstance(value, list):
        yield from ([odd] for odd in spoilt(value[0]))
    elif isinstance(value, str):
        yield from (value + odd for odd in ODD_TEXTS)
        yield NESTED
    else:
        yield from ODD_NUMBERS


def odd_requests(operation, path):
    """Each is what differs from a sound request: path values, the query, and the body."""
    shape = re.search(r"schemas/(\w+)", json.dumps(operation.get("requestBody")))
    body = BODIES[shape[1]] if shape else SESSION if path.endswith("/session/{name}") else None
    for parameter in operation.get("parameters", []):
        name = parameter["name"]
        if parameter["in"] == "query":
            yield from (({}, f"{name}={odd}", body) for odd in ODD_IN_ADDRESS)
        elif name not in ("workspace_id", "organization_id"):
            yield from (({name: odd}, "", body) for odd in ODD_IN_ADDRESS[:2])
    if "requestBody" in operation and body:
        yield from (({}, "", odd) for odd in spoilt(body))


def test_nul_surrogates_huge_numbers_and_nesting_cause_no_500(server):
    replies = []
    for method, path in server.operations():
        operation = server.spec["paths"][path][method.lower()]
        for odd, query, body in odd_requests(operation, path):
            text = json.dumps(body).replace(OURS, server.workspace)
            sent = {"content": text, "headers": {"content-type": "application/json"}}
            if path.endswith("/session/{name}"):
                sent = {"files": {"request": (None, text)}, "headers": {}}
            sent["headers"] |= server.headers(path)
            with server.ids(method, path) as ids:
                address = f"{path.format(**ids | odd)}?{query}"
                status = server.http.request(method, address, **sent).status_code
            replies.append((method, address, text.replace(json.dumps(NESTED), "[[…]]"), status))
    server.assert_unharmed(replies)


def test_json_that_is_nested_too_deeply_is_refused_by_name(server):
    headers = {"content-type": "application/json"}
    reply = server.http.post("/v1/kimchi-keys", content="[" * 500_000, headers=headers)
    assert (reply.status_code, "nested too deeply" in reply.text) == (400, True)


def test_no_page_loads_another_sites_scripts(server):
    assert {server.http.get(page).status_code for page in ("/docs", "/redoc")} == {404}


def test_schemathesis_finds_no_500(server):
    schema, replies = schemathesis.openapi.from_dict(server.spec), []
    session = requests.Session()
    session.trust_env = False

    def explore(method, path):
        cases = [schema[path][method].as_strategy(mode) for mode in schemathesis.GenerationMode]

        @hypothesis.seed(SEED)
        @hypothesis.settings(
            max_examples=EXAMPLES,
            derandomize=False,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(strategies.one_of(cases), strategies.sampled_from([True] * 3 + [False]))
        def send(case, real):
            with server.ids(method, path) as ids:
                if real or "workspace_id" in ids:
                    case.path_parameters |= ids if real else {"workspace_id": ids["workspace_id"]}
                if real and isinstance(case.body, dict):
                    named = case.body.keys() & {"workspace", "workspaceId"}
                    case.body |= dict.fromkeys(named, server.workspace)
                reply = case.call(server.client.url, session, server.headers(path), timeout=120)
            replies.append((method, path, case.query, case.body, reply.status_code))

        send()

    for method, path in server.operations():
        explore(method, path)
    server.assert_unharmed(replies)
    succeeded = {each[:2] for each in replies if each[-1] < 300}
    assert len(succeeded) > len(server.operations()) * 2 / 3
