"""Secrets in the store, and what sidekicks and workers are handed."""

import json
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from onggi_controller.crypto.vault import UnreadableError, Vault
from onggi_controller.crypto.workspace_ca import make_authority
from onggi_controller.errors import ConflictError, NotFoundError
from onggi_controller.sandbox.credentials import gather_credentials
from onggi_controller.store import audit, sandboxes, secrets, workspaces
from onggi_controller.store.tables import Workspace
from onggi_schema.api.secrets import NewSecret, secret_host
from onggi_sidekick.policy.rules import parse_policy
from onggi_sidekick.policy.secrets import parse_credentials
from tests.sidekick.rig import settings

VAULT = Vault(b"the server's secret")
VALUE = "sk-real-value"


class Owner:
    def __init__(self, replicas, name="user"):
        self.do, self.id = replicas.do, replicas.user(name)
        self.workspace = replicas.create(self.id).id
        self.do(workspaces.change, self.workspace, install_phase="done")

    def put(self, name="KEY", workspace=None, value=VALUE, hosts=("api.test",), **more):
        wanted = NewSecret(value=value, hosts=hosts, **more)
        return self.do(secrets.put, self.id, workspace, name, wanted, VAULT.seal)[0]

    def lend(self, name="KEY", hosts=("api.test",)):
        self.do(secrets.allow, self.id, self.workspace, name, list(hosts))

    def credentials(self, vault=VAULT):
        workspace = self.do(workspaces.get, self.workspace)
        return gather_credentials(workspace, self.do(secrets.in_workspace, workspace), vault)

    def values(self):
        return [each["value"] for each in self.credentials().secrets]


@pytest.fixture
def user(store):
    return Owner(store)


def test_a_user_wide_secret_needs_a_permission_which_a_new_host_ends(user):
    placeholder = user.put().placeholder
    assert user.values() == []
    with pytest.raises(ConflictError, match="hosts"):
        user.lend(hosts=["other.test"])
    user.lend()
    assert user.put(value="rotated").placeholder == placeholder
    assert user.values() == ["rotated"]
    user.put(workspace=user.workspace, value="its own")
    assert (user.values(), user.credentials().variables) == (["its own"], {"KEY": placeholder})
    user.do(secrets.delete, user.id, user.workspace, "KEY")
    assert user.values() == ["rotated"]
    user.put(hosts=["api.test", "other.test"])
    assert user.values() == []
    events = user.do(audit.newest, 100)
    assert {each.action for each in events} == {"secret.set", "secret.allow", "secret.delete"}
    assert VALUE not in json.dumps([each.details for each in events])


def test_a_secret_is_its_owners_alone_and_goes_with_its_workspace(user, store):
    other = Owner(store, "other")
    user.put(), user.lend(), user.put("OWN", user.workspace), other.put("THEIRS")
    for attempt in (
        lambda: other.put(workspace=user.workspace),
        other.lend,
        lambda: other.do(secrets.allow, other.id, user.workspace, "THEIRS", ["api.test"]),
        lambda: other.do(secrets.delete, other.id, None, "KEY"),
        lambda: other.do(secrets.delete, other.id, user.workspace, "OWN"),
    ):
        with pytest.raises(NotFoundError):
            attempt()
    assert [each.name for each in other.do(secrets.of_user, other.id)] == ["THEIRS"]
    user.do(sandboxes.record, user.do(workspaces.get, user.workspace), observed="deleted")
    assert [(each.name, each.permissions) for each in user.do(secrets.of_user, user.id)] == [
        ("KEY", [])
    ]


def test_a_sealed_value_opens_only_in_its_row_and_under_its_key(user):
    row = user.put(workspace=user.workspace)
    assert VALUE not in row.sealed
    assert VAULT.open(row) == VALUE
    changes = {"id": "x", "owner_id": "x", "workspace_id": None, "name": "X", "kind": "model"}
    for column, changed in (changes | {"hosts": ["other.test"], "sealed": "junk"}).items():
        kept = getattr(row, column)
        setattr(row, column, changed)
        with pytest.raises(UnreadableError, match="altered"):
            VAULT.open(row)
        setattr(row, column, kept)
    credentials = user.credentials(Vault(b"another"))
    assert (credentials.secrets, credentials.variables) == ([], {})
    assert "ONGGI_SECRET_FILE" in credentials.problems[0]
    assert VAULT.digest({"value": VALUE}) != Vault(b"another").digest({"value": VALUE})


def test_no_secret_enters_until_the_install_window_is_past(user):
    user.put(workspace=user.workspace, kind="model")
    for phase in ("pending", "open", "closing", "unfinished"):
        user.do(workspaces.change, user.workspace, install_phase=phase)
        told = user.credentials().added_to(settings())
        assert (told["secrets"], told["modelHosts"]) == ([], [])


def test_only_git_and_model_secrets_open_their_hosts_and_a_worker_gets_no_value(user):
    user.put("PLAIN", user.workspace)
    user.put("MODEL", user.workspace, hosts=["Model.test.:8443"], kind="model")
    git = {"hosts": ["git.test:443", "[2001:db8::1]"], "kind": "git", "user": "me"}
    user.put("git-token", user.workspace, in_environment=False, **git)
    user.put("named", user.workspace, hosts=[], in_environment=False)
    user.put("LENT"), user.lend("LENT")
    logins = {f"{name}.test": {"user": "u", "secret_ref": name} for name in ("named", "LENT")}
    user.do(workspaces.change, user.workspace, git_logins=logins)
    told, briefing = user.credentials().added_to(settings()), user.credentials().for_worker("")
    assert told["gitHosts"] == ["[2001:db8::1]:443", "git.test:443", "named.test:443"]
    assert [str(rule) for rule in parse_policy(told).model_hosts] == ["model.test:8443"]
    assert len(parse_credentials(told).secrets) == 5
    assert set(briefing["variables"]) == {"LENT", "MODEL", "PLAIN"}
    assert VALUE not in str(briefing)
    assert "PRIVATE KEY" not in str(briefing)


def test_each_workspace_has_one_ca_for_good_and_a_warm_sandbox_none():
    first = VAULT.authority("one")
    make_authority.cache_clear()
    assert first == Vault(VAULT.secret).authority("one")
    assert first["key"] != VAULT.authority("two")["key"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=first["certificate"])
    assert context.cert_store_stats()["x509_ca"] == 1
    assert (
        gather_credentials(Workspace(id="warm"), [], VAULT).added_to(settings())["authority"]
        is None
    )


@given(st.text("ab1.:*[]/-_ F", max_size=12))
def test_the_sidekick_takes_every_host_that_the_controller_does(text):
    try:
        host = secret_host(text)
    except ValueError:
        return
    secret = {"placeholder": "onggi_placeholder_" + "0" * 32, "value": "v", "hosts": [host]}
    assert secret_host(host) == host
    assert parse_credentials({"secrets": [secret], "authority": VAULT.authority("one")}).secrets


@pytest.mark.parametrize("host", ["*.api.test", "192.0.2.0/24", "https://api.test", ""])
def test_a_secret_names_single_hosts(host):
    with pytest.raises(ValidationError):
        NewSecret(value=VALUE, hosts=[host])
