"""Keys and tokens on a real controller. test_access_table.py has who may use each route."""

import re
import time

import jwt

from onggi_controller.crypto.server_secret import derive
from tests.support.api import StockClient, bearer


def status(owner, path, credential):
    return owner.http.get(path, headers=bearer(credential)).status_code


def test_an_expired_or_unsigned_token_is_refused(laptop, owner, workspace):
    claims = jwt.decode(owner.token(workspace), options={"verify_signature": False})
    secret = derive((laptop.state / "secret.key").read_bytes(), "tokens")
    path = f"/w/{workspace}/api/session"
    assert status(owner, path, jwt.encode(claims, secret)) == 200
    assert status(owner, path, jwt.encode(claims | {"exp": time.time() - 1}, secret)) == 401
    assert status(owner, path, jwt.encode(claims, None, "none")) == 401


def test_revoking_a_key_ends_its_tokens(laptop, owner, workspace):
    key = laptop.json("admin", "key", "create", "owner")
    token = StockClient(owner.url, key["key"]).token(workspace)
    laptop.run("admin", "key", "revoke", key["id"])
    assert status(owner, "/v1/me", key["key"]) == 401
    assert status(owner, f"/w/{workspace}/api/session", token) == 401
    (listed,) = [each for each in laptop.json("admin", "key", "list") if each["id"] == key["id"]]
    assert listed["revoked"]
    events = [
        each for each in laptop.json("admin", "audit") if each["details"] == {"id": key["id"]}
    ]
    assert [each["action"] for each in events] == ["key.create", "key.revoke"]


def test_no_key_is_stored_or_logged(laptop, owner):
    secret = re.fullmatch(r"onggi_\w+_(\w{64})", owner.key)[1]
    files = [*laptop.state.glob("store.sqlite*"), laptop.state / "controller.log"]
    assert not [path for path in files if secret.encode() in path.read_bytes()]
    assert secret not in laptop.run("admin", "key", "list").stdout
