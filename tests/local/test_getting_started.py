"""Types the commands of docs/getting-started.md into a terminal, and expects the output shown."""

import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.repositories import make_repository, write_files
from tests.support.tmux import Tmux

PAGE = (Path(__file__).parents[2] / "docs/getting-started.md").read_text()
LEAVE = "Press Ctrl+D"
COMMAND = re.compile(r"(\$|sandbox@\S+\$) (.*)")


@dataclass
class Step:
    prompt: str
    command: str
    output: list[str] = field(default_factory=list)


def steps_of(page):
    steps = []
    for block, leave in re.findall(rf"```console\n(.*?)```|({re.escape(LEAVE)})", page, re.S):
        if leave:
            steps.append(Step("sandbox@onggi:~/hello$", LEAVE))
        for line in block.splitlines():
            if typed := COMMAND.fullmatch(line):
                steps.append(Step(*typed.groups()))
            else:
                steps[-1].output.append(line)
    return steps


def comparable(lines, home):
    """Removes what differs between readers: the home's path, ids, times and the window's width."""
    text = "\n".join(lines).replace(str(home), "/home/you")
    text = re.sub(r"\b[0-9a-f]{8}\b|\d{4}-\d\d-\d\d \d\d:\d\d", "*", text)
    return [line.split() for line in text.splitlines() if line.strip()]


def wait_for_ending(tmux, lines, home):
    expected = comparable(lines, home)
    tmux.wait_until(lambda: comparable(tmux.lines(), home)[-len(expected) :] == expected)


def test_the_walk_through_shows_what_its_commands_print(new_laptop):
    laptop = new_laptop()
    steps = steps_of(PAGE)
    path = f"PATH={laptop.program.parent}:{laptop.env['PATH']}"
    with contextlib.closing(Tmux(laptop.env, 200, 60)) as tmux:
        tmux.start(laptop.command(["env", path, "PS1=$ ", "bash", "--norc", "--noprofile"]))
        wait_for_ending(tmux, ["$"], laptop.home)
        for step, prompt in zip(steps, [*(each.prompt for each in steps[1:]), "$"], strict=True):
            if step.command == LEAVE:
                tmux.press("C-d")
            else:
                tmux.enter(step.command)
            # Entering or leaving the sandbox replaces the screen, which hides what was typed.
            typed = [f"{step.prompt} {step.command}"] if prompt == step.prompt else []
            wait_for_ending(tmux, [*typed, *step.output, prompt], laptop.home)
    assert (laptop.home / "hello/hello.sh").read_text() == "echo Hello from the sandbox\n"
    assert steps[-1].command == "onggi down"


def test_the_viewer_names_held_back_files_and_the_way_back_to_a_tab(new_laptop):
    laptop = new_laptop()
    project = make_repository(laptop.home / "app")
    write_files(project, {".env": "A=1\n"})
    # The notice shows only briefly, so it is looked for in a recording.
    recording = laptop.home / "recording"
    script = ["script", "-qfc", f"{laptop.program} teleport --allow-dirty; cat", recording]
    with contextlib.closing(Tmux(laptop.env, 200, 60)) as tmux:
        tmux.start(laptop.command(script, project))
        tmux.wait_until(lambda: "[1 main]" in tmux.lines()[0])
        tmux.press("C-b", "c")
        tmux.wait_until(lambda: "[2 shell]" in tmux.lines()[0])
        tmux.press("C-b", "1")
        tmux.wait_until(lambda: "[1 main]" in tmux.lines()[0])
        tmux.press("C-d")
        tmux.wait_until(lambda: "`onggi attach app main` returns" in " ".join(tmux.lines()))
    assert b"held back: .env" in recording.read_bytes()
