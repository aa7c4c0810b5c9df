"""Usage follows whoever had the workspace, or set the run going, at the time."""

import uuid

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import text

from onggi_controller.store import (
    migrations,
    ownership,
    run_mirror,
    runs,
    shares,
    usage,
    workspaces,
)
from onggi_controller.store.run_events import RunReport
from onggi_schema.api.runs import NewRun


class Scene:
    def __init__(self, store):
        self.store, self.do = store, store.do
        self.ada, self.bo = store.user("ada"), store.user("bo")
        self.workspace = store.create(self.ada)
        store.observe(self.workspace.sandbox_id, observed="ready", proven_instance="first")
        self.tag("old")

    def tag(self, value):
        self.do(workspaces.change, self.workspace.id, tags={"client": value})

    def start(self, user):
        wanted = NewRun(workspace=self.workspace.id, prompt="go", agent="pi")
        self.id = self.do(runs.add, str(uuid.uuid4()), user, wanted, 60).id

    def reach(self, tokens, status):
        state = {"status": status, "turns": 1, "tokens": tokens, "events": 0}
        report = RunReport.model_validate({"state": state, "events": []})
        run = self.do(run_mirror.record, self.do(runs.get, self.id), report)
        if status != "running":
            self.do(run_mirror.finish, run, report.state, b"", "")

    def hand_over(self):
        self.do(ownership.transfer, self.workspace.id, self.ada, "bo")

    def used(self, user):
        groups = self.do(usage.totals, "tag", 0, user)
        return {key: (total.runs, total.tokens) for _, key, total in groups}


@pytest.fixture
def it(store):
    return Scene(store)


@pytest.mark.parametrize("status", ["running", "complete"])
def test_a_new_owner_pays_from_then_on_and_keeps_their_tags_to_themselves(it, status):
    it.start(it.ada)
    it.reach(100, status)
    it.hand_over()
    if status == "complete":
        it.do(runs.reopen, it.id, it.bo, 60)
    it.tag("new")
    it.reach(130, "complete")
    assert it.used(it.ada) == {"client:old": (1, 100)}
    assert it.used(it.bo) == {"client:new": (1, 30)}
    assert it.used(None) == it.used(it.ada) | it.used(it.bo)


def test_whoever_resumes_pays_and_a_former_guest_learns_no_later_tag(it):
    it.do(shares.put, it.workspace.id, it.ada, "bo", False)
    it.start(it.bo)
    it.reach(100, "complete")
    before = it.do(runs.get, it.id)
    it.do(runs.take_back, it.do(runs.reopen, it.id, it.ada, 60), before)
    assert it.used(it.ada) == {"client:old": (0, 0)}
    for user, tokens in ((it.ada, 130), (it.bo, 135)):
        it.do(runs.reopen, it.id, user, 60)
        it.reach(tokens, "complete")
    it.do(shares.revoke, it.workspace.id, it.ada, "bo")
    it.tag("new")
    assert (it.used(it.ada), it.used(it.bo)) == ({"client:new": (1, 30)}, {"client:old": (1, 105)})


def test_usage_from_before_there_were_accounts_is_kept(it):
    it.start(it.ada)
    it.reach(100, "complete")
    it.hand_over()

    def upgrade_again(db):
        db.execute(text("DROP TABLE run_accounts"))
        db.execute(text("ALTER TABLE uptimes DROP COLUMN former_tags"))
        db.execute(text("UPDATE alembic_version SET version_num = '0005'"))
        settings = Config(attributes={"connection": db.connection()})
        settings.set_main_option("script_location", migrations.__path__[0])
        command.upgrade(settings, "0006")

    it.do(upgrade_again)
    it.tag("new")
    assert it.used(it.ada) == {"client:old": (1, 100)}
