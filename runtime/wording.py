"""Numbers in sentences."""


def count(number: int, noun: str) -> str:
    """Give "1 class" or "1,200 classes"."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"
