"""A thread for the routes' slow work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")


class Worker:
    """It does one job at a time, in the order that they came."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)

    async def run(self, job: Callable[[], _T]) -> _T:
        return await asyncio.wrap_future(self._thread.submit(job))

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
