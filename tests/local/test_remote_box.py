"""`onggi login ssh://`, between two network namespaces, against a real OpenSSH server."""

import fcntl
import re
import signal
import subprocess
import sys
import uuid
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.box import ADDRESS, PORT, USER, Box
from tests.support.controllers import kill_controller
from tests.support.repositories import make_repository
from tests.support.sign_ins import Page
from tests.support.tmux import Tmux
from tests.support.waiting import eventually

pytestmark = pytest.mark.sandbox

_RECKLESS = "ForwardAgent yes\nRequestTTY force\nRemoteCommand top\nLocalForward 4000 localhost:1\n"
_NOISE = 'printf "Welcome {"; echo oops >&2; echo "agent=$SSH_AUTH_SOCK" >> ~/agents\n'


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    box = Box(tmp_path_factory.mktemp("remote"))
    with (box.laptop.home / ".ssh/config").open("a") as config:
        config.write(_RECKLESS)
    (box.home / ".bashrc").write_text(_NOISE)
    yield box
    box.close()


@pytest.fixture
def agent(box):
    path = box.laptop.home / "agent"
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield {"SSH_AUTH_SOCK": str(path)}
        process.terminate()


def test_a_changed_host_key_or_a_missing_onggi_saves_no_login(box):
    laptop, url = box.laptop, f"ssh://{USER}@{ADDRESS}:{PORT}"
    known = laptop.home / ".ssh/known_hosts"
    true_key = known.read_text()
    known.write_text(f"[{ADDRESS}]:{PORT} {(laptop.home / '.ssh/id_ed25519.pub').read_text()}")
    try:
        assert "Host key verification failed" in laptop.run("login", url, status=1).stderr
    finally:
        known.write_text(true_key)
    assert "pip install" in laptop.run("login", f"{url}/no/such/onggi", status=1).stderr
    assert [each["name"] for each in laptop.json("servers")] == ["embedded"]


def test_a_session_on_a_box_outlives_the_link(box, agent, request):
    laptop, logins = box.laptop, box.logins()
    laptop.run("login", "ssh://kiln", env=agent | {"ONGGI_API_KEY": "for-another-server"})
    assert set((box.home / "agents").read_text().split()) == {"agent="}
    with laptop.network.entered(), pytest.raises(httpx.ConnectError):
        httpx.get("http://127.0.0.1:4000", trust_env=False)

    project = make_repository(laptop.home / "jar")
    script = (
        "echo ready; until [ -e ~/go ]; do sleep 0.05; done; "
        "echo fired > glaze; echo went-on; read; echo got-$REPLY"
    )
    workspace = laptop.teleport(project, "--", "bash", "-c", script)["workspace"]
    tmux = Tmux(laptop.env)
    request.addfinalizer(tmux.close)
    tmux.start(laptop.command([laptop.program, "attach"], project))
    tmux.wait_for("ready")
    assert box.logins() == logins + 1
    assert not (laptop.state / "store.sqlite").exists()

    with box.cut_off():
        assert box.local.sh(workspace, "touch ~/go; until grep fired glaze; do sleep 0.05; done")
        assert "went-on" not in tmux.text()
    tmux.wait_for("went-on")  # No other command ran, so the viewer connected again by itself.
    tmux.press("C-d")
    tmux.wait_for("status=0")

    kill_controller(box.local)
    tmux.start(laptop.command([laptop.program, "attach"], project))
    tmux.wait_for("went-on")
    tmux.enter("it")
    tmux.wait_for("got-it")
    laptop.run("pull", cwd=project)
    assert (project / "glaze").read_text() == "fired\n"
    assert box.logins() == logins + 2


