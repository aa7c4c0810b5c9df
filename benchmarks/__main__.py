"""Measures each row beside its baseline, and prints medians, spread and ratios."""

import argparse
import json
import os
import platform
from pathlib import Path

from benchmarks.publishing import FORMAT, publish
from benchmarks.rows import all_rows
from benchmarks.stage import Stage


def main():
    rows = all_rows()
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(rows)}")
    parser.add_argument("--rounds", type=int, help="in place of each row's own number")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures here too")
    parser.add_argument(
        "--publish",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="measure nothing, and put these files' figures in docs/performance.md",
    )
    options = parser.parse_args()
    if options.publish:
        if options.rows or options.rounds or options.json:
            parser.error("--publish measures nothing; run the rows first, with --json")
        publish(options.publish, rows)
        return
    if unknown := [name for name in options.rows if name not in rows]:
        parser.error(f"no row is called {unknown[0]}; there are {', '.join(rows)}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")

    figures = []
    report = {"format": FORMAT, "machine": _machine(), "figures": figures}
    for name in options.rows or [name for name, row in rows.items() if row.default]:
        with Stage() as stage:
            for figure in rows[name].measure(stage, options.rounds or rows[name].rounds):
                figures.append({"row": name, "load": os.getloadavg()[0], **figure.summary()})
                print(_described(figures[-1]), flush=True)
        if options.json:
            options.json.write_text(json.dumps(report, indent=1) + "\n")


def _machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return {
        "cpu": models[0] if models else platform.machine(),
        "cores": os.cpu_count(),
        "kernel": platform.release(),
        "python": platform.python_version(),
    }


def _described(figure):
    def spread(side):
        return "{median:.4g} {0} ({min:.4g} to {max:.4g})".format(figure["unit"], **figure[side])

    lines = [f"{figure['row']}: {figure['work']}", f"  ours      {spread('ours')}"]
    if figure["baseline"]:
        lines.append(f"  baseline  {spread('baseline')}: {figure['against']}")
        lines.append(f"  ratio     {figure['ratio']:.2f}")
    for key, sign in (("at_most", "<="), ("at_least", ">=")):
        if figure[key] is not None:
            verdict = "met" if figure["met"] else "MISSED"
            lines.append(f"  target    {sign} {figure[key]:g}: {verdict}")
    return "\n".join(lines)


if __name__ == "__main__":
    main()
