"""The runtime's verbs against a real cluster, with no controller around them."""

import asyncio
import contextlib
import inspect
import os
import ssl
import uuid
from dataclasses import replace
from unittest import mock

import pytest
from aiohttp import web

from onggi_common.channel.calls import Channel
from onggi_controller.runtimes.interface import RuntimeFailedError, SandboxShape, State, Volume
from onggi_controller.runtimes.kubernetes import KubernetesRuntime
from onggi_controller.runtimes.kubernetes.certificates import Authority, server_name
from tests.kubernetes.api_proxy import FaultyApi

pytestmark = pytest.mark.kubernetes

SECRET = b"s" * 32
SHAPE = SandboxShape(cpu_millicores=20, memory_bytes=256 * 2**20, disk_bytes=2**30)


@pytest.fixture(scope="module")
def run(network):
    with asyncio.Runner() as runner:

        def run(coroutine):
            with network.entered():
                return runner.run(coroutine)

        yield run


@pytest.fixture(scope="module")
def new_runtime(cluster, namespace, run):
    made, environment = [], asyncio.Lock()

    async def make(kubeconfig=cluster.kubeconfig, on_change=lambda _: None, **settings):
        image = cluster.images["workspace"]
        settings = {"namespace": namespace, "image": image, "sidekick_image": image} | settings
        variables = {f"ONGGI_KUBERNETES_{key.upper()}": value for key, value in settings.items()}
        async with environment:
            with mock.patch.dict(os.environ, variables, KUBECONFIG=str(kubeconfig)):
                runtime = KubernetesRuntime(SECRET, own_port=7420)
                await runtime.open(on_change)
        made.append(runtime)
        return runtime

    yield make
    for runtime in made:
        run(runtime.close())


@pytest.fixture(scope="module")
def runtime(new_runtime, run):
    return run(new_runtime())


@pytest.fixture(scope="module")
def sandbox(runtime, run):
    """One that runs, and that every test leaves running."""
    sandbox = run(launch(runtime))
    run(reach(runtime, sandbox))
    return sandbox


@pytest.fixture(scope="module")
def kubectl(cluster, namespace):
    return lambda *arguments: cluster.kubectl(f"--namespace={namespace}", *arguments)


async def until(check):
    async with asyncio.timeout(45):
        while True:
            value = check()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.2)


async def launch(runtime, shape=SHAPE):
    sandbox = str(uuid.uuid4())
    for _ in range(2):
        await runtime.create_volume(sandbox, shape)
        await runtime.start(sandbox, shape)
    return sandbox


async def becomes(runtime, sandbox, state, words=""):
    seen = None

    async def check():
        nonlocal seen
        seen = await runtime.observe(sandbox)
        return seen.state is state and words in seen.reason

    with contextlib.suppress(TimeoutError):
        await until(check)
    assert (seen.state, words in seen.reason) == (state, True), seen
    return seen


async def list_sessions(channel):
    with contextlib.closing(channel):
        return await channel.call("sessions", {})


async def reach(runtime, sandbox):
    async def answers():
        with contextlib.suppress(OSError):
            return await list_sessions(await runtime.dial(sandbox, "worker"))

    seen = await becomes(runtime, sandbox, State.RUNNING)
    await until(answers)
    return seen


