"""A thread pool that an interrupt can abandon.

`ThreadPoolExecutor` joins its threads on shutdown and at interpreter exit, so a hanging plug-in would block both.
"""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any


class DaemonThreadPool(Executor):
    """Run calls on up to `max_workers` daemon threads, each of which starts by calling `initializer`."""

    def __init__(self, max_workers: int, initializer: Callable[[], object]) -> None:
        self._max_workers = max_workers
        self._initializer = initializer
        self._threads: list[threading.Thread] = []
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._unfinished_futures: set[Future[Any]] = set()
        self._is_shut_down = False
        self._lock = threading.Lock()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Schedule a call. Raise CancelledError after `shutdown`."""
        future: Future[Any] = Future()
        future.add_done_callback(self._unfinished_futures.discard)
        with self._lock:
            if self._is_shut_down:
                raise CancelledError
            self._unfinished_futures.add(future)
            self._queue.put(partial(_run_call, future, partial(function, *args, **kwargs)))
            if len(self._threads) < min(self._max_workers, len(self._unfinished_futures)):
                thread = threading.Thread(target=self._run_worker, daemon=True)
                thread.start()
                self._threads.append(thread)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop accepting calls.

        Args:
            wait: Whether to join the threads. They are never joined while a KeyboardInterrupt is being handled.
            cancel_futures: Whether unfinished futures raise CancelledError from now on, running ones included.
        """
        with self._lock:
            self._is_shut_down = True
        if cancel_futures:
            for future in self._unfinished_futures.copy():
                if not future.cancel():
                    with suppress(InvalidStateError):  # The call has just finished.
                        future.set_exception(CancelledError())
        for _ in self._threads:
            self._queue.put(None)
        if wait and not isinstance(sys.exception(), KeyboardInterrupt):
            for thread in self._threads:
                thread.join()

    def _run_worker(self) -> None:
        self._initializer()
        while run_call := self._queue.get():
            run_call()
            del run_call  # An idle thread must not keep the last result in memory.


def _run_call(future: Future[Any], call: Callable[[], Any]) -> None:
    if not future.set_running_or_notify_cancel():
        return
    with suppress(InvalidStateError):  # `shutdown` has already failed the future.
        try:
            result = call()
        except BaseException as error:
            future.set_exception(error)
            del future  # The traceback refers to this frame, which would make a reference cycle.
        else:
            future.set_result(result)
