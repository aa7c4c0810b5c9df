"""`python -m onggi_worker.snapshots pack [FD]|unpack|check`.

`pack` writes the home to stdout, and the others read an archive from stdin. If FD, a pipe to the
keeper, is given, `pack` may pause the sandbox's programs.
"""

import io
import json
import os
import resource
import signal
import sys
from typing import IO

import zstandard

from onggi_worker.snapshots import arrival
from onggi_worker.snapshots.entries import CHUNK_BYTES, ArchiveError
from onggi_worker.snapshots.packer import pack
from onggi_worker.snapshots.pause import NO_PROGRAMS, SandboxPrograms
from onggi_worker.snapshots.unpacker import check, unpack
from onggi_worker.system import own_system
from onggi_worker.system.spawn import end_with_parent

_MAX_WINDOW_BYTES = 8 * 2**20  # Packing uses 2 MiB.


def _pack(home: bytes) -> None:
    if own_system.is_unmounted():
        raise ArchiveError("its system cannot be mounted, and a snapshot would lack it")
    programs = NO_PROGRAMS
    if sys.argv[2:]:
        # A pause must not outlast its worker, or it could overlap the next worker's.
        end_with_parent(signal.SIGKILL)
        programs = SandboxPrograms(int(sys.argv[2]))
    compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
    with compressor.stream_writer(sys.stdout.buffer) as stream:
        pack(home, stream.write, programs)


def _input() -> IO[bytes]:
    decompressor = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW_BYTES)
    stream = decompressor.stream_reader(sys.stdin.buffer, read_across_frames=True)
    return io.BufferedReader(stream, CHUNK_BYTES)


def main() -> None:
    os.nice(10)
    os.umask(0o077)
    # The walk holds one descriptor for each level of folders.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Exit through an exception, so that widened modes are restored.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("it was stopped"))
    try:
        match sys.argv[1]:
            case "pack":
                _pack(os.environb[b"HOME"])
            case "unpack":
                unpack(os.environb[b"HOME"], _input())
                print(json.dumps(arrival.hand_over()))
            case _:
                check(_input())
    except ArchiveError as error:
        sys.exit(str(error))
    except zstandard.ZstdError as error:
        sys.exit(f"the archive is damaged: {error}")


if __name__ == "__main__":
    main()
