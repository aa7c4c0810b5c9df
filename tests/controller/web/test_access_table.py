"""Every route and socket of the app, tried by everyone, against the table of who may."""

import asyncio
import contextlib
import dataclasses
import json

import pytest
from fastapi.routing import iter_route_contexts

from tests.controller.web import access_scene
from tests.controller.web.access_scene import (
    DOMAIN,
    ORIGIN,
    OTHER_WORKSPACE,
    PRIVATE,
    TRASHED,
    WORKSPACE,
    Scene,
)
from tests.controller.web.access_table import INSIDE, TABLE, Row
from tests.support.api import bearer

PEOPLE = ("owner", "guest", "watcher", "stranger", "outsider")
WORKSPACE_HOST = f"http://{WORKSPACE}.{DOMAIN}:7420"
# A socket that was accepted refuses with a close code. The stock client has no 4004.
CLOSE_CODES = {401: {4001}, 403: {4003, 4004}, 404: {4003, 4004}}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with contextlib.closing(Scene(tmp_path_factory.mktemp("state"))) as scene:
        asyncio.run(scene.fill())
        yield scene


def test_the_table_has_every_route_and_no_other(scene):
    served = {
        (method, route.path)
        for route in iter_route_contexts(scene.app.routes)
        for method in (route.methods or {"SOCKET"}) - {"HEAD"}  # which runs the GET's code
    }
    assert served == {(row.method, row.path) for row in TABLE}


def from_page(scene, person, origin=ORIGIN):
    proof = scene.proofs[person]
    return {"Cookie": scene.cookies[person], "X-Onggi-Proof": proof, "Origin": origin}


def callers(scene, row):
    """Who calls, at which host, with which headers, and the refusal that is due to them."""
    inside, rule = row.path.startswith(INSIDE), row.rule or {}
    ours, other = (scene.token, scene.keys.get) if inside else (scene.keys.get, scene.token)
    page = from_page(scene, "owner")
    unproven = {
        "nobody": {},
        "a made-up credential": bearer("onggi_made_up"),
        "a revoked key": bearer(ours("revoked")),
        "a key for a token, or a token for a key": bearer(other("owner")),
        "another workspace's token": bearer(scene.token("owner", OTHER_WORKSPACE)),
        "a cookie alone": {"Cookie": page["Cookie"]},
        "a proof alone": {"X-Onggi-Proof": page["X-Onggi-Proof"]},
        "a cookie with another's proof": page | {"X-Onggi-Proof": scene.proofs["stranger"]},
        "a revoked key's console": from_page(scene, "revoked"),
    }
    for who, headers in unproven.items():
        yield who, ORIGIN, {"Origin": ORIGIN} | headers, None if row.rule is None else 401
    if row.rule is None:
        return
    for person in PEOPLE:
        due = rule.get(person)
        yield person, ORIGIN, bearer(ours(person)), 403 if row.only == "console" else due
        headers = from_page(scene, person)
        yield f"{person}'s console", ORIGIN, headers, 403 if row.only == "key" else due
    yield "a page on another port", ORIGIN, from_page(scene, "owner", "http://127.0.0.1:3000"), 403
    if not inside:
        yield "owner", WORKSPACE_HOST, bearer(ours("owner")), 404
        return
    watching = bearer(scene.token("owner", read_only=True))
    yield "the owner's read-only token", ORIGIN, watching, rule.get("watcher")
    for person in PEOPLE:
        yield person, WORKSPACE_HOST, bearer(ours(person)), rule.get(person)
    for who in ("nobody", "another workspace's token", "a cookie alone"):
        yield who, WORKSPACE_HOST, unproven[who], 401
    yield "owner's console", WORKSPACE_HOST, from_page(scene, "owner", WORKSPACE_HOST), 403


async def attempt(scene, row, host, headers):
    values = {"workspace_id": WORKSPACE, "organization_id": scene.organization}
    values |= {"run_id": access_scene.RUN, "ref": access_scene.RUN, "key_id": scene.kimchi_key}
    values |= {"snapshot_id": access_scene.SNAPSHOT, "name": "first", "host": "git.test"}
    path = row.path.removeprefix(INSIDE) if host == WORKSPACE_HOST else row.path
    url = f"{host}{path.replace(':path}', '}').format(**values | row.values)}?{row.query}"
    content = {"json": row.body}
    if row.body and "/api/session/" in path:
        content = {"files": {"request": (None, json.dumps(row.body))}}
    return await scene.attempt(row.method, url, headers, **content)


def fault(row, who, refusal, outcome):
    if PRIVATE in outcome.text and not who.startswith(("owner", "the owner", "guest", "watcher")):
        return "learned a private name"
    if not refusal:
        unreached = outcome.dialled and outcome.status in (502, 503, 1012)
        got_in = outcome.status == row.then if row.then else outcome.status < 400 or unreached
        return None if got_in else "was kept out"
    if outcome.status not in (refusal, *CLOSE_CODES.get(refusal, ())):
        return f"was due {refusal}"
    return "had an effect" if outcome.dialled or outcome.stored else None


@pytest.mark.parametrize("row", TABLE, ids=str)
def test_each_route_lets_in_only_whom_the_table_names(scene, row):
    async def faults():
        found = []
        for who, host, headers, refusal in callers(scene, row):
            outcome = await attempt(scene, row, host, headers)
            if wrong := fault(row, who, refusal, outcome):
                found.append(f"{who} at {host} {wrong}: {outcome.status} {outcome.text[:200]}")
        return found

    found = asyncio.run(faults())
    assert not found, "\n".join(found)


def test_no_route_reaches_a_workspace_in_the_trash(scene):
    """Only its owner may restore or purge it, which the table's own rows show."""

    async def faults():
        found = []
        for row in TABLE:
            text = json.dumps(dataclasses.asdict(row))
            named = "{workspace_id}" in row.path and "workspace_id" not in row.values
            if not (named or WORKSPACE in text) or row.rule == {} or "purge" in row.query:
                continue
            aimed = Row(**json.loads(text.replace(WORKSPACE, TRASHED)))
            fresh = {"run_id": access_scene.FRESH, "workspace_id": TRASHED}
            aimed = dataclasses.replace(aimed, values=fresh | aimed.values)
            for person in ("owner", "guest"):
                inside = row.path.startswith(INSIDE)
                credential = scene.token(person, TRASHED) if inside else scene.keys[person]
                outcome = await attempt(scene, aimed, ORIGIN, bearer(credential))
                taken = outcome.status == 409 and person == "guest"
                if wrong := fault(row, "stranger", 409 if taken else 404, outcome):
                    found.append(f"{row}: {person} {wrong}: {outcome.status} {outcome.text[:200]}")
        return found

    found = asyncio.run(faults())
    assert not found, "\n".join(found)
