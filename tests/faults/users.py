"""What users do all along. Several act at once on the same workspaces, as one user's programs may.

An operation that returns was acknowledged. One that raises may or may not have taken effect.
"""

import hashlib
import shlex
import time
import uuid
from pathlib import Path

from onggi.errors import OnggiError
from onggi.sdk.client import Client
from tests.faults.ledger import Entry
from tests.faults.rig import RefusedError

FAILURES = (RefusedError, OnggiError, OSError)
WEIGHTS = {
    "create": 2,
    "write": 5,
    "upload": 3,
    "hibernate": 2,
    "wake": 2,
    "snapshot": 2,
    "fork": 2,
    "archive": 2,
    "delete": 2,
    "forget": 1,
}
_FEWEST_WORKSPACES = 3
_WAIT_SECONDS = 45
_KNOCK = """
import socket, sys, time
while True:
    for host in sys.argv[1:]:
        try:
            with socket.create_connection((host, 80), 1) as door:
                door.sendall(b"GET / HTTP/1.0\\r\\nHost: %b\\r\\n\\r\\n" % host.encode())
                door.recv(1)
        except OSError:
            pass
    time.sleep(0.25)
"""


class User:
    def __init__(self, rig, ledger, random):
        self._rig, self._ledger, self._random = rig, ledger, random

    def act(self, kind=None):
        """True if it was acknowledged."""
        kind = kind or self._random.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        try:
            getattr(self, kind)()
        except FAILURES as error:
            self._rig.note(f"{kind} failed: {error}")
            self._ledger.count(self._ledger.refused, kind)
            time.sleep(0.2)
            return False
        self._rig.note(f"{kind} acknowledged")
        self._ledger.count(self._ledger.acknowledged, kind)
        return True

    def create(self):
        self._make(Entry(), {"spec": self._rig.spec})

    def fork(self):
        if self._ledger.kept(self._ledger.snapshots) and self._random.random() < 0.5:
            field, (source, entry) = "fromSnapshot", self._pick(self._ledger.snapshots)
        else:
            field, (source, entry) = "fromWorkspace", self._pick(self._ledger.workspaces)
        self._make(Entry(dict(entry.files)), {field: source})

    def _make(self, entry, origin):
        self._ledger.workspaces[workspace := str(uuid.uuid4())] = entry
        route = f"/v1/workspaces/{workspace}"
        self._insist("PUT", route, json={"name": "jar"} | origin)
        if "spec" not in origin:  # a fork may yet fail, if its source goes first
            self._await(route, "ready", lambda now: now["status"] == "starting")
        entry.promised = True

    def write(self):
        """Also sets the workspace trying the fence, for as long as its sandbox lasts."""
        knock = shlex.join(["/opt/onggi/bin/python", "-ISc", _KNOCK, *self._rig.doors])

        def write(sandbox, name, content):
            script = (
                f"setsid -f flock -n /tmp/knock {knock} </dev/null &>/dev/null; "
                f"mkdir -p ~/ledger && cat > ~/ledger/{name}"
            )
            sandbox.exec(script, stdin=content, check=True)

        self._transfer(write)

    def upload(self):
        def upload(sandbox, name, content):
            (source := Path(self._rig.directory, name)).write_bytes(content)
            try:
                sandbox.files.upload(source, "~/ledger/")
            finally:
                source.unlink()

        self._transfer(upload)

    def _transfer(self, send):
        workspace, entry = self._pick(self._ledger.workspaces)
        name, content = uuid.uuid4().hex, self._random.randbytes(self._random.randrange(300_000))
        with self._client() as client:
            send(client.open(workspace), name, content)
        entry.files[name] = hashlib.sha256(content).hexdigest()

    def hibernate(self):
        self._bring("hibernate", "hibernated")

    def archive(self):
        self._bring("archive", "archived")

    def wake(self):
        self._bring("wake", "ready")

    def _bring(self, verb, status):
        workspace, _ = self._pick(self._ledger.workspaces)
        route = f"/v1/workspaces/{workspace}"
        self._rig.ask("POST", f"{route}:{verb}")
        self._await(route, status, lambda now: not now["settled"])

    def snapshot(self):
        workspace, source = self._pick(self._ledger.workspaces)
        self._ledger.snapshots[snapshot := str(uuid.uuid4())] = entry = Entry(dict(source.files))
        self._insist("PUT", route := f"/v1/snapshots/{snapshot}", json={"workspace": workspace})
        self._await(route, "ready", lambda now: now["status"] == "pending")
        entry.promised = True

    def delete(self):
        if len(self._ledger.kept(self._ledger.workspaces)) <= _FEWEST_WORKSPACES:
            raise RefusedError("too few workspaces are left")
        workspace, entry = self._pick(self._ledger.workspaces)
        self._ledger.lost += self.missing(workspace, entry)  # while that can still be seen
        self._condemn(entry, f"/v1/workspaces/{workspace}")

    def forget(self):
        snapshot, entry = self._pick(self._ledger.snapshots)
        self._condemn(entry, f"/v1/snapshots/{snapshot}")

    def _condemn(self, entry, route):
        entry.condemned = True
        self._insist("DELETE", route)
        entry.deleted = True

    def missing(self, workspace, entry):
        """The acknowledged writes that the workspace does not hold. This wakes it."""
        wanted = dict(entry.files)
        script = "if [ -e ~/ledger ]; then find ~/ledger -name '[0-9a-f]*' | xargs -r sha256sum; fi"
        with self._client() as client:
            listed = client.open(workspace).exec(script, check=True, timeout=90).stdout.decode()
        held = {Path(line[66:]).name: line[:64] for line in listed.splitlines()}
        return [f"{workspace} lost {name}" for name in wanted if held.get(name) != wanted[name]]

    def _client(self):
        return Client(self._rig.url, self._rig.key)

    def _pick(self, entries):
        if not (kept := self._ledger.kept(entries)):
            raise RefusedError("there is none yet")
        return (key := self._random.choice(kept)), entries[key]

    def _insist(self, *request, **options):
        """Sends it again after an outage, as a client does. That must make nothing twice."""
        for _ in range(10):
            try:
                return self._rig.ask(*request, **options)
            except RefusedError as error:
                if error.status not in (None, 503):
                    raise
            time.sleep(0.3)
        return self._rig.ask(*request, **options)

    def _await(self, route, wanted, under_way):
        deadline = time.monotonic() + _WAIT_SECONDS
        while (now := self._insist("GET", route))["status"] != wanted:
            if not under_way(now) or time.monotonic() > deadline:
                raise RefusedError(f"{route} is {now['status']}: {now['message']}")
            time.sleep(0.3)
