"""Errors whose text is for the user: each names the cause and the next step."""


class OnggiError(Exception):
    exit_code = 1


class UsageError(OnggiError):
    """The command or its input is wrong, and nothing was done."""

    exit_code = 2


class ConsentError(UsageError):
    """A question needs a yes, and there is nobody to ask."""

    def __init__(self, question: str, how_to_agree: str) -> None:
        super().__init__(f"{question} {how_to_agree}")
        self.question = question


class UnreachableError(OnggiError):
    """The server did not answer; the same call may work later."""


class ApiError(OnggiError):
    """The server answered with a refusal."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.exit_code = 2 if status == 400 else 1
