"""A client that speaks Kimchi's protocol as the stock CLI does, with none of our own code."""

import json
import uuid

import httpx
from websockets.sync.client import connect

PREFIX = "/ai-optimizer/v1beta"


def bearer(credential):
    return {"Authorization": f"Bearer {credential}"}


class StockClient:
    def __init__(self, url, key):
        self.url, self.key = url, key
        self.http = httpx.Client(base_url=url, headers=bearer(key), trust_env=False, timeout=120)
        self.owner = self.http.post(f"{PREFIX}/workspace-tokens:verifyKey").json()
        self.workspaces = f"{PREFIX}/organizations/{self.owner['organizationId']}/workspaces"

    def upsert(self, workspace, **body):
        return self.http.put(f"{self.workspaces}/{workspace}", json=body)

    def record(self, workspace):
        return self.http.get(f"{self.workspaces}/{workspace}")

    def token(self, workspace):
        reply = self.http.post(
            f"{PREFIX}/workspace-tokens:exchange", json={"workspaceId": workspace}
        )
        return reply.raise_for_status().json()["token"]

    def create(self, **body):
        workspace = str(uuid.uuid4())
        self.upsert(workspace, **({"description": "made"} | body)).raise_for_status()
        return workspace

    def worker(self, method, workspace, route, **options):
        headers = bearer(self.token(workspace)) | options.pop("headers", {})
        return self.http.request(method, f"/w/{workspace}/api/{route}", headers=headers, **options)

    def start_session(self, workspace, name, history=None, **request):
        """The form as the stock client writes it: `request` has an empty file name."""
        parts = [("request", "", json.dumps({"agentMode": "PTY"} | request).encode())]
        if history is not None:
            parts.append(("sessionFile", "session.jsonl", history))
        head = '---b\r\nContent-Disposition: form-data; name="{}"; filename="{}"\r\n\r\n'
        body = b"".join(
            head.format(field, file).encode() + content + b"\r\n" for field, file, content in parts
        )
        return self.worker(
            "POST",
            workspace,
            f"session/{name}",
            content=body + b"---b--\r\n",
            headers={"Content-Type": "multipart/form-data; boundary=-b"},
        )

    def socket(self, workspace, route, token=None):
        url = f"{self.url.replace('http', 'ws', 1)}/w/{workspace}/{route}"
        headers = bearer(self.token(workspace) if token is None else token)
        return connect(url, additional_headers=headers, proxy=None, max_size=None, open_timeout=120)


def read_until(socket, text):
    seen = b""
    while text not in seen:
        frame = socket.recv(60)
        seen += frame if isinstance(frame, bytes) else b""
    return seen
