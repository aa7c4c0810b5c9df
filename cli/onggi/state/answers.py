"""The yes and no answers that the user asked us to remember. Each caller chooses its own keys."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from onggi.state.json_file import IfDamaged, JsonFile
from onggi_common.home.files import holding
from onggi_common.home.paths import state_directory


@dataclass(frozen=True)
class ProjectAnswers:
    """The answers that hold for one repository on one server."""

    server: str
    project: str  # It ends in a digest, so no project's keys end like another's.

    def get(self, subject: str) -> bool | None:
        return self.of([subject])[0]

    def of(self, subjects: Iterable[str]) -> list[bool | None]:
        answers = _read()
        return [answers.get(each + self._ending) for each in subjects]

    def remember(self, subjects: Iterable[str], answer: bool) -> None:
        with _changing() as answers:
            answers |= {each + self._ending: answer for each in subjects}

    def forget(self) -> None:
        _forget_each(lambda key: key.endswith(self._ending))

    @property
    def _ending(self) -> str:
        return f" on {self.server} for {self.project}"


def forget_in_every_project(subject: str, server: str) -> bool:
    """Gives False if there was no answer."""
    return _forget_each(lambda key: key.startswith(f"{subject} on {server} for "))


def remembered(key: str) -> bool | None:
    return _read().get(key)


def remember(key: str, answer: bool) -> None:
    with _changing() as answers:
        answers[key] = answer


def forget(key: str) -> bool:
    """Gives False if there was no answer."""
    return _forget_each(key.__eq__)


def _forget_each(matches: Callable[[str], bool]) -> bool:
    with _changing() as answers:
        keys = list(filter(matches, answers))
        for key in keys:
            del answers[key]
    return bool(keys)


def _read() -> dict[str, bool]:
    answers = _file().parse(lambda saved: {key: it is True for key, it in saved["answers"].items()})
    return answers or {}


def _file() -> JsonFile:
    path = state_directory() / "consent.json"
    return JsonFile(path, "remove it to be asked again", if_damaged=IfDamaged.START_OVER, indent=2)


@contextmanager
def _changing() -> Iterator[dict[str, bool]]:
    # Without the lock, another command's write could bring back a yes that was taken back.
    with holding(state_directory() / "consent.lock"):
        yield (answers := _read())
        _file().write(answers=answers)
