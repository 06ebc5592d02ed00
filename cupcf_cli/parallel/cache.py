"""A thread-safe cache and a lock, both of which can be pickled."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, cast


class Cache:
    """Values by key, each computed once. A thread that requests a value blocks while another computes it."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __call__[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value for `key`, calling `compute` if there is none."""
        with self._locks.setdefault(key, threading.Lock()):
            try:
                value = self.values[key]
            except KeyError:
                value = compute()
                self.values[key] = value
        return cast(T, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()  # A pickled copy starts empty, since locks cannot be pickled.


class PicklableLock:
    """A lock for a model with lazily computed state. A pickled or deep copy is a new, unlocked lock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception_info: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return PicklableLock, ()