def test_ssh_hosts_and_forwarded_ports_reach_a_workspace_on_the_box(box):
    laptop = box.laptop
    laptop.run("login", "ssh://kiln")
    project = make_repository(laptop.home / "bowl")
    (project / "slip").write_text("wet")
    server = "python3 -m http.server --bind 127.0.0.1 3000"
    workspace = laptop.teleport(project, "--allow-dirty", "--", *server.split())["workspace"]

    config = laptop.home / ".ssh/config"
    before = config.read_bytes()
    laptop.run("ssh-config", "--yes")
    command = laptop.command(["ssh", "onggi-bowl", "cat bowl/slip"])
    assert subprocess.check_output(command, env=laptop.env, stdin=subprocess.DEVNULL) == b"wet"
    laptop.run("ssh-config", "--remove")
    assert config.read_bytes() == before

    laptop.sh(workspace, "until (: </dev/tcp/127.0.0.1/3000) 2>&-; do sleep 0.05; done")
    with laptop.start("forward", workspace, "0:3000") as forward:
        url = forward.stdout.readline().split()[0]
        with laptop.network.entered():
            assert httpx.get(f"{url}/slip", trust_env=False, timeout=60).text == "wet"
        forward.send_signal(signal.SIGINT)


def test_a_console_session_on_a_box_ends_with_the_relay_that_held_its_port(box):
    laptop = box.laptop
    laptop.run("login", "ssh://kiln")

    def signed_in():
        link = urlsplit(laptop.json("console")["url"])
        page = Page(f"http://{link.netloc}", Connection="keep-alive")
        with laptop.network.entered():
            page.get("/console/").raise_for_status()
            page.sign_in(code=link.fragment.removeprefix("link=")).raise_for_status()
        return page

    def status(page):
        with laptop.network.entered():
            return page.get("/v1/me").status_code

    def socket_ending(page):
        [(name, value)] = page.cookies.items()
        url = f"ws://{page.base_url.netloc.decode()}/w/{uuid.uuid4()}/v1/terminal/none"
        offered = ["onggi", f"proof.{page.headers['X-Onggi-Proof']}"]
        headers = {"Cookie": f"{name}={value}", "Origin": page.headers["Origin"]}
        options = {"additional_headers": headers, "proxy": None, "open_timeout": 60}
        with (
            laptop.network.entered(),
            connect(url, subprotocols=offered, **options) as socket,
            pytest.raises(ConnectionClosed) as closed,
        ):
            socket.recv(60)
        return closed.value.rcvd.code

    old = signed_in()
    assert (status(old), socket_ending(old)) == (200, 4004)  # signed in; no such workspace

    # The relay leaves when its record is gone, and its successor takes the same port.
    [record] = laptop.state.glob("boxes/*/doorway.json")
    kept = record.read_bytes()
    record.unlink()
    with record.with_name("doorway.lock").open() as life:
        fcntl.flock(life, fcntl.LOCK_EX)
    record.write_bytes(kept)
    new = signed_in()
    assert new.base_url == old.base_url
    assert (status(new), status(old), socket_ending(old)) == (200, 401, 4001)


def test_the_sdk_env_doctor_and_down_reach_the_box(box):
    laptop = box.laptop
    laptop.run("login", "ssh://kiln")
    key = (box.local.state / "controller.key").read_text()
    assert key not in (laptop.state / "servers.json").read_text()

    program = "import onggi; print(onggi.Client('ssh://kiln').api.whoami()['username'])"
    command = laptop.command([sys.executable, "-c", program])
    assert subprocess.check_output(command, env=laptop.env, text=True) == "local\n"

    endpoint = re.search(r"ENDPOINT=(\S+);", laptop.run("env").stdout)[1]
    with laptop.network.entered(), httpx.Client(trust_env=False, timeout=60) as http:
        me = http.get(f"{endpoint}/v1/me", headers={"Authorization": f"Bearer {key}"})
        assert me.json()["username"] == "local"

    checks = {each["name"]: each for each in laptop.json("doctor")}
    assert "ssh://kiln answers" in checks["server"]["detail"]
    assert checks["trial sandbox"]["status"] == checks["logout"]["status"] == "ok"

    assert "Stopped ssh://kiln" in laptop.run("down").stderr
    assert not (box.local.state / "controller.json").exists()
    eventually(lambda: not list(laptop.state.glob("boxes/*/ssh")))
    assert not list(laptop.state.glob("boxes/*/link.json"))
