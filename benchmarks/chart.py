"""Draws each ratio beside its target, on a logarithmic scale where left is better."""

import math
from html import escape

_WIDTH, _LEFT, _RIGHT, _TOP, _STEP = 900, 470, 790, 64, 24
_TIMES = "\N{MULTIPLICATION SIGN}"
# It brings its own background, since a page's theme need not be the system's.
_STYLE = """
svg { --back: #fff; --text: #1f2328; --grid: #d1d9e0; --met: #0969da; --missed: #bc4c00 }
@media (prefers-color-scheme: dark) {
  svg { --back: #0d1117; --text: #e6edf3; --grid: #3d444d; --met: #58a6ff; --missed: #f0883e }
}
text { font: 13px system-ui, sans-serif; fill: var(--text) }
line { stroke: var(--grid) }
.back { fill: var(--back) } .met { fill: var(--met) } .missed { fill: var(--missed) }
.target { stroke: var(--text); stroke-width: 2 }
"""
_TITLE = "Our time or cost over the baseline's. Left is better, and the mark is the target."


def chart(figures):
    bars = [_bar(each) for each in figures if each["baseline"] and each["met"] is not None]
    powers = [0, *(math.log2(value) for _, *values, _ in bars for value in values)]
    first, last = math.floor(min(powers) - 0.1), math.ceil(max(powers) + 0.1)
    bottom = _TOP + _STEP * len(bars)

    def x(value):
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log2(value) - first) / (last - first), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 12}">',
        f"<title>{_TITLE}</title><style>{_STYLE}</style>",
        '<rect class="back" width="100%" height="100%" rx="6"/>',
        f'<text x="14" y="26">{_TITLE}</text>',
    ]
    for power in range(first, last + 1):
        at, words = x(2**power), f"{2**power}" if power >= 0 else f"1/{2**-power}"
        parts.append(f'<line x1="{at}" x2="{at}" y1="{_TOP - 4}" y2="{bottom}"/>')
        parts.append(f'<text x="{at}" y="{_TOP - 10}" text-anchor="middle">{words}</text>')
    for number, (label, ratio, target, met) in enumerate(bars):
        y, (start, end) = _TOP + _STEP * number, sorted([x(1), x(ratio)])
        kind, verdict = ("met", "met") if met else ("missed", "MISSED")
        parts += [
            f'<text x="14" y="{y + 16}">{escape(label)}</text>',
            f'<rect class="{kind}" x="{start}" y="{y + 6}" width="{max(end - start, 2):.1f}" '
            'height="12"/>',
            f'<line class="target" x1="{x(target)}" x2="{x(target)}" y1="{y + 2}" y2="{y + 22}"/>',
            f'<text class="{kind}" x="{_RIGHT + 8}" y="{y + 16}">{ratio:.2f}{_TIMES} {verdict}'
            "</text>",
        ]
    return "\n".join([*parts, "</svg>\n"])


def _bar(figure):
    label = figure["work"].replace("`", "")
    if figure["at_least"] is None:
        return label, figure["ratio"], figure["at_most"], figure["met"]
    return f"{label} (a rate, inverted)", 1 / figure["ratio"], 1 / figure["at_least"], figure["met"]
