"""The pytest plugin that gives tests a cluster, and removes afterwards what the run added."""

import contextlib
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.cluster import clusters
from tests.support.cluster.releases import Release

_RUN = "ONGGI_TEST_RUN"


def _run():
    return Path(os.environ[_RUN])


def _is_worker(config):
    return hasattr(config, "workerinput")


def pytest_configure(config):
    if not _is_worker(config):
        run = Path(tempfile.gettempdir(), f"onggi-run-{uuid.uuid4().hex[:12]}")
        run.mkdir(0o700)
        os.environ[_RUN] = str(run)


def pytest_unconfigure(config):
    if not _is_worker(config):
        try:
            clusters.clean_up(_run())
        finally:
            shutil.rmtree(_run())


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """Builds before the test's time limit starts. The fixtures report it if that failed."""
    if item.get_closest_marker("kubernetes"):
        with contextlib.suppress(AssertionError):
            clusters.start_cluster(_run())
            clusters.load_images(_run())
    return (yield)


@pytest.fixture(scope="session")
def cluster():
    with contextlib.closing(clusters.Cluster(_run())) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def namespace(cluster):
    name = cluster.namespace()
    yield name
    cluster.delete_namespace(name)


@pytest.fixture(scope="session")
def release(cluster):
    """The one release that the whole run shares. Add users to it, and change nothing else."""

    def install():
        return Release(cluster, cluster.run).install().namespace

    namespace = clusters.once(cluster.run, "release", install)
    with contextlib.closing(Release(cluster, cluster.run, namespace)) as release:
        yield release


@pytest.fixture(scope="module")
def new_release(cluster, tmp_path_factory):
    """Makes releases, not yet installed, that a module may configure, upgrade and break."""
    made = []

    def make():
        made.append(Release(cluster, tmp_path_factory.mktemp("release")))
        return made[-1]

    yield make
    for release in made:
        release.close()
        cluster.delete_namespace(release.namespace, release.sandbox_namespace)
