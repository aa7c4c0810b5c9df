"""The requests of the stock `kimchi` CLI, as strict about the answers as it is. No code of ours.

It has three generations. AUGUST is that of August 2026; LATER adds `:resume`, specs and cloud
agents; NEWEST adds templates and keeps its key out of the upsert.
"""

import base64
import json
import re
import socket
import ssl
import uuid
from datetime import datetime
from urllib.parse import urlsplit

import httpx
from websockets.sync.client import connect

from tests.conformance.tls import secured
from tests.support.api import PREFIX, bearer
from tests.support.waiting import eventually

GENERATIONS = AUGUST, LATER, NEWEST = "august", "later", "newest"
HOME = "/home/sandbox"
_BOUNDARY = "-WebkitFormBoundary5f0c1d7e"


def safe_name(text):
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)


def session_name(kind):
    return f"{kind}-{uuid.uuid4().hex[:8]}"


def moment(text):
    parsed = datetime.fromisoformat(text)
    assert parsed.tzinfo, f"{text} has no zone"
    return parsed


def succeeded(reply):
    assert reply.is_success, f"{reply.request.url}: {reply.status_code} {reply.text}"
    return reply


class Kimchi:
    def __init__(self, seat, generation=LATER, key=None):
        self.seat, self.generation, self.key = seat, generation, key or seat.key
        self.endpoint = seat.env["KIMCHI_REMOTE_ENDPOINT"]
        self.tls = ssl.create_default_context(cafile=seat.env.get("NODE_EXTRA_CA_CERTS", seat.ca))

    def request(self, method, url, headers, timeout=30, **options):
        """This process has the machine's resolver, so the seat says where a name leads."""
        url = httpx.URL(url)
        with self.seat.network.entered(), httpx.Client(verify=self.tls, trust_env=False) as http:
            return http.request(
                method,
                url.copy_with(host=self.seat.address_of(url.host)),
                headers={"Host": url.netloc.decode()} | headers,
                extensions={"sni_hostname": url.host},
                timeout=timeout,
                **options,
            )

    def control(self, method, path, **options):
        headers = bearer(self.key) | {"Content-Type": "application/json"}
        if self.generation == NEWEST:
            headers["X-CastAi-Organization-Id"] = "from-single-sign-on"
        return self.request(method, self.endpoint + path, headers, **options)

    def verify(self):
        """Gives the organization's path, and the user's id."""
        owner = succeeded(self.control("POST", f"{PREFIX}/workspace-tokens:verifyKey")).json()
        for field in ("organizationId", "userId"):
            assert owner[field]
            assert isinstance(owner[field], str)
        return f"{PREFIX}/organizations/{owner['organizationId']}", owner["userId"]

    def pages(self, path, query):
        items = []
        for _ in range(10):
            page = succeeded(self.control("GET", path, params={"page.limit": 200} | query)).json()
            assert isinstance(page["items"], list)
            items += page["items"]
            if not (cursor := page.get("nextPageCursor")):
                break
            assert isinstance(cursor, str)
            query = query | {"page.cursor": cursor}
        return items

    def workspaces(self):
        organization, user = self.verify()
        query = {"clientType": "harness"} | (
            {} if self.generation == AUGUST else {"creatorId": user}
        )
        records = self.pages(f"{organization}/workspaces", query)
        assert all(record["id"] and moment(record["createTime"]) for record in records)
        return {record["id"]: record for record in records}

    def record(self, method, workspace, suffix="", **options):
        return self.control(method, f"{self.verify()[0]}/workspaces/{workspace}{suffix}", **options)

    def upsert(self, workspace, description, **minting):
        options = {} if self.generation == NEWEST else {"agentApiKey": self.key}
        body = {"description": description, "options": options} | minting
        return self.record("PUT", workspace, json=body)

    def exchange(self, record):
        path = f"{PREFIX}/workspace-tokens:exchange"
        reply = succeeded(self.control("POST", path, json={"workspaceId": record["id"]})).json()
        assert reply["token"]
        return Worker(self, record, reply["token"], moment(reply["expireTime"]))

    def authenticate(self, workspace, description, **minting):
        record = succeeded(self.upsert(workspace, description, **minting)).json()
        if self.generation != AUGUST:
            succeeded(self.record("POST", workspace, ":resume", json={}))
        return self.exchange(record)

    def open(self, name, **minting):
        """The workspace with that name, or else a new one."""
        for record in self.workspaces().values():
            if record["description"].lower() == name.lower():
                return self.authenticate(record["id"], record["description"])
        return self.authenticate(str(uuid.uuid4()), name, **minting)


