"""The refusals that a teleport and a pull share."""

from onggi.errors import UsageError
from onggi.options import Option

USE_ANOTHER_WORKSPACE = (
    " Move that aside, or leave out ",
    Option.WORKSPACE,
    " to get a new workspace.",
)


def unrelated_history(remote_directory: str) -> UsageError:
    return UsageError(
        f"{remote_directory} in the workspace holds a repository with another history.",
        *USE_ANOTHER_WORKSPACE,
    )
