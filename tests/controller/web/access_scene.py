"""The real app and store, with one shared workspace, put back as it was after every request.

There is no sandbox: dialling one is noted and refused.
"""

import asyncio
import itertools
import sqlite3
import uuid
from dataclasses import dataclass
from types import SimpleNamespace

import httpx

from onggi_controller.crypto.tokens import Signer
from onggi_controller.crypto.vault import Vault
from onggi_controller.services.context import Context
from onggi_controller.settings import Settings
from onggi_controller.storage.snapshots import open_storage
from onggi_controller.store import accounts, sandboxes, sessions, workspaces
from onggi_controller.store.snapshot_contents import contents_of
from onggi_controller.store.tables import Run, RunPatch, Snapshot, Workspace
from onggi_controller.web.app import make_app
from onggi_controller.web.auth.access import Controller
from onggi_controller.web.auth.failed_logins import WINDOW_SECONDS, FailedLogins
from onggi_schema.api.runs import NewRun
from onggi_schema.api.sessions import SessionRequest
from tests.support.api import bearer
from tests.support.stores import StoreRig

WORKSPACE, OTHER_WORKSPACE, RUN, SNAPSHOT, FRESH, TRASHED = (
    str(uuid.UUID(int=n)) for n in range(1, 7)
)
ORIGIN, DOMAIN = "http://127.0.0.1:7420", "workspaces.test"
# In the name of everything that the owner has.
PRIVATE = "hidden"
SECRET = {"value": "made-up-value", "hosts": [f"{PRIVATE}.test"]}
KIMCHI_KEY = "made-up-0123456789-abcdefghijklmnopqrstuvwxyz"
# The outsider has the owner's name, in another organization.
PEOPLE = {name: (name, "default") for name in ("owner", "guest", "watcher", "stranger")}
PEOPLE |= {"outsider": ("owner", "elsewhere"), "revoked": ("owner", "default")}


@dataclass
class Outcome:
    status: int  # or a socket's close code
    text: str
    dialled: bool = False
    stored: bool = False


