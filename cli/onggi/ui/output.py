"""The data that commands print to stdout. All else goes through `reporter`, to stderr."""

import json
from collections.abc import Iterable, Sequence

from onggi.text import printable


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.cells import cell_len, set_cell_size

    # Not rich's Table: it would cut or wrap ids to fit, also in a pipe.
    lines = [[printable(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(set_cell_size, line, widths)).rstrip())
