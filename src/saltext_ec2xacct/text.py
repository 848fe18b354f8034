"""Lays text out for a terminal."""

from collections.abc import Sequence


def plain(value: object) -> str:
    """Escape what a terminal would act on: whoever can tag an instance chooses this text."""
    text = "-" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Align rows of cells in columns."""
    cells = [[plain(cell) for cell in row] for row in rows]
    # One long name should not push every other row off the screen.
    widths = [min(48, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
