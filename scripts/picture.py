"""Draws docs/overlay.svg from the real overlay in tmux, with Pi and a scripted model in a sandbox.

Like the tests whose parts it uses, it needs root: sudo .venv/bin/python -m scripts.picture
"""

import contextlib
import io
import re
import tempfile
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

from tests.support import pi
from tests.support.laptop import embedded_laptop
from tests.support.network import Network
from tests.support.repositories import make_repository
from tests.support.tmux import Tmux

PICTURE = Path(__file__).parent.parent / "docs/overlay.svg"
COLS, ROWS = 100, 29
HOST = "model.test"
FILES = {
    "brine.sh": "salt() {\n  echo $(($1 * 3 / 10))\n}\n",
    "check.sh": '. ./brine.sh\n[ "$(salt 1000)" = 30 ] && echo "ok: 30 g of salt a litre"\n',
    "kimchi_workspace.yaml": f"egressPolicy:\n  allowed:\n    - {HOST}:80\n",
}
SCRIPT = [
    pi.ToolCall("edit", {"path": "brine.sh", "edits": [{"oldText": "/ 10", "newText": "/ 100"}]}),
    pi.bash("sh check.sh"),
    "`salt` made a 30% brine. It makes **3%** now, and the check passes.",
]
TABS = {
    "pi": ["pi", "Why does check.sh fail? Fix it."],
    "vim": ["vim", "brine.sh"],
    "watch": ["sh", "-c", "while sleep 1; do sh check.sh; done"],
}


def capture(directory: Path, cleanup: contextlib.ExitStack) -> list[str]:
    network = cleanup.enter_context(contextlib.closing(Network(directory)))
    model = cleanup.enter_context(pi.ModelMock(network, HOST, SCRIPT))
    laptop = cleanup.enter_context(contextlib.closing(embedded_laptop(directory / "home", network)))
    project = make_repository(laptop.home / "kimchi", FILES)
    workspace = laptop.teleport(project, "shell")["workspace"]
    pi.send_to(laptop, workspace)
    pi.configure_workspace(laptop, workspace, model)
    for name, command in TABS.items():
        laptop.teleport(project, name, "--workspace", workspace, "--", *command)
    tmux = cleanup.enter_context(contextlib.closing(Tmux(laptop.env, COLS, ROWS)))
    tmux.start(laptop.command([laptop.program, "attach", workspace, "pi"], project))
    tmux.wait_for("the check passes")
    tmux.wait_until(lambda: "watch•" in tmux.lines()[0] and "Working" not in tmux.text())
    return tmux("capture-pane", "-p", "-e", "-N").splitlines()


def draw(lines: list[str]) -> str:
    console = Console(width=COLS, record=True, file=io.StringIO(), color_system="truecolor")
    console.print(Text.from_ansi("\n".join(lines)), no_wrap=True, crop=True)
    # Rich's own template loads a font from the web.
    template = re.sub(r"@font-face \{\{.*?\}\}|<!--.*?-->", "", CONSOLE_SVG_FORMAT, flags=re.DOTALL)
    template = template.replace("Fira Code", "Menlo, Consolas, DejaVu Sans Mono")
    svg = console.export_svg(title="onggi attach", code_format=template, unique_id="t")
    return "".join(f"{line.strip()}\n" for line in svg.splitlines() if line.strip())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        PICTURE.write_text(draw(capture(Path(scratch), stack)))
