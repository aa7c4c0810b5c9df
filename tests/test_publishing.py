"""From a benchmark's samples to the table and the chart of docs/performance.md."""

import json
import shutil
from xml.etree import ElementTree

import pytest

from benchmarks.publishing import CHART, FORMAT, KEPT, PAGE, ROOT, publish
from benchmarks.rows import Figure, Row, all_rows

TIMES = "\N{MULTIPLICATION SIGN}"
MACHINE = {"cpu": "Abacus", "cores": 2, "kernel": "6.1", "python": "3.11"}
QUICK = Figure("A <quick> job", [9, 1, 2], baseline=[4, 5, 3], against="by hand", at_most=1)
SLOW = Figure("A slow job", [3], baseline=[2], against="by hand", at_most=1.2)
RATE = Figure("A rate", [1500], "MB/s", baseline=[1000], against="a pipe", at_least=2)
MEMORY = Figure("Memory", [60], "MB", at_most=60)


@pytest.fixture
def root(tmp_path):
    for name in (KEPT, PAGE):
        (tmp_path / name).parent.mkdir()
    (tmp_path / PAGE).write_text("Above\n<!-- table: ours -->\nold\n<!-- end of table -->\nBelow\n")
    return tmp_path


def published(root, declared, **measured):
    """The page after a run of the `measured` rows, when the `declared` ones exist."""
    figures = [{"row": name, "load": 0.5} | each.summary() for name, each in measured.items()]
    run = root / "run.json"
    run.write_text(json.dumps({"format": FORMAT, "machine": MACHINE, "figures": figures}))
    publish([run], {name: Row(name, published, 1, True) for name in declared}, root)
    return (root / PAGE).read_text()


def cells(page):
    lines = [line[2:-2].split(" | ") for line in page.splitlines() if line.startswith("| `")]
    return {name.strip("`"): rest for name, _work, *rest in lines}


def test_the_table_judges_the_ratio_of_the_medians_or_else_our_median(root):
    page = published(root, "abcd", a=QUICK, b=SLOW, c=RATE, d=MEMORY)
    assert cells(page.replace(TIMES, "x")) == {
        "a": ["2 s (1 to 9)", "4 s (3 to 5): by hand", "0.50x", "≤ 1x", "met"],
        "b": ["3 s", "2 s: by hand", "1.50x", "≤ 1.2x", "**MISSED**"],
        "c": ["1,500 MB/s", "1,000 MB/s: a pipe", "1.50x", "≥ 2x", "**MISSED**"],
        "d": ["60 MB", "", "", "≤ 60 MB", "met"],
    }
    assert "2 of 4 targets are met. Measured on 2 vCPUs of Abacus" in page
    assert page.startswith("Above\n")
    assert page.endswith("\nBelow\n")
    assert "old" not in page


def test_the_chart_draws_each_ratio_with_better_to_the_left(root):
    published(root, "abcd", a=QUICK, b=SLOW, c=RATE, d=MEMORY)
    svg = ElementTree.parse(root / CHART)
    words = [each.text.replace(TIMES, "x") for each in svg.iterfind("{*}text")]
    assert words[-6:] == [
        *("A <quick> job", "0.50x met"),
        *("A slow job", "1.50x MISSED"),
        *("A rate (a rate, inverted)", "0.67x MISSED"),
    ]
    _, *bars = svg.iterfind("{*}rect")
    quick, slow, rate = (float(each.get("x")) for each in bars)
    assert quick < rate < slow


def test_a_run_of_some_rows_keeps_the_others_that_still_exist(root):
    published(root, "abc", a=SLOW, b=SLOW, c=SLOW)
    page = published(root, "abd", a=QUICK)
    assert {name: row[-1] for name, row in cells(page).items()} == {"a": "met", "b": "**MISSED**"}
    assert "Not measured: `d`." in page


@pytest.mark.parametrize("content", ["{", "[]", '{"format": 0, "figures": []}'])
def test_a_file_that_is_no_run_changes_nothing(root, content):
    before = published(root, "a", a=QUICK)
    (root / "other.json").write_text(content)
    with pytest.raises(SystemExit, match=r"other\.json"):
        publish([root / "other.json"], {}, root)
    assert (root / PAGE).read_text() == before


def test_the_manual_shows_the_published_figures(root):
    for name in (KEPT, PAGE):
        shutil.copy(ROOT / name, root / name)
    publish([], all_rows(), root)
    for name in (PAGE, CHART):
        advice = f"{name} is stale; `scripts/bench --publish FILE` writes it"
        assert (root / name).read_text() == (ROOT / name).read_text(), advice
