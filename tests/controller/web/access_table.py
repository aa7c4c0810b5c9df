"""Who may use each route and socket. A new route needs a row here.

A rule gives the refusal that each person gets; whoever it does not name is let in. Someone with no
role cannot tell that the workspace exists, and one whose role is too low is told so.
"""

from dataclasses import dataclass, field

from tests.controller.web.access_scene import (
    FRESH,
    KIMCHI_KEY,
    SECRET,
    SNAPSHOT,
    TRASHED,
    WORKSPACE,
)
from tests.support.api import PREFIX

USERS = {}
WATCH = {"stranger": 404, "outsider": 404}
USE = WATCH | {"watcher": 403}
OWN = USE | {"guest": 403}
# No share reaches what belongs to the owner and not to the workspace.
PERSONAL = dict.fromkeys(OWN, 404)
MEMBERS = {"outsider": 403}
# A new thing cannot have an id that is in use.
TAKEN = OWN | dict.fromkeys(WATCH, 409)
NO_USER = dict.fromkeys(["owner", *OWN], 403)


@dataclass(frozen=True)
class Row:
    method: str
    path: str
    rule: dict | None  # None takes no credential
    body: dict | None = None
    query: str = ""
    values: dict = field(default_factory=dict)
    # What those who are let in get, if the request cannot succeed here.
    then: int | None = None
    # "key" or "console", if only that kind of sign-in is let in.
    only: str | None = None

    def __str__(self):
        return f"{self.method} {self.path}{'?' * bool(self.query)}{self.query}"


ORG = f"{PREFIX}/organizations/{{organization_id}}"
RECORD = f"{ORG}/workspaces/{{workspace_id}}"
ONE, INSIDE = "/v1/workspaces/{workspace_id}", "/w/{workspace_id}"
NEW = {"workspace_id": FRESH, "run_id": FRESH, "snapshot_id": FRESH}
SCOPED = f"workspace={WORKSPACE}"
LOGIN = {"user": "a", "secretRef": "login"}
CLONE = {"cwd": "/home/sandbox/a", "details": {"git": {"repo": "https://git.test/a"}}}
TASK = {"workspace": WORKSPACE, "prompt": "a", "command": ["true"]}

