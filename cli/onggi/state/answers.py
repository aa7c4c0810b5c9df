"""The yes and no answers that the user asked us to remember, each under a key of the asker's."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from onggi.errors import UsageError
from onggi_common.home.files import holding, replace_privately
from onggi_common.home.paths import state_directory

_FORMAT = 1
_FILE = "consent.json"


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
    path = state_directory() / _FILE
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] == _FORMAT:
            return {key: answer is True for key, answer in saved["answers"].items()}
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise UsageError(f"{path} is damaged or from a newer Onggi; remove it to be asked again")


@contextmanager
def _changing() -> Iterator[dict[str, bool]]:
    # Without the lock, another command's write could bring back a yes that was taken back.
    with holding(state_directory() / "consent.lock"):
        yield (answers := _read())
        record = {"format": _FORMAT, "answers": answers}
        replace_privately(state_directory() / _FILE, json.dumps(record, indent=2))
