"""`python -m onggi_worker.files` is the helper for the SDK's `files`. It answers one call:

    read   {path}                a stream, then {}
    write  {path}, a stream      {}
    list   {path}                {entries: [[name, kind, size, mode, modified], ...]}

An {error} can take the place of the last message. It may come before all of a write has been read.
"""

from onggi_common.helpers import Wire, serve
from onggi_worker.files import operations


def _converse(wire: Wire) -> None:
    match wire.read():
        case {"call": "read", "path": path}:
            try:
                for block in operations.read(path):
                    wire.write_block(block)
            except OSError:
                wire.write_block(b"")  # The error is a message, so the stream must end first.
                raise
            wire.write_block(b"")
            wire.write()
        case {"call": "write", "path": path}:
            operations.write(path, wire.read_blocks())
            wire.write()
        case {"call": "list", "path": path}:
            wire.write(entries=list(operations.entries(path)))


if __name__ == "__main__":
    serve(_converse)