class Scene(StoreRig):
    """It stands in itself for the runtime, the reconciler and the warm pool."""

    def __init__(self, directory):
        settings = Settings(domain=DOMAIN, disk_reserve="0")
        super().__init__(directory, settings)
        self.use_no_thread()
        self.storage = open_storage(settings, directory)
        context = Context(self.store, self, self, self, settings, Vault(b"key"))
        # Their work would go on after the request.
        vars(context)["packer"] = SimpleNamespace(adopt=self.replenish)
        vars(context)["run_mirror"] = SimpleNamespace(follow=self.nudge, news=self.nudge)
        self._signer = Signer(b"s" * 32)
        forgetful = FailedLogins(itertools.count(step=WINDOW_SECONDS).__next__)
        self.app = make_app(Controller(context, self._signer, None, forgetful))
        self.app.state.own_url = ORIGIN
        self._live = sqlite3.connect(directory / "store.sqlite")
        self._saved = sqlite3.connect(":memory:")
        self._dialled = False
        self.keys, self.key_ids, self.cookies, self.proofs = {}, {}, {}, {}

    def close(self):
        for each in (self._live, self._saved, self.store):
            each.close()

    async def fill(self):
        for person, (name, organization) in PEOPLE.items():
            self.keys[person], key = self.do(accounts.create_key, name, organization)
            self.key_ids[person] = key.id
            if person == "owner":
                self.organization, owner = key.user.organization_id, key.user_id
            body, origin = {"key": self.keys[person]}, {"Origin": ORIGIN}
            reply = await self._http("POST", f"{ORIGIN}/console/session", origin, json=body)
            self.proofs[person] = reply.raise_for_status().json()["proof"]
            self.cookies[person] = reply.headers["set-cookie"].partition(";")[0]
        self.do(accounts.revoke_key, self.key_ids["revoked"])
        self.do(_furnish, owner)
        await self.storage.write("object", _chunks())
        ours = f"/v1/workspaces/{WORKSPACE}"
        for method, path, body in (
            ("PUT", f"{ours}/shares/guest", {"readOnly": False}),
            ("PUT", f"{ours}/shares/watcher", {"readOnly": True}),
            ("PUT", f"/v1/workspaces/{TRASHED}/shares/guest", {"readOnly": False}),
            ("DELETE", f"/v1/workspaces/{TRASHED}", None),
            ("POST", f"{ours}/egress/grants", {"entry": "a.test"}),
            ("PUT", f"/v1/secrets/first?workspace={WORKSPACE}", SECRET),
            ("PUT", "/v1/secrets/first", SECRET),
            ("PUT", f"/v1/secrets/first/workspaces/{WORKSPACE}", {"hosts": SECRET["hosts"]}),
            ("POST", "/v1/kimchi-keys", {"key": KIMCHI_KEY}),
        ):
            reply = await self._http(method, ORIGIN + path, bearer(self.keys["owner"]), json=body)
            assert reply.is_success, reply.text
        self.kimchi_key = reply.json()["id"]
        self._live.backup(self._saved)

    def token(self, person, workspace=WORKSPACE, *, read_only=False):
        """Also for those whom the exchange would refuse, as one kept from an earlier share."""
        return self._signer.issue(workspace, self.key_ids[person], read_only=read_only).token

    async def attempt(self, method, url, headers, **content):
        self._dialled, version = False, self._version()
        if method == "SOCKET":
            outcome = await self._socket(httpx.URL(url), headers)
        else:
            reply = await self._http(method, url, headers, **content)
            outcome = Outcome(reply.status_code, reply.text)
        outcome.dialled, outcome.stored = self._dialled, self._version() != version
        if outcome.stored:
            self._saved.backup(self._live)
        return outcome

    async def _http(self, method, url, headers, **content):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self.app)) as http:
            return await http.request(method, url, headers=headers, **content)

    async def _socket(self, url, headers):
        """A browser can give a socket no header of its own, so the proof is a subprotocol."""
        headers = {"Host": url.netloc.decode()} | headers
        proof = headers.pop("X-Onggi-Proof", None)
        scope = {
            "type": "websocket",
            "scheme": "ws",
            "path": url.path,
            "query_string": url.query,
            "headers": [(name.lower().encode(), text.encode()) for name, text in headers.items()],
            "subprotocols": ["onggi", f"proof.{proof}"] if proof else [],
            "client": ("127.0.0.1", 1),
            "server": (url.host, url.port),
            "extensions": {"websocket.http.response": {}},
        }
        incoming, sent = asyncio.Queue(), []
        incoming.put_nowait({"type": "websocket.connect"})

        async def send(event):
            sent.append(event)

        await asyncio.create_task(self.app(scope, incoming.get, send))
        status = next(filter(None, (event.get("status") or event.get("code") for event in sent)))
        return Outcome(status, str(sent))

    def _version(self):
        return self._live.execute("PRAGMA data_version").fetchall()

    async def dial(self, _sandbox_id, _service):
        self._dialled = True
        raise ConnectionRefusedError("there is no sandbox")

    async def settled(self, workspace, _seconds, read=workspaces.get):
        def settle(db):
            row = read(db, workspace.id)
            row.observed_generation = row.generation
            return row

        return self.do(settle)

    async def replenish(self, *_):
        pass

    def nudge(self, _id):
        pass

    def lacks_disk(self):
        return False

    ensure = nudge
    refusal = recheck = replenish


async def _chunks():
    yield PRIVATE.encode()


def _furnish(db, owner):
    for each in (TRASHED, WORKSPACE, OTHER_WORKSPACE):
        row = Workspace(id=each, name=PRIVATE, cpu_millicores=1, memory_bytes=1, disk_bytes=1)
        row.git_logins = {"git.test": {"user": PRIVATE, "secret_ref": "login"}}
        row = workspaces.create(db, owner, row, unique_name=True)
        sandboxes.record(db, row, observed="ready", proven_instance="first", has_volume=True)
        row.observed_generation, row.install_phase = row.generation, "done"
    sessions.add(db, WORKSPACE, "first", SessionRequest(cwd="/home/sandbox").model_dump())
    request = NewRun(workspace=WORKSPACE, prompt=PRIVATE, command=["true"], cwd="/home/sandbox")
    run = Run(id=RUN, workspace_id=WORKSPACE, workspace_name=PRIVATE, request=request.model_dump())
    run.owner_id, run.status, run.following = owner, "complete", False
    db.add(run)
    db.flush()
    db.add(RunPatch(run_id=RUN, content=PRIVATE.encode()))
    stored = {"status": "ready", "key": "object", "size_bytes": len(PRIVATE)}
    stored["contents"] = contents_of(row, []).model_dump(mode="json")
    db.add(Snapshot(id=SNAPSHOT, owner_id=owner, name=PRIVATE, source_id=WORKSPACE, **stored))
