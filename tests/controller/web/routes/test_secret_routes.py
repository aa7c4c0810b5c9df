"""The routes under /v1/secrets, on a running controller."""

import pytest

from tests.support.controllers import kill_controller

VALUE = "sk-never-echoed"
HOSTS = ["api.test"]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("KEY", {"value": f"{VALUE}\r\nX-Other: 1"}),
        ("KEY", {"value": f"{VALUE}\n"}),
        ("KEY", {"value": f"{VALUE}\0"}),
        ("KEY", {"value": f"{VALUE}\u2028"}),
        ("KEY", {"value": f" {VALUE}"}),
        ("KEY", {"value": VALUE * 1000}),
        ("KEY", {"value": ""}),
        ("KEY", {"value": [VALUE]}),
        ("KEY", {"hosts": None}),
        ("KEY", {"kind": "git"}),
        ("PATH", {}),
        ("no-variable", {}),
    ],
)
def test_a_bad_secret_is_refused_and_never_echoed(owner, name, body):
    reply = owner.http.put(f"/v1/secrets/{name}", json={"value": VALUE, "hosts": HOSTS} | body)
    assert reply.status_code == 400
    assert VALUE not in reply.text
    assert owner.http.get("/v1/secrets").json() == {"items": []}


def test_an_onggi_key_is_no_model_key(owner):
    body = {"value": owner.key, "hosts": HOSTS, "kind": "model"}
    assert owner.http.put("/v1/secrets/KEY", json=body).status_code == 400


def test_a_changed_server_secret_is_named_and_setting_again_mends_it(new_laptop):
    laptop = new_laptop()
    laptop.run("secret", "set", "KEY", "--host", "api.test", input=VALUE)
    kill_controller(laptop)
    (laptop.state / "secret.key").write_text("another" * 8)
    assert "another server secret" in laptop.run("secret", "list", status=1).stderr
    laptop.run("secret", "set", "KEY", "--host", "api.test", input=VALUE)
    assert laptop.json("secret", "list")[0]["problem"] == ""
