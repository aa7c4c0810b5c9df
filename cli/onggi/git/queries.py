"""What commands ask git about the user's directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onggi.errors import OnggiError
from onggi_common.trees.git import TreeError, git


@contextmanager
def reported() -> Iterator[None]:
    """Turns the failures of git and of the disk into errors for the user."""
    try:
        yield
    except TreeError as error:
        raise OnggiError(str(error)) from error
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename in ("git", "rsync", "ssh"):
            raise OnggiError(f"{error.filename} is not installed. Install it first.") from error
        raise OnggiError(f"{error}. Put that right, then try again.") from error


def repository_root(directory: Path) -> Path | None:
    with reported():
        try:
            return Path(git(directory, "rev-parse", "--show-toplevel")[:-1])
        except TreeError as error:
            # Only a search that found nothing. A broken or distrusted repository is a failure.
            if "fatal: not a git repository (or any" in str(error):
                return None
            raise


def author(directory: Path) -> tuple[str | None, str | None]:
    """The name and email under which the user commits here."""
    with reported():
        name, email = (
            git(directory, "config", "--get", key, absent_ok=True)[:-1] or None
            for key in ("user.name", "user.email")
        )
    return name, email
