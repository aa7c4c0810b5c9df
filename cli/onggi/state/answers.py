"""The yes and no answers that the user asked us to remember. Each caller chooses its own keys."""

from collections.abc import Iterator
from contextlib import contextmanager

from onggi.state.json_file import IfDamaged, JsonFile
from onggi_common.home.files import holding
from onggi_common.home.paths import state_directory


def remembered(key: str) -> bool | None:
    return _read().get(key)


def remember(key: str, answer: bool) -> None:
    with _changing() as answers:
        answers[key] = answer


def forget(key: str) -> bool:
    """Gives False if there was no answer."""
    with _changing() as answers:
        return answers.pop(key, None) is not None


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
