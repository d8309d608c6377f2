"""The first rows of a table or a result, as text and as HTML."""

from html import escape

from pennon._pennon import Frame

ROWS = 10
COLUMNS = 12
WIDTH = 32


def clip(text: str) -> str:
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: WIDTH + 1])
    return shown if len(shown) <= WIDTH else shown[: WIDTH - 1] + "…"


def grid(frame: Frame) -> list[list[str]]:
    """Names, types and then rows, with an ellipsis where there is more."""
    columns, cells = frame.columns(), frame.cells(ROWS + 1, 8 * WIDTH)
    if len(cells) > ROWS:
        cells[ROWS] = ["…"] * len(columns)
    lines = [[name for name, _ in columns], [kind for _, kind in columns], *cells]
    more = ["…"] if len(columns) > COLUMNS else []
    return [[clip(cell) for cell in line[:COLUMNS]] + more for line in lines]


def text(frame: Frame) -> str:
    lines = grid(frame)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(2, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def html(frame: Frame, caption: str = "") -> str:
    def row(tag: str, cells: list[str]) -> str:
        inner = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        return f"<tr>{inner}</tr>"

    names, types, *rows = grid(frame)
    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    head, body = row("th", names) + row("td", types), (row("td", r) for r in rows)
    # The classes keep a notebook from typesetting what is between dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore">{title}'
        f"<thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
    )
