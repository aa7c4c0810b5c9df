"""What goes with a workspace that is handed over, and what stays behind."""

import asyncio
import uuid

import pytest

from onggi_controller.errors import ConflictError, NoRoomError, NotFoundError
from onggi_controller.store import (
    accounts,
    audit,
    forks,
    git_logins,
    ownership,
    roles,
    run_mirror,
    runs,
    secrets,
    shares,
    snapshot_attempts,
    snapshots,
    trash,
    usage,
    workspaces,
)
from onggi_controller.store.run_events import State
from onggi_controller.store.tables import User
from onggi_schema.api.runs import NewRun
from onggi_schema.api.secrets import NewSecret
from tests.controller.scripted import Rig

_COUNTS = {"turns": 1, "tokens": 0, "events": 0}


class Team(Rig):
    def __init__(self, state):
        super().__init__(state)
        self.heir, self.guest = self.new_user("heir"), self.new_user("guest")

    def give(self, workspace, name="heir"):
        return self.do(ownership.transfer, workspace.id, self.user, name)[0]

    def share(self, workspace):
        self.do(shares.put, workspace.id, self.user, "guest", False)

    def set_secret(self, user, name, workspace_id=None):
        wanted = NewSecret(value=f"value of {name}", hosts=["api.test"])
        self.do(secrets.put, user, workspace_id, name, wanted, self.vault.seal)

    def lend(self, user, name, workspace):
        self.set_secret(user, name)
        self.do(secrets.allow, user, workspace.id, name, ["api.test"])

    async def brokered(self, workspace):
        self.do(workspaces.wake, workspace.id)
        await self.settle()
        told = self.runtime.told[self.row(workspace).sandbox_id]
        return [each["value"].removeprefix("value of ") for each in told["secrets"]]

    def run(self, workspace, user, **asked):
        wanted = NewRun(workspace=workspace.id, prompt="go", command=["true"], **asked)
        return self.do(runs.add, str(uuid.uuid4()), user, wanted, 60)

    def runs_of(self, user):
        return {each.id for each in self.do(runs.page, user, None, [], 0, 10)[0]}


@pytest.fixture
def play(tmp_path):
    team = Team(tmp_path)
    yield lambda scenario: asyncio.run(scenario(team))
    team.store.close()


@pytest.mark.parametrize("status", ["ready", "hibernated", "archived"])
def test_no_credential_or_share_goes_with_a_workspace(play, status):
    async def scenario(team):
        given = await team.workspace(status)
        team.set_secret(team.user, "OWN", given.id)
        team.lend(team.user, "LENT", given)
        login = {"user": "old", "secret_ref": "git-token"}
        team.do(git_logins.put, given.id, "old.test", login, replace=False)
        team.share(given)
        await team.settle()
        team.give(given)
        assert await team.brokered(given) == []
        assert (team.home(given), team.row(given).git_logins) == (b"the files", {})
        assert team.do(roles.on, [given.id]) == {(given.id, team.heir): "owner"}
        left = team.do(secrets.of_user, team.user)
        assert [(row.name, row.permissions) for row in left] == [("LENT", [])]
        events = team.do(audit.newest, 100, given.id)
        assert [each.details for each in events if each.action == "workspace.transfer"] == [
            {"user": "heir", "secrets": ["LENT", "OWN"], "shares": ["guest"]}
        ]
        team.lend(team.heir, "NEW", given)
        assert await team.brokered(given) == ["NEW"]

    play(scenario)


def test_a_transfer_fits_the_new_owners_quota_and_names(play):
    async def scenario(team):
        def limit(**quota):
            team.do(lambda db: setattr(db.get(User, team.heir), "quota", quota))

        assert team.give(await team.workspace()).name == "w"
        second = await team.workspace()
        team.set_secret(team.user, "OWN", second.id)
        limit(memory_bytes=2**30)
        with pytest.raises(NoRoomError, match="heir has no room"):
            team.give(second)
        team.do(accounts.create_key, "outsider", "elsewhere")
        with pytest.raises(NotFoundError, match="no user named outsider"):
            team.give(second, "outsider")
        assert await team.brokered(second) == ["OWN"]
        team.do(workspaces.hibernate, second.id, "Asked.")
        assert team.give(second).name == "w-2"

    play(scenario)


def test_old_snapshots_and_forks_get_nothing_of_the_new_owners(play):
    async def scenario(team):
        given = await team.workspace()
        team.share(given)
        snapshot, fork = team.snapshot(given), team.fork(from_workspace=given.id)
        for unfinished in (given, fork):
            with pytest.raises(ConflictError):
                team.give(unfinished)
        seed = team.do(snapshot_attempts.get, fork.restore_from)
        team.do(snapshot_attempts.fail, seed, "the storage is down")
        await team.settle()
        assert team.do(shares.of, fork.id) == []
        team.give(given)
        team.runtime.homes[given.sandbox_id] = b"the new owner's files"
        team.set_secret(team.heir, "NEW", given.id)
        team.do(workspaces.change, given.id, grants=["new.test"])
        team.do(forks.retry, fork.id)
        assert team.do(snapshot_attempts.pending) == []
        later = team.fork(from_snapshot=snapshot.id)
        assert (await team.brokered(later), later.grants) == ([], [])
        assert [each.name for each in team.do(secrets.of_user, team.heir)] == ["NEW"]
        assert (team.home(later), team.do(snapshots.listed, team.heir)) == (b"the files", [])

    play(scenario)


def test_runs_go_with_the_workspace_and_usage_stays(play):
    async def scenario(team):
        def used(user):
            return [
                (name, it.runs, it.seconds)
                for _, name, it in team.do(usage.totals, "user", 0, user)
            ]

        given = await team.workspace()
        run = team.run(given, team.user, remove=True)
        team.give(given)
        assert (team.runs_of(team.user), team.runs_of(team.heir)) == (set(), {run.id})
        [(name, count, seconds)] = before = used(team.user)
        assert (name, count, seconds > 0) == ("owner", 1, True)
        assert [each[:2] for each in used(team.heir)] == [("heir", 1)]  # It runs on.
        assert used(team.user) == before
        team.do(run_mirror.finish, run, State(status="complete", **_COUNTS), b"", "")
        assert team.row(given).desired == "running"

    play(scenario)


def test_a_run_removes_no_shared_workspace_and_a_guest_keeps_only_their_runs(play):
    async def scenario(team):
        shared = await team.workspace()
        owners = team.run(shared, team.user, remove=True)
        team.share(shared)
        team.do(run_mirror.finish, owners, State(status="complete", **_COUNTS), b"", "")
        assert team.do(runs.get, owners.id).note == "the workspace was kept, since it is shared"
        guests = team.run(shared, team.guest, model_hosts=["new.test"])
        assert (team.row(shared).run_hosts, team.runs_of(team.guest)) == (
            [],
            {owners.id, guests.id},
        )
        team.do(trash.put, shared.id, team.user)
        await team.settle()
        assert (team.runs_of(team.guest), team.runs_of(team.heir)) == ({guests.id}, set())

    play(scenario)


def test_a_shared_namesake_captures_no_reference(play):
    async def scenario(team):
        def found(reference):
            return [each.id for each in team.do(workspaces.matching, team.guest, reference)]

        own = team.give(await team.workspace(), "guest")
        team.do(workspaces.change, own.id, name="W")
        team.share(shared := await team.workspace())
        assert (found("w"), found("owner/w"), found("heir/w")) == ([own.id], [shared.id], [])

    play(scenario)
