"""A built-in agent is one module and one line in the registry, and nothing else names it."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from onggi_common.agents import builtin, registry
from onggi_common.agents.interface import Conversation, Place
from onggi_worker.sessions import foreground, known_agents
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[3]
PROGRAMS = ("cli", "common", "controller", "sidekick", "worker", "workspace_schema")
SCRIBE = """
from onggi_common.agents.builtin.pi.adapter import Pi

class Scribe(Pi):
    name = title = program = "scribe"
    folder_variables = ("SCRIBE_HOME",)
    resume_flags = ("--reopen",)
"""


@pytest.fixture
def scribe(tmp_path, monkeypatch):
    (tmp_path / "scribe.py").write_text(SCRIBE)
    monkeypatch.setattr(builtin, "__path__", [*builtin.__path__, str(tmp_path)])
    monkeypatch.setitem(registry.BUILT_IN, "scribe", ("scribe", "Scribe"))
    monkeypatch.setenv("HOME", str(tmp_path))
    yield
    sys.modules.pop(f"{builtin.__name__}.scribe", None)


def test_one_entry_makes_an_agent_known(scribe):
    assert registry.adapter("scribe").program == "scribe"
    assert "scribe" in [each.name for each in registry.adapters()]
    assert "scribe" in known_agents.adapters()


def test_a_tab_saves_the_variables_and_conversation_that_the_adapter_declares(scribe, tmp_path):
    kept = {"SCRIBE_HOME": "/notes", "XDG_DATA_HOME": "/data"}
    argv = ["scribe", "-c", "read line", "--reopen", "chat-7"]
    with subprocess.Popen(
        argv,
        executable="/bin/sh",
        cwd=tmp_path,
        env=kept | {"SCRIBE_KEY": "secret"},
        stdin=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        launch = foreground.Launch(process.pid, [], None)
        saved = eventually(lambda: foreground.look(launch, reads_keys=True, drew_at=0.0).agent)
    assert (saved.name, saved.variables, saved.named) == ("scribe", kept, "chat-7")


def test_a_described_agent_has_the_resume_flag_of_its_description():
    section = {"command": ["x"], "conversations": "~/x{cwd}/{id}.jsonl", "resume": ["-r", "{id}"]}
    assert registry.adapter("mine", section).resume_flags == ("-r",)


@pytest.mark.parametrize("name", registry.BUILT_IN)
def test_the_command_that_resumes_has_a_declared_flag(name, tmp_path):
    agent = registry.adapter(name)
    argv = agent.headless(Place(tmp_path, tmp_path), Conversation("c1", "", 0), "Hi.", False).argv
    assert argv[argv.index("c1") - 1] in agent.resume_flags


def test_an_adapter_is_imported_only_when_it_is_asked_for():
    script = (
        "import sys; from onggi_common.agents import registry; registry.adapter('codex'); "
        "print(*{each.split('.')[3] for each in sys.modules if '.agents.builtin.' in each})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "codex\n"


def generic_code():
    """Yields each syntax node outside the adapters and their registry, with its place."""
    adapters = (Path(builtin.__file__).parent, Path(registry.__file__))
    for path in (each for top in PROGRAMS for each in (ROOT / top).glob("onggi*/**/*.py")):
        if not any(map(path.is_relative_to, adapters)):
            for node in ast.walk(ast.parse(path.read_bytes())):
                yield f"{path.relative_to(ROOT)}:{getattr(node, 'lineno', 0)}", node


def test_generic_code_names_no_agent():
    # The template and the API that Onggi serves are Kimchi's, so that word has other uses. For
    # Kimchi we look only for a comparison with its name.
    agents = [each for each in registry.adapters() if each.name != "kimchi"]
    words = [word for each in agents for word in (each.name, *each.folder_variables)]
    naming = re.compile(rf"\b({'|'.join(words)})\b")
    found, docstrings = [], set()
    for place, node in generic_code():
        match node:
            case ast.Expr(ast.Constant() as text):
                docstrings.add(text)
            case ast.Constant(str(text)) if node not in docstrings and naming.search(text):
                found.append(place)
            case ast.Compare(left, _, rights):
                found += [place for each in (left, *rights) if ast.unparse(each) == "'kimchi'"]
    assert not found, "put what this code knows of an agent on the Adapter interface"
