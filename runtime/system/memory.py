"""Giving freed memory back to the system."""

import ctypes


def return_free_memory() -> None:
    """glibc would keep large arrays' pages for itself, in the arena of the thread that made them."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
