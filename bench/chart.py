"""SVG charts, with time on a logarithmic axis: bars, and curves of recall."""

import math
from collections.abc import Mapping
from html import escape
from pathlib import Path

from bench.report import Curves, Point, Times, number

WIDTH, BARS_LEFT, BARS_WIDTH, LINE = 960, 400, 490, 15
PENNON_COLOUR, PEER_COLOUR = "#d9480f", "#74849a"
CURVE_COLOURS = {"Pennon": PENNON_COLOUR, "pylance": PEER_COLOUR, "Faiss": "#1971c2"}
PLOT_LEFT, PLOT_RIGHT, PLOT_TOP, PLOT_BOTTOM = 60, 660, 50, 400
LEAST_RECALL = 0.5
"""Points below this are left out."""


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
    save(shapes, bottom, path)


def write_curves(curves: Curves, path: Path) -> None:
    shown = {
        engine: [point for point in points if point.recall >= LEAST_RECALL]
        for engine, points in curves.items()
    }
    times = [point.seconds for points in shown.values() for point in points]
    low = math.log10(min(times, default=1)) - 0.2
    high = math.log10(max(times, default=1)) + 0.2

    def place(seconds: float, recall: float) -> tuple[float, float]:
        across = (math.log10(seconds) - low) / (high - low)
        down = (1 - recall) / (1 - LEAST_RECALL)
        return (
            PLOT_LEFT + across * (PLOT_RIGHT - PLOT_LEFT),
            PLOT_TOP + down * (PLOT_BOTTOM - PLOT_TOP),
        )

    title = "Recall@10 against the time of a vector search"
    shapes = [text(12, 24, title, 'font-size="15" font-weight="bold"')]
    for percent in range(round(100 * LEAST_RECALL), 101, 5):
        _, y = place(1, percent / 100)
        label = f"{percent / 100:.2f}"
        shapes += [
            f'<path d="M{PLOT_LEFT} {y:.0f}H{PLOT_RIGHT}" stroke="#ddd"/>',
            text(PLOT_LEFT - 8, y + 4, label, 'text-anchor="end" fill="#666"'),
        ]
    powers = range(math.floor(low), math.ceil(high))
    for tick in (digit * 10.0**power for power in powers for digit in (1, 2, 5)):
        x, _ = place(tick, 1)
        if PLOT_LEFT <= x <= PLOT_RIGHT:
            label = f"{1000 * tick:g} ms"
            shapes += [
                f'<path d="M{x:.0f} {PLOT_TOP}V{PLOT_BOTTOM}" stroke="#ddd"/>',
                text(x, PLOT_BOTTOM + 16, label, 'text-anchor="middle" fill="#666"'),
            ]
    left, y = PLOT_RIGHT + 24, PLOT_TOP
    for engine, points in shown.items():
        colour = CURVE_COLOURS[engine.split()[0].rstrip(",")]
        places = [place(point.seconds, point.recall) for point in points]
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        shapes.append(f'<polyline points="{line}" fill="none" stroke="{colour}"/>')
        for point, at in zip(points, places, strict=True):
            shapes.append(mark(*at, point, colour))
            shapes.append(text(at[0] + 5, at[1] + 13, str(point.probes or "")))
        shapes += [
            mark(left, y, curves[engine][0], colour),
            text(left + 14, y + 4, engine),
        ]
        y += LINE + 5
    shapes.append(text(left - 4, y + 8, "Numbers count the probes.", 'fill="#666"'))
    save(shapes, PLOT_BOTTOM + 16, path)


def mark(x: float, y: float, point: Point, colour: str) -> str:
    """A dot, or a ring if the engine chose the probes."""
    ring = f'r="6" fill="none" stroke="{colour}" stroke-width="2"'
    style = f'r="3" fill="{colour}"' if point.probes else ring
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" {style}/>'


def save(shapes: list[str], bottom: int, path: Path) -> None:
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
