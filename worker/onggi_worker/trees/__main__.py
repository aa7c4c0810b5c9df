"""`python -m onggi_worker.trees` is the helper that receives a teleport into one directory."""

from pathlib import Path

from onggi_common.helpers import Wire, serve
from onggi_common.trees.git import TreeError
from onggi_common.trees.wire import sandbox_store
from onggi_worker.trees.receiver import receive


def _converse(wire: Wire, directory: str) -> None:
    receive(wire, Path(directory), Path.home() / sandbox_store(directory))


def main() -> None:
    serve(_converse, (TreeError,))


if __name__ == "__main__":
    main()
