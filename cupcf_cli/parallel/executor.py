"""The interface for running work items, and its implementation on this machine's cores."""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from cupcf_cli.parallel.blas import inherit_blas_limit
from cupcf_cli.parallel.context import Context
from cupcf_cli.parallel.progress import Progress
from cupcf_cli.parallel.thread_pool import DaemonThreadPool

MAX_CONCURRENT_FOLDS = 5
SMALL_ROW_COUNT = 150_000
"""Up to this size, the maximum number of folds run concurrently, so that the last one leaves no core idle."""
LARGE_ROW_COUNT = 4_000_000
"""Above this size, folds run one at a time to bound memory."""


class Executor[State](Protocol):
    """Runs work items, which are functions of some shared state and a `Context`.

    Attributes:
        capacity: How many pending work items keep it busy.
        context: The context for work that stays in this process.
    """

    capacity: int
    context: Context

    def submit[R](self, work_item: Callable[[State, Context], R], state: State) -> Callable[[], R]:
        """Start a work item, and return a function that waits for its result."""

    def get_fold_concurrency(self, row_count: int) -> int:
        """Return how many folds of a data set with `row_count` rows should run concurrently."""

    def close(self) -> None:
        """Cancel all unfinished work. Wait for running calls to return, unless handling a KeyboardInterrupt."""


class InlineExecutor:
    """Runs a work item on the thread that requests its result. One work item can therefore run others."""

    capacity = 1

    def __init__(self, context: Context) -> None:
        self.context = context

    def submit[State, R](self, work_item: Callable[[State, Context], R], state: State) -> Callable[[], R]:
        return partial(work_item, state, self.context)

    def get_fold_concurrency(self, row_count: int) -> int:
        return 1

    def close(self) -> None:
        """Do nothing, since no work runs in the background."""


class ThreadExecutor:
    """Runs `jobs` work items at a time. Parallel loops inside a work item use a second pool of threads."""

    def __init__(self, jobs: int | None = None, progress: Progress | None = None) -> None:
        self.thread_count = jobs or os.process_cpu_count() or 1
        self.capacity = 2 * self.thread_count
        self._work_item_pool = DaemonThreadPool(self.thread_count, initializer=inherit_blas_limit)
        self._loop_pool = DaemonThreadPool(self.thread_count, initializer=inherit_blas_limit)
        self.context = Context(self._loop_pool, self.thread_count - 1, progress or Progress(), threading.Event())
        # Once glibc has freed a block this large, it reuses smaller blocks instead of returning them to the
        # system. That avoids page faults for each batch of users.
        np.empty(14 << 20, np.uint8)

    def submit[State, R](self, work_item: Callable[[State, Context], R], state: State) -> Callable[[], R]:
        return self._work_item_pool.submit(work_item, state, self.context).result

    def get_fold_concurrency(self, row_count: int) -> int:
        if row_count > LARGE_ROW_COUNT:
            return 1
        if row_count <= SMALL_ROW_COUNT and self.thread_count > 1:
            return MAX_CONCURRENT_FOLDS
        return min(self.thread_count, MAX_CONCURRENT_FOLDS)

    def close(self) -> None:
        self.context.cancellation.set()
        for pool in (self._work_item_pool, self._loop_pool):
            pool.shutdown(cancel_futures=True)
