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


class OutdatedServerError(OnggiError):
    def __init__(self) -> None:
        super().__init__(
            "the server is too old for this Onggi; upgrade it, or run `onggi down` "
            "if it is this machine's own"
        )


class CommandError(OnggiError):
    """A command in a sandbox failed. `exit_code` is its own."""

    def __init__(self, subject: str, exit_code: int, stdout: bytes, stderr: bytes) -> None:
        from onggi.ui.output import printable

        lines = (stderr or stdout)[-2000:].decode(errors="replace").splitlines()
        super().__init__("\n".join([f"{subject} exited with {exit_code}", *map(printable, lines)]))
        self.exit_code, self.stdout, self.stderr = exit_code, stdout, stderr


class CommandTimeoutError(OnggiError, TimeoutError):
    """A command was ended for taking too long. It holds what `exec` had collected."""

    stdout = stderr = b""


class ApiError(OnggiError):
    """The server answered with a refusal."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.exit_code = 2 if status == 400 else 1