class Worker:
    """One workspace, at the address in its `uri` and with one token."""

    def __init__(self, kimchi, record, token, expiry=None):
        self.kimchi, self.record, self.token, self.expiry = kimchi, record, token, expiry
        self.id, uri = record["id"], record["uri"]
        self.base = uri if "://" in uri else f"wss://{uri}"
        assert self.base.startswith(("ws://", "wss://")), f"the client refuses {uri}"
        self.host = urlsplit(self.base).hostname

    def with_token(self, token):
        return Worker(self.kimchi, self.record, token)

    def call(self, method, route, headers=None, **options):
        url = f"http{self.base[2:]}/api/{route}"
        return self.kimchi.request(method, url, bearer(self.token) | (headers or {}), **options)

    def wait_until_ready(self):
        eventually(lambda: self.call("GET", "startupcompletedz").is_success, 90)

    def sessions(self):
        listed = succeeded(self.call("GET", "session", params={"clientType": "harness"})).json()
        assert isinstance(listed, dict)
        return listed

    def session(self, name):
        return succeeded(self.call("GET", f"session/{name}")).json()

    def create_session(self, name, history=None, **request):
        parts = [("request", "", "application/json;charset=utf-8", json.dumps(request).encode())]
        if history is not None:
            parts.append(("sessionFile", "session.jsonl", "application/octet-stream", history))
        body = b""
        for field, file, kind, content in parts:
            disposition = f'Content-Disposition: form-data; name="{field}"; filename="{file}"'
            head = f"--{_BOUNDARY}\r\n{disposition}\r\nContent-Type: {kind}\r\n\r\n"
            body += head.encode() + content + b"\r\n"
        body += f"--{_BOUNDARY}--\r\n".encode()
        headers = {"Content-Type": f"multipart/form-data; boundary={_BOUNDARY}"}
        return self.call("POST", f"session/{name}", headers, content=body, timeout=300)

    def save_git_token(self, host, token):
        """Gives the statuses of the identity's requests."""
        secret = f"git-token-{safe_name(host)}"
        value = base64.b64encode(token.encode()).decode()
        succeeded(self.call("PUT", "secrets", json={"name": secret, "value": value}))
        login = {"user": "oauth2", "secretRef": secret}
        replies = [self.call("POST", f"gitidentity/{host}", json=login)]
        if replies[0].status_code == 409:
            replies.append(self.call("PUT", f"gitidentity/{host}", json=login))
        assert succeeded(replies[-1]).json() == {"host": host} | login
        return [reply.status_code for reply in replies]

    def socket(self, route, **options):
        """It offers compression, and sends no origin, subprotocol or ping."""
        url, seat = urlsplit(self.base), self.kimchi.seat
        secure = url.scheme == "wss"
        with seat.network.entered():
            port = url.port or (443 if secure else 80)
            link = socket.create_connection((seat.address_of(self.host), port))
        return connect(
            f"ws://{url.netloc}{url.path}/{route}",
            sock=secured(link, self.kimchi.tls, self.host) if secure else link,
            unix=secure,
            additional_headers=bearer(self.token),
            open_timeout=60,
            ping_interval=None,
            max_size=None,
            max_queue=None,
            **options,
        )

    def connect(self, session, **options):
        return self.socket(f"session/{session}/connect", **options)
