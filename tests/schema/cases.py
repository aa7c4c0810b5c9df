import json
from pathlib import Path

import pytest

CASES = json.loads(Path(__file__).with_name("templates.json").read_text(encoding="utf-8"))["cases"]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
