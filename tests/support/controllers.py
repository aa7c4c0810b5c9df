"""A look at a laptop's own controller from the outside."""

import contextlib
import json
import os
import select

from onggi_controller.settings import Settings
from onggi_controller.store import accounts
from onggi_controller.store.database import Store
from onggi_controller.store.organizations import DEFAULT_ORGANIZATION
from tests.support import pidfds


def controller_record(laptop):
    return json.loads((laptop.state / "controller.json").read_text())


def controller_url(laptop):
    laptop.run("remote-sessions")
    return f"http://127.0.0.1:{controller_record(laptop)['port']}"


def kill_controller(laptop):
    process = pidfds.open_process(controller_record(laptop)["pid"])
    pidfds.kill(process)
    select.select([process], [], [])
    os.close(process)


def new_key(laptop, user):
    """Gives `key` and `id`. It writes to the store itself, which spares a start of `admin`."""
    laptop.state.mkdir(0o700, exist_ok=True)
    settings = Settings(database_url=laptop.env.get("ONGGI_DATABASE_URL"))
    with (
        laptop.network.entered(),
        contextlib.closing(Store.open(laptop.state, settings)) as store,
        store.transaction(writes=True) as db,
    ):
        key, record = accounts.create_key(db, user, DEFAULT_ORGANIZATION)
    return {"key": key, "id": record.id}
