"""Calls a release's API as a laptop's user, through its Service or at one replica."""

import json
import subprocess

from tests.support.api import PREFIX


def ask(laptop, method, path, body=None, *, credential=None, replica=None):
    """`replica` is a controller's pod."""
    credential = credential or laptop.env["ONGGI_API_KEY"]
    command = ["curl", "--silent", "--show-error", "--fail-with-body", "--request", method]
    command += ["--header", f"Authorization: Bearer {credential}"]
    command += ["--cacert", laptop.env["SSL_CERT_FILE"], laptop.env["ONGGI_ENDPOINT"] + path]
    if body is not None:
        command += ["--json", json.dumps(body)]
    if replica:
        command += ["--connect-to", f"::{replica['status']['podIP']}:"]
    done = subprocess.run(laptop.command(command), env=laptop.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def token_for(laptop, workspace, **options):
    exchange = f"{PREFIX}/workspace-tokens:exchange"
    return ask(laptop, "POST", exchange, {"workspaceId": workspace}, **options)["token"]
