"""Simple questions that commands ask git about the user's directory."""

from pathlib import Path

from onggi.state.failures import reported
from onggi_common.trees.git import TreeError, git


def repository_root(directory: Path) -> Path | None:
    with reported():
        try:
            return Path(git(directory, "rev-parse", "--show-toplevel")[:-1])
        except TreeError as error:
            # Only this message means "no repository". A broken or distrusted one is a failure.
            if "fatal: not a git repository (or any" in str(error):
                return None
            raise


def author(directory: Path) -> tuple[str | None, str | None]:
    """Gives the name and email under which the user commits here."""
    with reported():
        name, email = (
            git(directory, "config", "--get", key, absent_ok=True)[:-1] or None
            for key in ("user.name", "user.email")
        )
    return name, email
