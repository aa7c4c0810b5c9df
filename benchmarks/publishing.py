"""Writes the table and the chart of docs/performance.md from the benchmark's JSON.

The published figures are kept in published.json, so a run of some rows leaves the others standing.
"""

import json
import re
from pathlib import Path

from benchmarks.chart import chart

FORMAT = 1
ROOT = Path(__file__).parent.parent
KEPT, PAGE, CHART = "benchmarks/published.json", "docs/performance.md", "docs/performance.svg"
_TABLE = re.compile(r"(<!-- table: .*? -->\n).*(<!-- end of table -->)", re.DOTALL)
# By the file that declares a row.
_ORDER = ("tree", "kubernetes", "terminal", "egress", "scale")


def publish(paths, rows, root=ROOT):
    """A later file's row replaces an earlier one's. A row that no longer exists is dropped."""
    kept = root / KEPT
    by_row = json.loads(kept.read_text())["rows"] if kept.exists() else {}
    for path in paths:
        by_row |= _rows_in(path)
    by_row = {name: by_row[name] for name in sorted(rows, key=_place(rows)) if name in by_row}
    figures = [figure for each in by_row.values() for figure in each]
    table = _table(figures)
    if absent := [f"`{name}`" for name in rows if name not in by_row]:
        table += f"Not measured: {', '.join(absent)}.\n\n"
    page = _TABLE.sub(lambda found: found[1] + table + found[2], (root / PAGE).read_text())
    (root / CHART).write_text(chart(figures))
    (root / PAGE).write_text(page)
    kept.write_text(json.dumps({"format": FORMAT, "rows": by_row}, indent=1) + "\n")


def _place(rows):
    def place(name):
        area = rows[name].measure.__module__.removeprefix("benchmarks.").removesuffix("_rows")
        return _ORDER.index(area) if area in _ORDER else len(_ORDER)

    return place


def _rows_in(path):
    try:
        report = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: cannot read {path}: {error}") from None
    if not isinstance(report, dict) or report.get("format") != FORMAT or "figures" not in report:
        raise SystemExit(f"error: {path} is not from this version's `scripts/bench --json`")
    rows = {}
    for figure in report["figures"]:
        for side in filter(None, (figure["ours"], figure["baseline"])):
            side["samples"] = len(side["samples"])
        rows.setdefault(figure["row"], []).append(figure | {"machine": report["machine"]})
    return rows


def _table(figures):
    machine = "{cores} vCPUs of {cpu}, Linux {kernel}, CPython {python}"
    machines = dict.fromkeys(machine.format(**each["machine"]) for each in figures)
    loads = [each["load"] for each in figures]
    verdicts = [each["met"] for each in figures if each["met"] is not None]
    lines = [
        f"{sum(verdicts)} of {len(verdicts)} targets are met. Measured on {'; '.join(machines)},",
        f"at a load average of {min(loads):.1f} to {max(loads):.1f}.",
        "",
        "| Row | Work | Ours | Baseline | Ratio | Target | |",
        "|---|---|---|---|---|---|---|",
        *(f"| {' | '.join(_cells(each))} |" for each in figures),
    ]
    return "\n" + "\n".join(lines) + "\n\n"


def _cells(figure):
    unit, baseline = _unit(figure), figure["baseline"]
    bounds = {"≤": figure["at_most"], "≥": figure["at_least"]}
    scale = "\N{MULTIPLICATION SIGN}" if baseline else unit
    return (
        f"`{figure['row']}`",
        figure["work"],
        _spread(figure["ours"], unit),
        f"{_spread(baseline, unit)}: {figure['against']}" if baseline else "",
        f"{figure['ratio']:.2f}{scale}" if baseline else "",
        "".join(f"{sign} {bound:g}{scale}" for sign, bound in bounds.items() if bound is not None),
        {True: "met", False: "**MISSED**", None: ""}[figure["met"]],
    )


def _unit(figure):
    return figure["unit"] if figure["unit"].startswith("%") else f" {figure['unit']}"


def _spread(side, unit):
    median, least, most = (f"{float(f'{side[key]:.3g}'):,g}" for key in ("median", "min", "max"))
    return f"{median}{unit}" + (f" ({least} to {most})" if side["samples"] > 1 else "")