def test_an_evicted_pod_comes_back_with_its_files(
    cluster, namespace, kubectl, runtime, sandbox, run
):
    name = f"onggi-{sandbox}"

    def shell(script):
        return kubectl("exec", name, "--", "sh", "-ec", script).split()

    shell("git init -q; echo kept >file; chmod 600 file")
    run(runtime.assign(Volume(sandbox, "w1")))
    before = cluster.get("-n", namespace, "pod", name)["metadata"]
    assert before["labels"]["onggi/workspace"] == "w1"
    assert before["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"

    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    cluster.create(eviction, f"--raw=/api/v1/namespaces/{namespace}/pods/{name}/eviction")
    run(becomes(runtime, sandbox, State.STOPPED))
    assert not kubectl("get", "pod", name, "--ignore-not-found")
    run(runtime.start(sandbox, SHAPE))

    assert run(reach(runtime, sandbox)).instance != before["uid"]
    found = shell("cat file; stat -c %u:%a . file; git status --short file")
    assert found == ["kept", "1000:700", "1000:600", "??", "file"]


def test_only_the_controllers_certificate_opens_a_sandbox(
    cluster, namespace, sandbox, run, tmp_path
):
    address = cluster.get("-n", namespace, "pod", f"onggi-{sandbox}")["status"]["podIP"]

    async def ask(context, name=sandbox):
        streams = asyncio.open_connection(
            address, 15443, ssl=context, server_hostname=server_name(name)
        )
        return await list_sessions(Channel(*await streams))

    controller = Authority(SECRET).dialling_context("worker")
    assert run(ask(controller)) == {"sessions": []}
    with pytest.raises(ssl.SSLCertVerificationError):
        run(ask(controller, name="another"))

    files = Authority(SECRET).sidekick_files("another")
    neighbour = ssl.create_default_context(cadata=files["ca.crt"])
    neighbour.set_alpn_protocols(["worker"])
    with pytest.raises((ConnectionError, ssl.SSLError)):
        run(ask(neighbour))
    (tmp_path / "pem").write_text(files["tls.key"] + files["tls.crt"])
    neighbour.load_cert_chain(tmp_path / "pem")
    with pytest.raises((ConnectionError, ssl.SSLError)):
        run(ask(neighbour))


def test_the_api_server_and_the_controller_are_closed(new_runtime, run):
    runtime = run(new_runtime(closed='["10.9.0.0/16"]', service="10.8.0.7"))
    assert runtime.closed() == {
        "networks": ["10.200.0.1", "10.8.0.7", "10.9.0.0/16"],
        "internalPorts": [6443, 7420, 10250, 15443],
    }


def test_what_cannot_start_says_why_and_can_be_destroyed(cluster, new_runtime, run):
    places = [cluster.namespace() for _ in range(3)]
    plain, full, strict = places
    cluster.kubectl("-n", full, "create", "quota", "none", "--hard=pods=0")
    baseline = "pod-security.kubernetes.io/enforce=baseline"
    cluster.kubectl("label", "namespace", strict, baseline, "--overwrite")

    async def case(words, state=None, shape=SHAPE, namespace=plain, **settings):
        runtime, sandbox = await new_runtime(namespace=namespace, **settings), str(uuid.uuid4())
        await runtime.create_volume(sandbox, shape)
        if state:
            await runtime.start(sandbox, shape)
            await becomes(runtime, sandbox, state, words)
        else:
            with pytest.raises(RuntimeFailedError, match=words):
                await runtime.start(sandbox, shape)
        for _ in range(2):
            await runtime.destroy(sandbox)
        assert (await runtime.observe(sandbox)).state is State.GONE
        with pytest.raises(RuntimeFailedError, match="volume is gone"):
            await runtime.start(sandbox, shape)

    async def cases():
        await asyncio.gather(
            case("Insufficient cpu", State.STARTING, replace(SHAPE, cpu_millicores=1_000_000)),
            case(
                "the image localhost/absent:1 cannot be pulled",
                State.STARTING,
                image="localhost/absent:1",
                image_pull_policy="Never",
            ),
            case('"absent" not found', State.STARTING, storage_class="absent"),
            case("its fence container ended", State.STOPPED, sidekick_image="localhost/pause:1"),
            case("quota has no room for its pod.*exceeded quota: none", namespace=full),
            case("Pod Security refused.*enforce=privileged.*NET_ADMIN", namespace=strict),
        )

    run(cases())
    for place in places:
        left = ("-n", place, "pods,secrets,persistentvolumeclaims")
        run(until(lambda left=left: not cluster.get(*left)["items"]))
        cluster.delete_namespace(place)


def test_a_pod_killed_for_memory_says_so_and_is_replaced(kubectl, runtime, run):
    sandbox = run(launch(runtime, replace(SHAPE, memory_bytes=6 * 2**20)))
    killed = run(becomes(runtime, sandbox, State.STOPPED, "it ran out of memory"))
    run(runtime.start(sandbox, SHAPE))
    assert run(runtime.observe(sandbox)).instance not in ("", killed.instance)

    run(runtime.stop(sandbox))
    left = kubectl("get", "pods,secrets,pvc", f"--selector=onggi/sandbox={sandbox}", "-o", "name")
    assert left.split() == [f"persistentvolumeclaim/onggi-{sandbox}"]
    assert run(runtime.observe(sandbox)).state is State.STOPPED


def test_the_watch_outlives_an_outage_a_410_and_throttling(
    cluster, new_runtime, runtime, sandbox, run, tmp_path
):
    api, changed = FaultyApi(cluster, tmp_path), set()
    too_big = replace(SHAPE, cpu_millicores=1_000_000)

    async def story():
        watcher = await new_runtime(api.kubeconfig, changed.add)
        await until(lambda: api.is_watched)
        assert sandbox in changed

        # What runs is known from the watch alone.
        api.requests.clear()
        await reach(watcher, sandbox)
        assert not api.requests

        await api.stop()
        await becomes(watcher, sandbox, State.UNKNOWN, "does not answer")
        assert (await watcher.observe("never-made")).state is State.UNKNOWN
        assert "does not answer" in await watcher.refusal()
        assert await list_sessions(await watcher.dial(sandbox, "worker")) == {"sessions": []}
        unseen = await launch(runtime, too_big)
        await api.start()
        await until(lambda: unseen in changed and api.is_watched)
        assert await watcher.refusal() is None

        api.drops_events = True
        await runtime.stop(unseen)
        changed.clear()
        api.end_watches()
        api.drops_events, api.expires_watch = False, True
        await until(lambda: api.expired and unseen in changed and api.is_watched)

        api.answers = [web.Response(status=404, text="no such backend")]
        assert (await watcher.observe(unseen)).state is State.UNKNOWN

        api.requests.clear()
        api.answers = [web.Response(status=429, headers={"Retry-After": "2"})]
        await watcher.destroy(unseen)
        assert api.requests[1] - api.requests[0] > 1.9
        assert (await watcher.observe(unseen)).state is State.GONE

        api.answers = [web.Response(status=429, headers={"Retry-After": "60"})]
        await becomes(watcher, unseen, State.UNKNOWN, "throttling")
        await reach(watcher, sandbox)
        await watcher.close()

    run(api.start())
    try:
        run(story())
    finally:
        run(api.stop())
