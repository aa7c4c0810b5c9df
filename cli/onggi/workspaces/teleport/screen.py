"""Shows everything that a teleport needs a yes for, and takes one answer for it all."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from onggi.errors import UsageError
from onggi.text import printable
from onggi.ui.reporter import ask, note

_FOR_ALL = {"y": True, "yes": True, "n": False, "no": False}
_EVERYWHERE = {"always": True, "never": False}


@dataclass
class Question:
    title: str
    details: list[str] = field(default_factory=list)
    remember: Callable[[bool], object] = lambda answer: None
    # A teleport cannot do without this one, and a no stops it with these words.
    refusal: UsageError | None = None
    # This keeps the answer for every repository. Only a token or a key has one.
    remember_everywhere: Callable[[bool], object] | None = None
    agreed: bool = False


def put(heading: str, questions: list[Question], asides: list[str]) -> None:
    """Sets each question's `agreed`. If the answer stops the teleport, nothing is remembered."""
    lines = [heading]
    for number, question in enumerate(questions, 1):
        lines += [f" {number}. {question.title}", *(f"      {each}" for each in question.details)]
    # Each line is cleaned alone, so that a repository's text cannot begin a line of ours.
    note("\n".join(map(printable, [*lines, *asides])))
    chosen, everywhere = _answer(questions)
    for number, question in enumerate(questions, 1):
        question.agreed = number in chosen
        if question.refusal and not question.agreed:
            raise question.refusal
    for question in questions:
        if everywhere and question.remember_everywhere:
            question.remember_everywhere(question.agreed)
        else:
            question.remember(question.agreed)


def _answer(questions: list[Question]) -> tuple[set[int], bool]:
    """There is no default, since a stray Enter would be remembered."""
    numbers = set(range(1, len(questions) + 1))
    lasting = _EVERYWHERE if any(each.remember_everywhere for each in questions) else {}
    choices = "/".join(["y", "n", *lasting]) + ", or the numbers to agree to" * (len(numbers) > 1)
    note("The answer is kept for this repository, until `onggi teleport --ask`.")
    if lasting:
        note("`always` and `never` also settle the token and the key for your other repositories.")
    while True:
        typed = ask(f"Agree? [{choices}]").lower()
        if typed in _FOR_ALL | lasting:
            return numbers if (_FOR_ALL | lasting)[typed] else set(), typed in lasting
        words = re.split(r"[ ,]+", typed)
        if set(words) <= set(map(str, numbers)):
            return set(map(int, words)), False
