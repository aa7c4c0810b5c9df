"""The stock client's own `proxy-helper ssh-proxy ARGUMENT`, with all its limits.

It lists with no parameters, compares each `uri` with a dotted argument byte for byte, and knows
only TLS on port 443.
"""

import contextlib
import json
import os
import socket
import ssl
import sys
import threading
import urllib.request
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import unix_connect

from tests.conformance.tls import secured

TLS = ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])


def call(method, path, body=None):
    key = os.environ["KIMCHI_API_KEY"]
    newest = os.environ["STOCK_GENERATION"] == "newest"
    headers = {"Authorization": f"Bearer {key}"} if newest else {"X-Api-Key": key}
    if body:
        headers["Content-Type"] = "application/json"
    url = f"{os.environ['KIMCHI_REMOTE_ENDPOINT']}/ai-optimizer/v1beta/{path}"
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), headers, method=method
    )
    with urllib.request.urlopen(request, timeout=30, context=TLS) as reply:
        return json.load(reply)


def find(argument):
    organization = call("POST", "workspace-tokens:verifyKey")["organizationId"]
    path, query = f"organizations/{organization}/workspaces", ""
    if "." not in argument:
        return call("GET", f"{path}/{argument}")
    while True:
        page = call("GET", path + query)
        for record in page["items"]:
            if record["uri"] == argument:
                return record
        if not page.get("nextPageCursor"):
            sys.exit(f"no workspace has the URI {argument}")
        query = "?" + urlencode({"page.cursor": page["nextPageCursor"]})


def forward_input(tunnel):
    with contextlib.suppress(ConnectionClosedOK):
        while data := os.read(0, 32 * 1024):
            tunnel.send(data)
    tunnel.close()


def main(argument):
    record = find(argument)
    host, wanted = record["uri"], {"workspaceId": record["id"]}
    token = call("POST", "workspace-tokens:exchange", wanted)["token"]
    link = secured(socket.create_connection((host, 443)), TLS, host)
    # TLS is on the socket already, and `ws:` makes the Host header spell the port out.
    headers = {"Authorization": f"Bearer {token}"}
    options = {"sock": link, "additional_headers": headers, "open_timeout": 60}
    with unix_connect(uri=f"ws://{host}:443/ssh", **options) as tunnel:
        threading.Thread(target=forward_input, args=[tunnel], daemon=True).start()
        for frame in tunnel:
            sys.stdout.buffer.write(frame)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[2])
