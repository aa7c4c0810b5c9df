"""The first process of a pod's workspace container: `python -m onggi_worker.pod`.

Its sockets are abstract, so the sidekick reaches them through the containers' shared network
namespace, and never dials a path that the workload could replace.
"""

import os
import socket

from onggi_worker import keeper


def _listen(address: str) -> int:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    return listener.detach()


if __name__ == "__main__":
    os.chdir(os.environ["HOME"])
    keeper.keep(_listen("\0onggi-worker"), _listen("\0onggi-ssh"))
