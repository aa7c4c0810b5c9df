"""Turns the failures of git and of the disk into errors that a command can show."""

from collections.abc import Iterator
from contextlib import contextmanager

from onggi.errors import OnggiError
from onggi_common.trees.git import TreeError


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except TreeError as error:
        raise OnggiError(str(error)) from error
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename in ("git", "rsync", "ssh"):
            raise OnggiError(f"{error.filename} is not installed. Install it first.") from error
        raise OnggiError(f"{error}. Put that right, then try again.") from error
