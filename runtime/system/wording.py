"""Numbers and lists in sentences."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    """Give "1 class" or "1,200 classes"."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def some(names: Sequence[str], most: int = 10) -> str:
    """Give "a, b", or "a, b and 3 more"."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Line up columns: the first on the left, and the others on the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("   ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows)


def spreadsheet_cell(cell: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
