"""Limit BLAS to one thread while work items run."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

lazy from threadpoolctl import OpenBLASController, ThreadpoolController

_lock = threading.RLock()
_active_scopes: list[list[Any]] = []
"""For each active `limit_blas_threads`, the libraries that it limits."""
_saved_process_limits: list[tuple[Any, int]] = []
"""The libraries with a process-wide limit, each with the limit that it had before the active scopes."""


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Restrict BLAS to the calling thread. Its own threads would oversubscribe the cores, and change the last digits.

    This applies to the libraries that threadpoolctl supports, such as OpenBLAS and MKL. It does not apply to Apple's
    Accelerate, which NumPy uses on recent Macs.

    The last of several overlapping scopes restores a process-wide limit. Each scope restores its thread-local limits.
    """
    with _lock:
        libraries = _find_blas_libraries(len(sys.modules))
        previous_limits = {library: limit for library in libraries if (limit := library.num_threads) not in (1, None)}
        if previous_limits:  # A limit is process-wide if another thread's setting is visible in this one.
            probe = threading.Thread(target=_limit_to_one_thread, args=(previous_limits,))
            probe.start()
            probe.join()
        thread_limits = {library: limit for library, limit in previous_limits.items() if library.num_threads != 1}
        _saved_process_limits.extend(previous_limits.items() - thread_limits.items())
        _limit_to_one_thread(thread_limits)
        _active_scopes.append(libraries)
    try:
        yield
    finally:
        with _lock:
            _active_scopes.remove(libraries)
            for library, limit in thread_limits.items():
                _set_thread_limit(library, limit)
            while _saved_process_limits and not _active_scopes:
                _set_thread_limit(*_saved_process_limits.pop())


def inherit_blas_limit() -> None:
    """Apply the limit of the active scopes to a new thread. A thread-local limit ends with the thread."""
    with _lock:
        _limit_to_one_thread(library for scope in _active_scopes for library in scope if library.num_threads != 1)


def _limit_to_one_thread(libraries: Iterable[Any]) -> None:
    for library in libraries:
        _set_thread_limit(library, 1)


def _set_thread_limit(library: Any, limit: int) -> None:
    # The first thread that sets OpenBLAS's limit owns it, and threadpoolctl silently ignores other threads' settings.
    # Any thread may call this function, so it takes ownership and releases it immediately.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(limit)
    OpenBLASController.clear_controlling_thread(force=True)


@lru_cache(maxsize=1)
def _find_blas_libraries(module_count: int) -> list[Any]:
    """Find the loaded BLAS libraries. This takes milliseconds, so it is repeated only after an import."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
