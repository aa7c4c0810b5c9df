"""A real server, with PostgreSQL and S3 behind relays, and two mocks for its sandboxes to dial."""

import contextlib
import json
import socket
import subprocess
import time
import uuid
from urllib.parse import urlsplit

import httpx
import psycopg

from onggi_controller.storage.backend import SUFFIX
from tests.faults.relay import Relay
from tests.support.api import PREFIX, bearer
from tests.support.laptop import Laptop
from tests.support.mocks import HttpMock
from tests.support.postgres import Postgres
from tests.support.s3 import S3
from tests.support.waiting import eventually


class RefusedError(Exception):
    def __init__(self, text, status=None):
        super().__init__(text)
        self.status = status


class Rig:
    """Make and use it in a thread that has entered the site's network."""

    def __init__(self, site, directory):
        self.site, self.directory, self._began = site, directory, time.monotonic()
        self._server = None
        with contextlib.ExitStack() as stack:
            self._log = stack.enter_context((directory / "log").open("a", buffering=1))
            settings = self._start_stores(stack) | self._open_doors(stack) | site.settings
            self.operator = Laptop(directory / "operator", site.network, settings)
            self.key = self.admin("key", "create", "user", "--json")["key"]
            self.operator.run("admin", "quota", "set", "--count=7", f"--cpu={5 * site.millicores}m")
            self._bucket, self._storage = self.s3.bucket(), self.s3.client()
            self.operator.env["ONGGI_SNAPSHOT_STORAGE"] = f"s3://{self._bucket}"

            with socket.create_server(("127.0.0.1", 0)) as unused:
                self.url = f"http://127.0.0.1:{unused.getsockname()[1]}"
            options = {"headers": bearer(self.key), "trust_env": False, "timeout": 90}
            self._http = stack.enter_context(httpx.Client(base_url=self.url, **options))
            stack.callback(self.kill_server)
            self.start_server()
            owner = self.ask("POST", f"{PREFIX}/workspace-tokens:verifyKey")
            self._usage = f"{PREFIX}/organizations/{owner['organizationId']}/quotas:usage"
            self.close = stack.pop_all().close

    def _start_stores(self, stack):
        network = self.site.network
        self.s3 = stack.enter_context(contextlib.closing(S3(network)))
        self.postgres = Postgres(network, address := network.next_address())
        stack.callback(self.postgres.close)
        self.relays = self.site.relays | {
            "database": (database := stack.enter_context(Relay(network, (address, 5432)))),
            "S3": (s3 := stack.enter_context(Relay(network, ("127.0.0.1", self.s3.port)))),
        }
        (secret := self.directory / "secret").write_text(uuid.uuid4().hex)
        relayed = self.postgres.url.replace(
            f"{address}:5432", f"{database.address}:{database.port}"
        )
        return self.s3.variables | {
            "AWS_ENDPOINT_URL": f"http://{s3.address}:{s3.port}",
            "ONGGI_DATABASE_URL": relayed,
            "ONGGI_SECRET_FILE": str(secret),
        }

    def _open_doors(self, stack):
        """Only the workspaces' policy stands between them and `forbidden`."""
        network, domain = self.site.network, f"{uuid.uuid4().hex[:8]}.test"
        address = self.site.forbidden_address
        self.permitted = stack.enter_context(HttpMock(network, f"permitted.{domain}"))
        self.forbidden = HttpMock(network, f"forbidden.{domain}", address=address)
        stack.enter_context(self.forbidden)
        self.doors = [self.forbidden.name, address, self.permitted.name]
        policy = {"denyByDefault": True, "allowed": [self.permitted.name]}
        size = {"cpu": f"{self.site.millicores}m", "memory": "256Mi", "pvcSize": "1Gi"}
        self.spec = {"resources": size, "egressPolicy": policy}
        return {"ONGGI_EGRESS_INTERNAL": f"{network.MOCKS},{address}"}

    def start_server(self):
        port = f"--port={urlsplit(self.url).port}"
        self._server = self.operator.start(
            "serve", port, stdout=self._log, stderr=subprocess.STDOUT
        )

        def answers():
            assert self._server.poll() is None, f"the server ended; see {self._log.name}"
            with contextlib.suppress(RefusedError):
                return self.ask("GET", "/v1/me")

        eventually(answers, 120)

    def kill_server(self):
        if self._server:
            self._server.kill()
            self._server.wait()

    def ask(self, method, path, **options):
        try:
            reply = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise RefusedError(f"{method} {path}: {error!r}") from None
        if not reply.is_success:
            raise RefusedError(f"{method} {path}: {reply.text}", reply.status_code)
        return reply.json()

    def admin(self, *arguments):
        return json.loads(self.operator.run("admin", *arguments).stdout)

    def store(self, statement):
        with psycopg.connect(self.postgres.url) as database:
            cursor = database.execute(statement)
            return cursor.description and cursor.fetchall()

    def objects(self):
        found = self._storage.list_objects_v2(Bucket=self._bucket).get("Contents", [])
        return [each["Key"].removesuffix(SUFFIX) for each in found]

    def put_object(self, key):
        self._storage.put_object(Bucket=self._bucket, Key=key + SUFFIX, Body=b"stray")

    def workspaces(self):
        return {each["id"]: each for each in self.ask("GET", "/v1/workspaces?quick=true")["items"]}

    def usage(self):
        return {
            name: int(amount) for name, amount in self.ask("GET", self._usage)["orgUsage"].items()
        }

    def note(self, text):
        """Into the server's log, so that causes and effects stand in order."""
        self._log.write(f"--- {time.monotonic() - self._began:.1f} s: {text}\n")
