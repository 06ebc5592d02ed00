"""The threads, progress counter and cancellation signal that a work item can use."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass, field
from typing import Any

from cupcf_cli.parallel.progress import Progress


@dataclass(frozen=True)
class Context:
    """The resources of one work item. `Context()` runs everything on the calling thread.

    Attributes:
        thread_pool: Threads that share the work of `map` with the caller.
        thread_count: How many of them one call of `map` may use.
        progress: Counts finished steps.
        cancellation: Set when the run has failed or been interrupted.
    """

    thread_pool: Executor | None = None
    thread_count: int = 0
    progress: Progress = field(default_factory=Progress)
    cancellation: threading.Event = field(default_factory=threading.Event)

    def raise_if_cancelled(self) -> None:
        """Raise CancelledError if the run has been cancelled."""
        if self.cancellation.is_set():
            raise CancelledError

    def iterate_steps(self, count: int) -> Iterator[int]:
        """Yield `range(count)`, counting each finished step and checking for cancellation."""
        for step in range(count):
            self.raise_if_cancelled()
            yield step
            self.progress.count_work_item()

    def map[T, R](self, function: Callable[[T], R], tasks: Sequence[T]) -> list[R]:
        """Apply `function` to each task, and return the results in order.

        The calling thread works too, so a busy pool cannot block it. For results that are independent of the number
        of threads, `tasks` must be independent of it.
        """
        results: list[Any] = [None] * len(tasks)
        task_indices = itertools.count()

        def run_tasks() -> None:
            try:
                while (index := next(task_indices)) < len(tasks):
                    self.raise_if_cancelled()
                    results[index] = function(tasks[index])
                    self.progress.count_work_item()
            finally:
                for _ in tasks:  # After a failure, this leaves no task for the other threads.
                    next(task_indices)

        thread_count = min(self.thread_count, len(tasks) - 1)
        futures = [self.thread_pool.submit(run_tasks) for _ in range(thread_count)] if self.thread_pool else []
        try:
            run_tasks()
        finally:
            started_futures = [future for future in futures if not future.cancel()]
        for future in started_futures:
            future.result()
        return results
