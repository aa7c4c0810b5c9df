"""Open requests end when their key or role does, whichever process took it away."""

import asyncio
import time
import uuid

import httpx
import pytest

from onggi_controller.errors import UnauthenticatedError, UnavailableError
from onggi_controller.services.context import Context
from onggi_controller.settings import Settings
from onggi_controller.store import accounts, roles, runs, shares
from onggi_controller.store.tables import ApiKey
from onggi_controller.web.app import make_app
from onggi_controller.web.auth import revocation
from onggi_controller.web.auth.access import Controller
from onggi_schema.api.runs import NewRun
from tests.controller.scripted import Rig


@pytest.fixture
def play(tmp_path, monkeypatch):
    monkeypatch.setattr(revocation, "LOOK_SECONDS", 0.01)
    rig = Rig(tmp_path)
    yield lambda scenario: asyncio.run(asyncio.wait_for(scenario(rig), 60))
    rig.store.close()


@pytest.mark.parametrize("loss", ["share", "key", "expiry"])
def test_a_wait_for_a_runs_log_ends_with_the_access_to_it(play, loss):
    async def scenario(rig):
        workspace = await rig.workspace()
        key, row = rig.do(accounts.create_key, "mate", "default")
        rig.do(shares.put, workspace.id, rig.user, "mate", True)
        wanted = NewRun(workspace=workspace.id, prompt="go", command=["true"])
        run = rig.do(runs.add, str(uuid.uuid4()), rig.user, wanted, 60)
        context = Context(rig.store, rig.runtime, None, None, Settings(), None)
        waiting = asyncio.Event()
        context.run_mirror.follow = lambda _: waiting.set()
        app = httpx.ASGITransport(make_app(Controller(context, None, None)))
        async with httpx.AsyncClient(transport=app, headers={"X-Api-Key": key}) as http:
            asking = asyncio.create_task(http.get(f"http://c/v1/runs/{run.id}/events?wait=25"))
            await waiting.wait()
            if loss == "share":
                rig.do(shares.revoke, workspace.id, rig.user, "mate")
            elif loss == "key":
                rig.do(accounts.revoke_key, row.id)
            else:
                rig.do(lambda db: setattr(db.get(ApiKey, row.id), "expires_at", time.time()))
            assert (await asking).status_code == 401

    play(scenario)


def test_an_outage_of_the_store_ends_nothing_and_delays_a_revocation_only(play, monkeypatch):
    async def scenario(rig):
        _, key = rig.do(accounts.create_key, "mate", "default")
        outages, lapsed = [1, 2, 3], roles.lapsed

        def flaky(db, claims):
            if outages and outages.pop():
                raise UnavailableError("down")
            return lapsed(db, claims)

        monkeypatch.setattr(roles, "lapsed", flaky)
        rig.do(accounts.revoke_key, key.id)
        with pytest.raises(UnauthenticatedError, match="revoked"):
            async with revocation.OpenClaims().holding(rig.store, roles.Claim(key.id, key.user_id)):
                await asyncio.Event().wait()
        assert outages == []

    play(scenario)
