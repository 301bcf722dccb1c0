"""Pauses between the tries of something that fails."""

FIRST_S, LONGEST_S = 0.5, 30.0


def next_pause(pause: float) -> float:
    """Double the last pause, within the limits. After a first failure, pass zero."""
    return min(max(FIRST_S, 2 * pause), LONGEST_S)
