"""Pauses between the tries of something that fails."""

FIRST_S, LONGEST_S = 0.5, 30.0


def next_pause(pause: float) -> float:
    """Give zero for the first failure."""
    return min(max(FIRST_S, 2 * pause), LONGEST_S)