TABLE = [
    Row("GET", "/healthz", None),
    Row("GET", "/readyz", None),
    Row("GET", "/openapi.json", None),
    # The console, and signing in.
    Row("GET", "/", None),
    Row("GET", "/console", None),
    Row("GET", "/console/{name:path}", None, values={"name": ""}),
    Row("GET", "/console/sign-in-methods", None),
    Row("POST", "/console/session", None, {"code": "made-up"}, then=401),
    Row("GET", "/console/oidc", None, then=404),
    Row("GET", "/console/oidc/callback", None, query="code=a&state=b", then=404),
    Row("POST", "/v1/sign-ins", None, {"code": "a", "verifier": "b"}, then=404),
    Row("DELETE", "/console/session", USERS, only="console"),
    Row("POST", "/v1/console-links", USERS, only="key"),
    # A user's own.
    Row("GET", "/v1/me", USERS),
    Row("GET", "/v1/usage", USERS),
    Row("GET", "/v1/default-policy", USERS),
    Row("GET", "/v1/image-refusal", USERS, query="image=python"),
    Row("POST", "/v1/controller:down", NO_USER),
    Row("GET", "/v1/kimchi-keys", USERS),
    Row("POST", "/v1/kimchi-keys", USERS, {"key": KIMCHI_KEY[::-1]}, only="key"),
    Row("DELETE", "/v1/kimchi-keys/{key_id}", PERSONAL),
    # Kimchi's control routes.
    Row("POST", f"{PREFIX}/workspace-tokens:verifyKey", USERS),
    Row("POST", f"{PREFIX}/workspace-tokens:exchange", WATCH, {"workspaceId": WORKSPACE}),
    Row("GET", f"{ORG}/quotas:usage", MEMBERS),
    Row("GET", f"{ORG}/workspace-templates", MEMBERS),
    Row("GET", f"{ORG}/workspaces", MEMBERS),
    Row("GET", RECORD, USE | MEMBERS),
    Row("PUT", RECORD, MEMBERS, {"description": "a"}, values=NEW),
    Row("PUT", RECORD, TAKEN | MEMBERS, {"description": "a", "options": {"gitToken": "made-up"}}),
    Row("POST", f"{RECORD}:resume", USE | MEMBERS),
    Row("DELETE", RECORD, OWN | MEMBERS),
    # Workspaces.
    Row("GET", "/v1/workspaces", USERS),
    Row("GET", "/v1/workspaces:find", WATCH, query=f"ref={WORKSPACE}"),
    Row("PUT", ONE, USERS, {"name": "a"}, values=NEW),
    Row("PUT", ONE, TAKEN, {"name": "a"}),
    Row("PUT", ONE, OWN, {"name": "a", "fromWorkspace": WORKSPACE}, values=NEW),
    Row("PUT", ONE, PERSONAL, {"name": "a", "fromSnapshot": SNAPSHOT}, values=NEW),
    Row("GET", ONE, WATCH),
    Row("PATCH", ONE, OWN, {"name": "a"}),
    Row("POST", f"{ONE}:wake", USE),
    Row("POST", f"{ONE}:hibernate", OWN),
    Row("POST", f"{ONE}:archive", OWN),
    Row("GET", f"{ONE}/host-key", USE),
    Row("POST", f"{ONE}/host-key", USE),
    # The trash.
    Row("DELETE", ONE, OWN),
    Row("DELETE", ONE, OWN, query="purge=true"),
    Row("DELETE", ONE, PERSONAL, query="purge=1", values={"workspace_id": TRASHED}),
    Row("POST", f"{ONE}:restore", PERSONAL, values={"workspace_id": TRASHED}),
    Row("GET", "/v1/trash", USERS),
    Row("POST", "/v1/trash:findPurged", USERS, {"ids": [TRASHED]}),
    # Sharing.
    Row("GET", f"{ONE}/shares", OWN),
    Row("PUT", f"{ONE}/shares/{{user}}", OWN, {"readOnly": False}, values={"user": "watcher"}),
    Row("PUT", f"{ONE}/shares/{{user}}", OWN, {"readOnly": False}, values={"user": "stranger"}),
    Row("DELETE", f"{ONE}/shares/{{user}}", OWN, values={"user": "guest"}),
    Row("POST", f"{ONE}:transfer", OWN, {"user": "guest"}),
    # Egress. Only the owner widens where the owner's credentials and files can go.
    Row("GET", f"{ONE}/egress", USE),
    Row("GET", f"{ONE}/egress/log", USE),
    Row("POST", f"{ONE}/egress/grants", OWN, {"entry": "b.test"}),
    Row("DELETE", f"{ONE}/egress/grants", OWN, query="entry=a.test"),
    Row("POST", f"{ONE}/egress/refusals", OWN, {"entry": "b.test"}),
    Row("SOCKET", f"{INSIDE}/v1/questions", OWN),
    # Secrets.
    Row("GET", "/v1/secrets", USERS),
    Row("PUT", "/v1/secrets/{name}", USERS, SECRET | {"hosts": ["a.test"]}),
    Row("PUT", "/v1/secrets/{name}", OWN, SECRET, SCOPED),
    Row("DELETE", "/v1/secrets/{name}", PERSONAL),
    Row("DELETE", "/v1/secrets/{name}", OWN, query=SCOPED),
    Row("PUT", "/v1/secrets/{name}/workspaces/{workspace_id}", OWN, {"hosts": SECRET["hosts"]}),
    Row("DELETE", "/v1/secrets/{name}/workspaces/{workspace_id}", OWN),
    Row("PUT", f"{INSIDE}/api/secrets", OWN, {"name": "A", "value": "bWFkZS11cC12YWx1ZQ=="}),
    Row("DELETE", f"{INSIDE}/api/secrets/{{name}}", OWN),
    Row("GET", f"{INSIDE}/api/gitidentity", OWN),
    Row("PUT", f"{INSIDE}/api/gitidentity", USE, {"user": {"name": "a"}}),
    Row("GET", f"{INSIDE}/api/gitidentity/{{host}}", OWN),
    Row("POST", f"{INSIDE}/api/gitidentity/{{host}}", OWN, LOGIN, values={"host": "new.test"}),
    Row("PUT", f"{INSIDE}/api/gitidentity/{{host}}", OWN, LOGIN),
    Row("DELETE", f"{INSIDE}/api/gitidentity/{{host}}", OWN),
    # Runs. This one is the owner's.
    Row("GET", "/v1/runs", USERS),
    Row("GET", "/v1/runs", USERS, query=SCOPED),
    Row("PUT", "/v1/runs/{run_id}", USE, TASK, values=NEW),
    Row("PUT", "/v1/runs/{run_id}", OWN, TASK | {"remove": True}, values=NEW, then=409),
    Row("PUT", "/v1/runs/{run_id}", dict.fromkeys(OWN, 409), TASK),
    Row("GET", "/v1/runs/{ref}", WATCH),
    Row("GET", "/v1/runs/{ref}/events", WATCH),
    Row("GET", "/v1/runs/{ref}/patch", USE),
    Row("POST", "/v1/runs/{ref}:cancel", OWN),
    Row("POST", "/v1/runs/{ref}:resume", OWN),
    Row("DELETE", "/v1/runs/{ref}", OWN),
    # Snapshots.
    Row("GET", "/v1/snapshots", USERS),
    Row("PUT", "/v1/snapshots/{snapshot_id}", OWN, {"workspace": WORKSPACE}, values=NEW),
    Row("GET", "/v1/snapshots/{snapshot_id}", PERSONAL),
    Row("DELETE", "/v1/snapshots/{snapshot_id}", PERSONAL),
    Row("GET", "/v1/snapshots/{snapshot_id}/content", PERSONAL),
    Row("PUT", "/v1/snapshots/{snapshot_id}/content", USERS, values=NEW, then=422),
    # Sessions.
    Row("GET", f"{ONE}/startup", USE),
    Row("POST", f"{ONE}/startup", USE, {"cwd": CLONE["cwd"]}),
    Row("GET", f"{INSIDE}/api/startupcompletedz", USE),  # it wakes
    Row("GET", f"{INSIDE}/api/status", WATCH),
    Row("GET", f"{INSIDE}/api/session", WATCH),
    Row("GET", f"{INSIDE}/api/session/{{name}}", WATCH),
    Row("POST", f"{INSIDE}/api/session/{{name}}", USE, {"cwd": CLONE["cwd"]}, values={"name": "b"}),
    Row("DELETE", f"{INSIDE}/api/session/{{name}}", USE),
    Row("POST", f"{INSIDE}/api/clone", USE, CLONE),
    Row("SOCKET", f"{INSIDE}/v1/terminal/{{name}}", WATCH, query="readOnly=true"),
    Row("SOCKET", f"{INSIDE}/session/{{name}}/connect", USE),
    Row("SOCKET", f"{INSIDE}/ssh", USE),
    Row("SOCKET", f"{INSIDE}/ssh", USE, query="transfer=true"),
]
