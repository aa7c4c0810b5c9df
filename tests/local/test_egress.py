"""Egress that the test cluster cannot show: its pods have no IPv6, nor the host's programs."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.mocks import HttpMock, HttpsMock
from tests.support.repositories import make_repository

IPV6 = "2001:db8:8::8"


@pytest.fixture(scope="module")
def sh(laptop):
    laptop.env["ONGGI_EGRESS_INTERNAL"] += f",{IPV6}"
    template = json.dumps({"egressPolicy": {"allowed": ["*.local-egress.test", f"{IPV6}/128"]}})
    project = make_repository(laptop.home / "egress", {"kimchi_workspace.yaml": template})
    workspace = laptop.teleport(project)["workspace"]
    return lambda script, **options: laptop.sh(workspace, script, **options)


def test_an_ipv6_address_is_reached_by_cidr_and_by_a_name_that_has_no_other(sh, network):
    with network.owning(IPV6), HttpMock(network, "six.local-egress.test", address=IPV6) as site:
        assert sh(f"curl -sS 'http://[{IPV6}]' {site.url}") == f"hello from {site.name}\n" * 2


if Path("/usr/bin/node").exists():

    def test_node_needs_no_proxy_settings(sh, network, tmp_path):
        with HttpsMock(network, "node.local-egress.test", tmp_path) as site:
            fetch = shlex.quote(f"fetch('{site.url}').then(r => r.text()).then(console.log)")
            script = f"cat >ca.crt; NODE_EXTRA_CA_CERTS=ca.crt node -e {fetch}"
            assert f"hello from {site.name}" in sh(script, input=site.certificate.read_text())
