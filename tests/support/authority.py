"""The mocks' CA, which the shared servers of both runtimes have as their company CA.

`HttpsMock(..., trusted=True)` is signed by it. Each run has one, for all its processes.
"""

import os

from onggi_controller.crypto.workspace_ca import make_authority


def _authority():
    return make_authority(os.environ.get("ONGGI_TEST_RUN", "").encode(), "of the mocks")


def certificate():
    return _authority()[0]


def write(directory):
    """Gives the paths of its certificate and its key."""
    paths = directory / "mocks-ca.crt", directory / "mocks-ca.key"
    for path, text in zip(paths, _authority(), strict=True):
        path.write_text(text)
    return paths
