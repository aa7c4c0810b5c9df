"""Egress by name from a real sandbox, beside tinyproxy. Both check a list; only ours keeps a log.

The same client also dials the origin directly, which shows that neither end is the bottleneck.
"""

import contextlib
import subprocess
from pathlib import Path

from benchmarks.measuring import interleaved
from benchmarks.rows import Figure, row
from tests.support.laptop import embedded_laptop
from tests.support.tinyproxy import Tinyproxy

_HOST, _PORT = "origin.test", "8080"
_LOAD = ["python3", "-Ic", Path(__file__).with_name("egress_load.py").read_text()]
_BYTES, _CONNECTIONS = 10**9, 2000


@row("egress", rounds=7)
def egress(stage, rounds):
    network, address = stage.network, stage.network.next_address()
    network.add_host(_HOST, address)
    serve = network.command([*_LOAD, "serve", address, _PORT])
    origin = stage.enter_context(subprocess.Popen(serve, stdout=subprocess.PIPE))
    stage.callback(origin.kill)
    assert origin.stdout.readline() == b"listening\n"
    proxy = Tinyproxy(network, stage.folder, hosts={_HOST: address}, only=[_HOST], lean=True)
    stage.enter_context(proxy)
    laptop = embedded_laptop(stage.folder / "home", network)
    stage.enter_context(contextlib.closing(laptop))
    (project := stage.folder / "project").mkdir()
    (project / "kimchi_workspace.yaml").write_text(f"egressPolicy: {{allowed: [{_HOST}]}}")
    workspace = laptop.teleport(project)["workspace"]

    def rates(amount, connections, size):
        fetch = [*_LOAD, "fetch", _HOST, _PORT, str(connections), str(size)]

        def outside(*via):
            return amount / float(subprocess.check_output(network.command([*fetch, *via])))

        return interleaved(
            rounds,
            lambda: amount / float(laptop.run("exec", workspace, "--", *fetch).stdout),
            lambda: outside(proxy.address, str(proxy.port)),
            outside,
        )

    ours, theirs, direct = rates(_BYTES / 10**6, 1, _BYTES)
    yield Figure("Egress throughput", ours, "MB/s", theirs, "tinyproxy", at_least=2)
    yield Figure("The same download with no proxy", direct, "MB/s")
    ours, theirs, direct = rates(_CONNECTIONS, _CONNECTIONS, 0)
    yield Figure("New egress connections", ours, "a second", theirs, "tinyproxy", at_least=0.8)
    yield Figure("The same connections with no proxy", direct, "a second")
