import subprocess
import sys
from pathlib import Path

from onggi_common.screen import declarations


def test_the_declarations_are_those_of_the_installed_pyghostty():
    script = Path(__file__).parents[3] / "scripts/ghostty-declarations"
    made = subprocess.check_output([sys.executable, script])
    assert made == Path(declarations.__file__).read_bytes(), f"run {script.name} again"


def test_a_screen_parses_no_c():
    program = "import sys, onggi_common.screen.emulator; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "pyghostty.core" in loaded
    assert "pycparser" not in loaded
