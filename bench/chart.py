"""The timings as an SVG bar chart: a panel a table, on a logarithmic axis."""

import math
from collections.abc import Mapping
from html import escape
from pathlib import Path

from bench.report import Times, number

WIDTH, BARS_LEFT, BARS_WIDTH, LINE = 960, 400, 490, 15
PENNON_COLOUR, PEER_COLOUR = "#d9480f", "#74849a"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def panel(title: str, times: Times, top: int) -> tuple[list[str], int]:
    """The shapes of one table, and where they end."""
    values = [seconds for row in times.values() for seconds in row.values()]
    low = math.ceil(math.log10(min(values))) - 1
    high = math.ceil(math.log10(max(values)))

    def length(seconds: float) -> float:
        return BARS_WIDTH * (math.log10(seconds) - low) / (high - low)

    shapes = [text(12, top + 24, title, 'font-size="15" font-weight="bold"')]
    y = first = top + 52
    for name, row in times.items():
        shapes.append(text(12, y + 10, name, 'font-weight="bold"'))
        for engine, seconds in row.items():
            colour = PENNON_COLOUR if engine.startswith("Pennon") else PEER_COLOUR
            shapes += [
                text(BARS_LEFT - 8, y + 10, engine, 'text-anchor="end"'),
                (
                    f'<rect x="{BARS_LEFT}" y="{y}" width="{length(seconds):.1f}"'
                    f' height="{LINE - 3}" fill="{colour}"/>'
                ),
                text(BARS_LEFT + length(seconds) + 5, y + 10, number(seconds)),
            ]
            y += LINE
        y += LINE // 2
    axis = []
    for tick in (10.0**power for power in range(low, high + 1)):
        x = BARS_LEFT + length(tick)
        axis += [
            f'<path d="M{x:.0f} {first - 4}V{y}" stroke="#ddd"/>',
            text(x, first - 8, f"{tick:g} s", 'text-anchor="middle" fill="#666"'),
        ]
    return axis + shapes, y


def write(timings: Mapping[str, Times], path: Path) -> None:
    shapes: list[str] = []
    bottom = 0
    for title, times in timings.items():
        drawn, bottom = panel(title, times, bottom)
        shapes += drawn
    lines = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}"'
            f' height="{bottom + 12}" font-family="sans-serif" font-size="11">'
        ),
        '<rect width="100%" height="100%" fill="white"/>',
        *shapes,
        "</svg>\n",
    ]
    path.write_text("\n".join(lines))
