"""Maps work over partitions, in order, on any `concurrent.futures.Executor`."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any, TypeAlias, TypeVar

import numpy as np

from dcc.errors import InputError
from dcc.runtime.store import Store

T = TypeVar("T")
R = TypeVar("R")
# Called with a stage's name, the partitions done, and their total where it is known.
Progress: TypeAlias = Callable[[str, int, int | None], None]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _quietly(task: Callable[..., R], *arguments: Any) -> R:
    # Cells without a value hold arbitrary bits, and NaN is how arithmetic says "missing".
    with np.errstate(all="ignore"):
        return task(*arguments)


class Runtime:
    """How a job is carried out. Nothing here may change its result."""

    def __init__(
        self,
        *,
        chunk_size: int | None = None,
        threads: int | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> None:
        for name, count in (("chunk_size", chunk_size), ("threads", threads)):
            if count is not None and (not isinstance(count, int | np.integer) or count < 1):
                raise InputError(f"{name} must be a whole number from 1, not {count!r}.", "OPTION")
        self.chunk_size, self.progress = chunk_size, progress
        self.threads = threads or min(available_cores(), 16)
        self.executor = executor or ThreadPoolExecutor(self.threads, "dcc")
        self.store = Store()

    def submit(self, task: Callable[..., R], *arguments: Any) -> Future[R]:
        """Start one task on a worker. It must not wait for other tasks."""
        return self.executor.submit(_quietly, task, *arguments)

    def map(self, stage: str, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The results in the order of the items, with only a few tasks under way at a time."""
        total = len(items) if isinstance(items, Sized) else None
        pending: deque[Future[R]] = deque()
        done = 0

        def oldest() -> R:
            nonlocal done
            result = pending.popleft().result()
            done += 1
            if self.progress:
                self.progress(stage, done, total)
            return result

        try:
            try:
                for item in items:
                    pending.append(self.submit(task, item))
                    if len(pending) > 2 * self.threads:
                        yield oldest()
            except InputError as error:
                # Cutting runs ahead of parsing, but the fault to tell is the first in the file.
                if error.code == "RECORD_TOO_LARGE":
                    for future in pending:
                        future.result()
                raise
            while pending:
                yield oldest()
        finally:
            wait([future for future in pending if not future.cancel()])
