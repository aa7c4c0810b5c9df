"""Workspaces under a short idle limit: what holds one awake, what does not, and what wakes it."""

import contextlib
import json
import re
import signal
import socket
import threading

import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.api import StockClient
from tests.support.controllers import controller_url, kill_controller, new_key
from tests.support.mocks import HttpsMock
from tests.support.repositories import make_repository
from tests.support.waiting import eventually

IDLE = "Idle for 2 s."
HOST = "model.idle.test"
# Asks, then keeps the connection open for good, as an agent's HTTP client does.
ASKER = f"""
import http.client, select
connection = http.client.HTTPSConnection("{HOST}")
connection.request("POST", "/")
print(connection.getresponse().read().decode(), flush=True)
select.select([], [], [])
"""


class SlowModel(HttpsMock):
    def respond(self, request):
        self.may_answer.wait(200)
        return super().respond(request)


@pytest.fixture
def model(laptop, network):
    with SlowModel(network, HOST, laptop.home, trusted=True) as model:
        model.may_answer = threading.Event()
        yield model
        model.may_answer.set()


def restart(laptop, idle_timeout):
    """Transfers happen with no limit, since a loaded machine may pause them for longer."""
    kill_controller(laptop)
    laptop.env["ONGGI_IDLE_TIMEOUT"] = idle_timeout


def forget_a_viewer(stock):
    """Its keepalives and all listings go on, yet its workspace falls asleep and stays so."""
    workspace = stock.create()
    command = ["bash", "-c", "trap : INT; sleep 600; exec bash"]
    stock.start_session(workspace, "tab", command=command).raise_for_status()

    def listed():
        stock.upsert(workspace, description="listed").raise_for_status()
        stock.http.post(f"{stock.workspaces}/{workspace}:resume", json={}).raise_for_status()
        for route in ("session", "status"):
            stock.worker("GET", workspace, route).raise_for_status()
        return stock.http.get(f"/v1/workspaces/{workspace}").raise_for_status().json()

    def watch():
        with contextlib.suppress(TimeoutError):
            while True:
                viewer.recv(0)
        viewer.ping()
        return listed()

    with stock.socket(workspace, "session/tab/connect") as viewer:
        holds = {"typing", "the command sleep"}  # an earlier Ctrl-C could miss the sleep
        eventually(lambda: viewer.send(b" ") or holds <= set(watch()["heldAwakeBy"]))
        viewer.send(b"\x03")
        with pytest.raises(ConnectionClosed) as closed:
            eventually(lambda: not watch())
    assert closed.value.rcvd.code == 4003  # after which the stock client does not try again
    eventually(lambda: listed()["status"] == "hibernated")
    asleep = listed()
    assert (asleep["status"], asleep["lastStop"], asleep["heldAwakeBy"]) == ("hibernated", IDLE, [])
    eventually(lambda: stock.worker("GET", workspace, "startupcompletedz").is_success)


def test_runs_model_calls_and_waiting_commands_outlast_a_forgotten_viewer(laptop, network, model):
    template = {"egressPolicy": {"allowed": [f"{HOST}:443"]}}
    files = {"kimchi_workspace.yaml": json.dumps(template), "ask.py": ASKER}
    asking = laptop.teleport(make_repository(laptop.home / "asking", files))["workspace"]
    laptop.run("secret", "set", "KEY", "--host", HOST, "--workspace", asking, input="k" * 32)
    laptop.sh(asking, "nohup /opt/onggi/bin/python ask.py >answer 2>&1 &")
    eventually(lambda: model.requests)
    sleeper = ("run", "--detach", "--json", "--", "sleep", "600")
    run = json.loads(laptop.run(*sleeper, cwd=make_repository(laptop.home / "running")).stdout)

    restart(laptop, "2")
    url, key = controller_url(laptop), new_key(laptop, "forgetful")["key"]
    with network.entered():
        forget_a_viewer(StockClient(url, key))

    listed = laptop.workspaces()
    assert listed[asking]["held_awake_by"] == [f"a call to {HOST}"]
    assert {"a run", "the command sleep"} <= set(listed[run["workspace"]]["held_awake_by"])

    model.may_answer.set()
    eventually(lambda: laptop.workspaces()[asking]["status"] == "hibernated")
    restart(laptop, "0")
    assert laptop.workspaces()[asking]["last_stop"] == IDLE
    assert f"hello from {HOST}" in laptop.sh(asking, "cat answer")


def test_timers_outlast_an_idle_server_whose_end_the_next_exec_names(new_laptop):
    laptop = new_laptop()
    files = {"nap.py": "import asyncio; asyncio.run(asyncio.sleep(600))"}
    commands = {"waiting": "nap.py", "serving": "-m http.server --bind 127.0.0.1 0"}
    made = {}
    for name, command in commands.items():
        made[name] = laptop.teleport(make_repository(laptop.home / name, files))["workspace"]
        laptop.sh(name, f"nohup /opt/onggi/bin/python {command} >/dev/null 2>&1 &")
    restart(laptop, "2")
    eventually(lambda: laptop.workspaces()[made["serving"]]["status"] == "hibernated")
    held = ["the command python"]
    eventually(lambda: laptop.workspaces()[made["waiting"]]["held_awake_by"] == held)
    restart(laptop, "0")
    assert "which ended: python http.server." in laptop.run("exec", "serving", "true").stderr
    assert laptop.run("exec", "serving", "true").stderr == ""
    laptop.run("hibernate", "waiting")
    assert "which ended: python nap.py." in laptop.run("wake", "waiting").stderr


def test_a_forgotten_forward_lets_its_workspace_sleep(new_laptop, network, tmp_path):
    def reaches_the_workspace():
        with network.entered(), socket.create_connection(("127.0.0.1", port)) as caller:
            caller.recv(1)
        return "Nothing answered on port 3000" in said.read_text()

    laptop = new_laptop()
    workspace = laptop.teleport(make_repository(laptop.home / "project"))["workspace"]
    with (
        (said := tmp_path / "said").open("w") as stderr,
        laptop.start("forward", workspace, "0:3000", stderr=stderr) as forward,
    ):
        port = int(re.search(r":(\d+)", forward.stdout.readline())[1])
        restart(laptop, "2")
        laptop.workspaces()  # or the forward would start the controller, with its own settings
        eventually(reaches_the_workspace)
        eventually(lambda: laptop.workspaces()[workspace]["status"] == "hibernated")
        assert (laptop.workspaces()[workspace]["last_stop"], forward.poll()) == (IDLE, None)
        forward.send_signal(signal.SIGINT)
