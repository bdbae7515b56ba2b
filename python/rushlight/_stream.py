"""A job's results, for `for` and for `async for`."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from rushlight._native import Job

Item = TypeVar("Item")
Self = TypeVar("Self", bound="Stream[Any]")
Event = dict[str, Any] | Exception

# Waking the event loop from the engine would make the engine wait for the GIL, so the loop looks for itself.
POLL_SECONDS = 0.01


class Stream(Generic[Item]):
    """Results as they are ready. The work goes on in the background, and stops when this is cancelled or dropped."""

    def __init__(self, job: Job, convert: Callable[[Event], Item | None]) -> None:
        self._job, self._convert = job, convert

    def _poll(self, blocks: bool) -> Item | None:
        while (event := self._job.poll(blocks)) is not None:
            if (item := self._convert(json.loads(event) if isinstance(event, str) else event)) is not None:
                return item
        return None

    def __iter__(self: Self) -> Self:
        return self

    def __next__(self) -> Item:
        try:
            while (item := self._poll(blocks=True)) is None:
                pass
        except KeyboardInterrupt:
            # A notebook keeps the traceback, and with it this stream and its work.
            self.cancel()
            raise
        return item

    def __aiter__(self: Self) -> Self:
        return self

    async def __anext__(self) -> Item:
        try:
            while (item := self._poll(blocks=False)) is None:
                await asyncio.sleep(POLL_SECONDS)
        except StopIteration:
            raise StopAsyncIteration from None
        return item

    def cancel(self) -> None:
        """Stop the work."""
        self._job.cancel()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()
