"""Errors whose text is for the user: each names the cause and the next step."""

from onggi.options import Option, Part, Spelling, as_flag, spell
from onggi.text import printable


class OnggiError(Exception):
    """The message is a sequence of text and options. It names flags until it is spelt anew."""

    exit_code = 1

    def __init__(self, *parts: Part) -> None:
        super().__init__(spell(parts, as_flag))
        self.parts = parts

    def respell(self, spelling: Spelling) -> None:
        self.args = (spell(self.parts, spelling),)


class UsageError(OnggiError):
    """The command or its input is wrong, and nothing was done."""

    exit_code = 2


class ConsentError(UsageError):
    """A question needs a yes, and there is nobody to ask."""

    def __init__(self, question: str, option: Option = Option.YES) -> None:
        super().__init__(f"{question} There is no terminal to ask on: pass ", option, " to agree.")
        self.question = question


class UnreachableError(OnggiError):
    """The server did not answer; the same call may work later."""


class StartError(OnggiError):
    """A workspace did not become ready."""


class OutdatedServerError(OnggiError):
    def __init__(self) -> None:
        super().__init__(
            "the server is too old for this Onggi; upgrade it, or run `onggi down` "
            "if it is this machine's own"
        )


class CommandError(OnggiError):
    """A command in a sandbox failed. `exit_code` is the command's own."""

    def __init__(
        self, subject: str, exit_code: int, stdout: bytes, stderr: bytes, message: str = ""
    ) -> None:
        lines = (stderr or stdout)[-2000:].decode(errors="replace").splitlines()
        heading = f"{subject} exited with {exit_code}"
        super().__init__(message or "\n".join([heading, *map(printable, lines)]))
        self.exit_code, self.stdout, self.stderr = exit_code, stdout, stderr


class CommandTimeoutError(OnggiError, TimeoutError):
    """A command was ended for taking too long. The error holds the output until then."""

    stdout = stderr = b""


class ApiError(OnggiError):
    """The server answered with a refusal."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.exit_code = 2 if status == 400 else 1


def refuse_empty(name: Part, given: object) -> None:
    """An empty value is most often a variable that was never set, so it must not mean the default.

    `given` may be None, one value or a list of them.
    """
    values = given if isinstance(given, list | tuple) else [given]
    if any(isinstance(value, str) and not value.strip() for value in values):
        raise UsageError(name, " is empty; give it a value, or leave it out")
