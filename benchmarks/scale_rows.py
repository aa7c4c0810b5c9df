"""Many workspaces: what an idle one costs, echo among 100 live ones, and 10,000 in the store."""

import contextlib
import functools
import itertools
import statistics
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import insert

from benchmarks import echoes
from benchmarks.costs import percent_of_a_core, private_megabytes, workspace_processes
from benchmarks.measuring import interleaved
from benchmarks.rows import Figure, row
from onggi_common.home.paths import CONTROLLER_KEY
from onggi_controller.settings import Settings
from onggi_controller.store.database import Store
from onggi_controller.store.tables import workspaces
from tests.support.api import StockClient
from tests.support.controllers import controller_record, controller_url
from tests.support.laptop import Laptop
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

# The controller sweeps, and asks each workspace for its activity, once in this time.
_PERIOD_SECONDS = 15
_CORE = "% of a core"
_LIVE, _STORED, _PAGE = 100, 10_000, 100
_KEYS = 200


def _folders(laptop):
    return list((laptop.state / "workspaces").iterdir())


def _serves_ssh(folder):
    """Also while that server is leaving, when it no longer has a command line."""
    commands = workspace_processes(folder).values()
    return any("onggi_worker.ssh" in argv or not any(argv) for argv in commands)


@row("idle", rounds=2)
def idle(stage, rounds):
    laptop = stage.laptop
    laptop.teleport(make_repository(laptop.home / "project"))
    (folder,) = _folders(laptop)
    time.sleep(_PERIOD_SECONDS)
    assert _serves_ssh(folder)
    with_ssh = private_megabytes(workspace_processes(folder))
    eventually(lambda: not _serves_ssh(folder), 90)
    processes = workspace_processes(folder)
    assert any(argv[0].endswith("bash") for argv in processes.values())
    cpu, memory = [], []
    for _ in range(rounds):
        cpu += percent_of_a_core(_PERIOD_SECONDS, processes)
        memory.append(private_megabytes(processes))
    assert workspace_processes(folder) == processes
    yield Figure("Private memory of an idle workspace, with its shell", memory, "MB", at_most=60)
    yield Figure("The same until its SSH server leaves, a minute after use", [with_ssh], "MB")
    yield Figure("CPU of an idle workspace", cpu, _CORE, at_most=0.1)


def _controller(stage, name):
    """A laptop, its controller's pid, and a client for use inside the stage's network."""
    laptop = Laptop(stage.folder / name, stage.network)
    stage.callback(laptop.close)
    client = StockClient(controller_url(laptop), (laptop.state / CONTROLLER_KEY).read_text())
    stage.enter_context(contextlib.closing(client.http))
    return laptop, controller_record(laptop)["pid"], client


def _viewed_workspace(viewers, laptop, client):
    path = f"/v1/workspaces/{(workspace := str(uuid.uuid4()))}"
    client.http.put(path, json={"name": "jar"}).raise_for_status()
    client.start_session(workspace, "main", command=echoes.ECHOING).raise_for_status()
    return viewers.enter_context(echoes.through_overlay(laptop, workspace, "main"))


def _echoes(terminals, rounds):
    """Milliseconds for each key of each round. Each key goes to the next terminal."""
    turns = itertools.cycle(terminals)
    return [[echoes.echo(next(turns)) for _ in range(_KEYS)] for _ in range(rounds)]


@row("live", rounds=5)
def live(stage, rounds):
    """Workspaces cannot take turns at being there, so one alone is timed before and after."""
    stage.enter_context(stage.network.entered())
    laptop, controller, client = _controller(stage, "home")
    first = _viewed_workspace(stage, laptop, client)
    (kept,) = laptop.workspaces()
    alone = _echoes([first], rounds)
    with contextlib.ExitStack() as viewers:
        with ThreadPoolExecutor(3) as pool:
            start = functools.partial(pool.submit, _viewed_workspace, viewers, laptop, client)
            others = [each.result() for each in [start() for _ in range(_LIVE - 1)]]
        listed = client.http.get("/v1/workspaces").json()["items"]
        assert sum(each["sessions"][0]["clientConnected"] for each in listed) == _LIVE
        (cpu,) = percent_of_a_core(_PERIOD_SECONDS, [controller])
        in_one, in_each = _echoes([first], rounds), _echoes([first, *others], rounds)
        memory = private_megabytes([controller])
    for each in {each["id"] for each in listed} - {kept}:
        client.http.delete(f"/v1/workspaces/{each}?purge=true").raise_for_status()
    assert list(laptop.workspaces()) == [kept]
    alone += _echoes([first], rounds)

    def beside_one(work, samples):
        ours, one = (list(map(statistics.median, each)) for each in (samples, alone))
        return Figure(work, ours, "ms", one, "one workspace", at_most=2)

    yield beside_one(f"Echo median among {_LIVE} live workspaces, each with a viewer", in_one)
    yield beside_one("The same, with each key typed in the next workspace", in_each)
    p99 = statistics.quantiles(itertools.chain(*in_one, *in_each), n=100)[-1]
    yield Figure("Echo p99 among them", [p99], "ms")
    yield Figure("The controller's CPU with those viewers", [cpu], _CORE)
    yield Figure("The controller's private memory with them", [memory], "MB")


def _with_stored(stage, number):
    """The pid of a controller whose user has this many hibernated workspaces, and its client."""
    laptop, controller, client = _controller(stage, f"stored-{number}")
    ids = [str(uuid.uuid4()) for _ in range(number)]
    alike = {"owner_id": client.http.get("/v1/me").json()["id"], "install_phase": "done"}
    alike |= {"desired": "hibernated", "observed": "hibernated", "observed_generation": 1}
    shell = {"name": "shell", "request": {"agent_mode": "PTY"}, "finished_at": time.time()}
    store = Store.open(laptop.state, Settings(database_url=None))
    with contextlib.closing(store), store.transaction(writes=True) as db:
        rows = [alike | {"id": each, "sandbox_id": each, "name": each[:8]} for each in ids]
        db.execute(insert(workspaces.Workspace), rows)
        db.execute(insert(workspaces.Session), [shell | {"workspace_id": each} for each in ids])
    return controller, client.http


def _listing(client):
    def sample():
        began = time.perf_counter()
        reply = client.get("/v1/workspaces", params={"page.limit": _PAGE})
        took = time.perf_counter() - began
        assert [len(each["sessions"]) for each in reply.json()["items"]] == [1] * _PAGE
        return 1000 * took

    return sample


@row("stored", rounds=2)
def stored(stage, rounds):
    stage.enter_context(stage.network.entered())
    (large, many), (small, few) = _with_stored(stage, _STORED), _with_stored(stage, _PAGE)
    ours, baseline = interleaved(20 * rounds, _listing(many), _listing(few))
    work = f"Listing a page of {_PAGE}, with {_STORED:,} stored workspaces"
    yield Figure(work, ours, "ms", baseline, f"{_PAGE} stored", at_most=2)
    periods = [percent_of_a_core(_PERIOD_SECONDS, [large], [small]) for _ in range(rounds)]
    ours, baseline = map(list, zip(*periods, strict=True))
    work = f"An idle controller's CPU, with {_STORED:,} stored workspaces"
    yield Figure(work, ours, _CORE, baseline, f"{_PAGE} stored", at_most=2)
