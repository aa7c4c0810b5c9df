"""The SDK's side of sharing, and what a viewer makes of a changed role."""

import asyncio
import contextlib
from dataclasses import replace
from types import SimpleNamespace

import pytest

import onggi
from onggi.api.models import Workspace
from onggi.terminal.attachment import Attachment
from tests.support.controllers import controller_url, new_key


def test_a_program_shares_and_hands_over(laptop, network):
    url, said = controller_url(laptop), []
    keys = [new_key(laptop, name)["key"] for name in ("ada", "bo@a.test")]
    with network.entered(), contextlib.ExitStack() as stack:
        ada, bo = (stack.enter_context(onggi.Client(url, k, on_progress=said.append)) for k in keys)
        with ada.create("jar") as sandbox:
            sandbox.share("bo@a.test", read_only=False)
            assert "act as you" in said[-1]
            assert [(each.owner, each.role) for each in bo.workspaces()] == [("ada", "guest")]
            with pytest.raises(onggi.UsageError, match="not a user's name"):
                sandbox.unshare("..")
            sandbox.unshare("bo@a.test")
            assert sandbox.shares() == bo.workspaces() == []
            sandbox.transfer("bo@a.test")
        assert [(each.name, each.role) for each in bo.workspaces()] == [("jar", "owner")]


def test_a_guest_who_is_made_a_watcher_is_not_left_typing_into_nothing():
    shared = Workspace("id", "jar", "ready", "", "", {}, "", [], owner="ada", role="guest")
    client = SimpleNamespace(find=lambda _: replace(shared, role="watcher"))
    with pytest.raises(onggi.OnggiError, match="ada has made your share of jar read-only"):
        asyncio.run(Attachment(client, shared, read_only=False).refresh())
