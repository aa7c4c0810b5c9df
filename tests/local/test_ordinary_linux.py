"""The host's own PostgreSQL, Chromium, Java and npm, in a sandbox with no system of its own."""

import json

import pytest

from tests.support.mocks import HttpsMock
from tests.support.repositories import make_repository

FETCH = """
public class Fetch {
    public static void main(String[] urls) throws Exception {
        java.net.URI.create(urls[0]).toURL().openStream().transferTo(System.out);
        System.out.println(Runtime.getRuntime().maxMemory() < 512 << 20);
    }
}
"""


@pytest.fixture(scope="module")
def site(network, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    with HttpsMock(network, "site.ordinary.test", directory, trusted=True) as site:
        yield site


@pytest.fixture(scope="module")
def sh(laptop, site):
    template = {"resources": {"memory": "512Mi"}, "egressPolicy": {"allowed": [site.name]}}
    files = {"kimchi_workspace.yaml": json.dumps(template), "Fetch.java": FETCH}
    workspace = laptop.teleport(make_repository(laptop.home / "ordinary", files))["workspace"]
    return lambda script, **options: laptop.sh(workspace, script, **options)


@pytest.mark.debian
def test_postgresql_starts_with_its_usual_commands(sh):
    script = """
        initdb --no-sync ~/pg >&2 && pg_ctl -D ~/pg -l ~/log start >&2
        psql -Atc 'select 1' postgres; pg_ctl -D ~/pg stop >&2
    """
    assert sh(script) == "1\n"
    assert "\n2\n" in sh("pg_virtualenv psql -Atc 'select 2'")


def test_chromium_opens_a_page(sh):
    page = "data:text/html,<script>document.write(6*7)</script>"
    assert "<body>42</body>" in sh(f"chromium --headless --no-sandbox --dump-dom '{page}'")


def test_java_sees_its_memory_and_trusts_the_companys_ca(sh, site):
    assert sh(f"java Fetch.java {site.url}") == f"hello from {site.name}\ntrue\n"


def test_node_is_given_every_authority_that_the_system_has(sh):
    assert sh('cmp "$NODE_EXTRA_CA_CERTS" "$SSL_CERT_FILE" && echo same') == "same\n"


def test_npm_trusts_it_whatever_its_settings_name(sh, site):
    sh("echo cafile=/etc/ssl/certs/ca-certificates.crt >~/.npmrc")
    sh(f"npm ping --fetch-retries=0 --registry={site.url}")
    assert any(path.startswith("/-/ping") for path in site.paths)
