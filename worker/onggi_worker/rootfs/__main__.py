"""`python -m onggi_worker.rootfs resolve|fetch|unpack`, each for the call of that name.

The call's arguments are the first line of stdin, and for `unpack` a tar archive follows them. The
reply is printed.
"""

import contextlib
import io
import json
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onggi_worker.rootfs import fitting
from onggi_worker.rootfs.layers import ImageError, Layers
from onggi_worker.rootfs.registry import Registry
from onggi_worker.snapshots import arrival
from onggi_worker.snapshots.folders import remove
from onggi_worker.system import own_system
from onggi_worker.system.environment import in_home


@contextlib.contextmanager
def _draft(name: str) -> Iterator[str]:
    remove(path := in_home(name))
    os.mkdir(path, 0o755)
    try:
        yield path
    finally:
        remove(path)


@contextlib.contextmanager
def _registry(asked: Any) -> Iterator[Registry]:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            yield Registry(asked["image"], asked["login"], asked["maxBytes"], Path(scratch))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ImageError("its registry does not describe it as a container image") from error


def _answer(verb: str, source: io.BufferedReader) -> object:
    asked = json.loads(source.readline())
    if verb == "resolve":
        with _registry(asked) as registry:
            return {"digest": registry.digest()}
    with _draft(own_system.PACKED_NAME) as root:
        layers, variables = Layers(root, asked["maxBytes"]), {}
        if verb == "unpack":
            layers.apply(source)
        else:
            with _registry(asked) as registry, _draft(".onggi-layers") as downloads:
                variables = registry.variables()
                for path in registry.download(Path(downloads)):
                    with path.open("rb") as file:
                        layers.apply(file)
        fitting.fit_image(root, variables)
        return arrival.hand_over()


def main() -> None:
    os.umask(0o022)
    # Exit through an exception, so that skopeo is ended and the drafts are removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("it was stopped"))
    try:
        with open(sys.stdin.fileno(), "rb") as source:
            print(json.dumps(_answer(sys.argv[1], source)))
    except ImageError as error:
        sys.exit(str(error).replace("\n", " "))
    except OSError as error:
        sys.exit(f"it cannot be unpacked: {error}")


if __name__ == "__main__":
    main()
