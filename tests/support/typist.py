"""A user at a terminal, for code that asks through the reporter."""

import contextlib
import sys

from onggi.ui.reporter import CallbackReporter, reporting_to


class Typist(CallbackReporter):
    def __init__(self, lines, terminal):
        super().__init__(self._show)
        self.lines, self.terminal = list(lines), terminal
        self.shown, self.questions = "", []

    def _show(self, text):
        self.shown += f"{text}\n"
        print(text, file=sys.stderr)

    def is_interactive(self):
        return self.terminal

    def ask(self, question, default, *, hidden):
        assert self.lines, f"nobody expected the question {question!r} after:\n{self.shown}"
        self.questions.append(question)
        return self.lines.pop(0)


@contextlib.contextmanager
def typing(*lines, terminal=None):
    """With no lines to type, there is no terminal unless `terminal` says so."""
    typist = Typist(lines, bool(lines) if terminal is None else terminal)
    with reporting_to(typist):
        yield typist
