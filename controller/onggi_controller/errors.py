"""The controller's errors. A refusal has an HTTP status and a message for the user."""

from collections.abc import Mapping

from onggi_common.home.paths import ALREADY_RUNNING


class RefusedError(Exception):
    status = 400


class AmbiguousError(RefusedError):
    def __init__(self, reference: str, labels_by_id: Mapping[str, str]) -> None:
        choices = "".join(f"\n  {each}  {label}" for each, label in labels_by_id.items())
        super().__init__(f"{reference} is ambiguous; use one of these ids:{choices}")


class UnauthenticatedError(RefusedError):
    status = 401


class ForbiddenError(RefusedError):
    status = 403


class NotFoundError(RefusedError):
    status = 404


class ConflictError(RefusedError):
    status = 409


class NoRoomError(RefusedError):
    """A new workspace cannot be made now. The stock client shows the text of this status."""

    status = 429


class TooManyError(RefusedError):
    status = 429

    def __init__(self, message: str, retry_seconds: int = 0) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class WorkspaceFaultError(RefusedError):
    """The workspace failed, or did not answer as it should."""

    status = 502


class UnavailableError(RefusedError):
    status = 503


class SetupError(Exception):
    """The controller cannot run as it is set up. The text is for its operator."""

    exit_code = 2


class AlreadyRunningError(SetupError):
    exit_code = ALREADY_RUNNING
