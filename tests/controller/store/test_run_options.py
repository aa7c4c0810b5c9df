"""A run's options are stored as one record, and come back as that record."""

import uuid

from onggi_controller.store import runs
from onggi_schema.api.runs import NewRun, RunOptions


def test_every_option_comes_back_under_its_name_on_the_wire(store):
    options = {
        "cwd": "/work",
        "prompt": "go",
        "agent": "claude",
        "description": None,
        "command": None,
        "conversation": "earlier",
        "modelHosts": ["model.test"],
        "until": "true",
        "tokens": 5,
        "timeoutSeconds": 6.0,
        "maxTurns": 7,
        "yolo": True,
        "remove": True,
    }
    user, run_id = store.user(), str(uuid.uuid4())
    wanted = NewRun.model_validate(options | {"workspace": store.create(user).id})
    store.do(runs.add, run_id, user, wanted, 1)
    run = store.do(runs.get, run_id)
    assert run.options.model_dump(by_alias=True) == options
    assert set(run.request) == set(RunOptions.model_fields)
