"""Run work items on an existing Dask cluster. Workers need this package, but no shared file system."""

import pickle
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

lazy import cloudpickle
lazy from distributed import Client

from cupcf_cli.errors import ClusterError, CupcfError, Parameter
from cupcf_cli.experiment.checkpoint import compute_code_fingerprint
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.work_items import WorkItem
from cupcf_cli.parallel.blas import limit_blas_threads
from cupcf_cli.parallel.context import Context
from cupcf_cli.parallel.progress import Progress
from cupcf_cli.plugins.loader import PluginSnapshot
from cupcf_cli.splitting.base import PreparedData
from cupcf_cli.splitting.fold_spec import FoldSpec

CONNECT_TIMEOUT_SECONDS = 3
WORKER_TIMEOUT_SECONDS = 30
CACHED_FOLD_COUNT = 4
_RESUME = Parameter("resume", True)


class DaskExecutor:
    """An `Executor` that is connected to the Dask scheduler at `address`."""

    def __init__(self, address: str, plugins: PluginSnapshot, progress: Progress) -> None:
        self.context = Context(progress=progress)
        self._address = address
        self._plugins = plugins
        self._data_futures: dict[PreparedData, Any] = {}
        self._submit_lock = threading.Lock()
        self._is_closed = False
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except ImportError as error:
            raise ClusterError(t"{Parameter('scheduler')} needs the extra: pip install '.[dask]'.") from error
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {address}. Check the address, such as tcp://HOST:8786."
            ) from error
        try:
            self._wait_for_workers()
            for worker, module_spec in self._client.run(find_spec, "cupcf_cli").items():
                if not module_spec:
                    raise ClusterError(f"The Dask worker {worker} lacks cupcf. Install it on every worker.")
            self.capacity = 2 * int(sum(self._client.nthreads().values()))
        except BaseException:
            self.close()
            raise
        self._executor = self._client.get_executor(pure=False)

    def submit[R](self, work_item: Callable[[Fold, Context], R], state: Fold) -> Callable[[], R]:
        with self._submit_lock, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if state.data not in self._data_futures:
                # Unlike scattered data, the argument of a task stays with the scheduler, which can therefore send
                # it again even if every worker that had it is lost.
                self._data_futures[state.data] = self._client.submit(WorkerData, state.data, self._plugins, pure=False)
            data_future = self._data_futures[state.data]
            future = self._executor.submit(
                _run_on_worker, data_future, state.spec, cloudpickle.dumps(work_item), compute_code_fingerprint()
            )
        return partial(self._wait_for_result, future)

    def get_fold_concurrency(self, row_count: int) -> int:
        return min(max(2, self.capacity // 2), 5)

    def close(self) -> None:
        self._is_closed = True
        self._client.close(timeout=CONNECT_TIMEOUT_SECONDS)

    def _wait_for_result(self, future: Future[Any]) -> Any:
        while not wait([future], timeout=1).done and not future.cancelled():
            if self._is_closed:
                raise CancelledError
            self._wait_for_workers()
        try:
            return future.result()
        except CupcfError:
            raise
        except Exception as error:
            reason = f"{type(error).__name__} {error}".strip()
            raise ClusterError(t"The cluster lost a work item ({reason}). Run again with {_RESUME}.") from error

    def _wait_for_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except Exception as error:
            raise ClusterError(
                t"The Dask scheduler at {self._address} has no workers, or has stopped. "
                t"Start them and run with {_RESUME}."
            ) from error


class WorkerData:
    """A data set on a worker, with its most recently used folds and their models. It is freed when the run ends."""

    def __init__(self, data: PreparedData, plugins: PluginSnapshot) -> None:
        self.plugins = plugins
        self._data = data
        self._lock = threading.Lock()
        self._get_cached_fold = lru_cache(CACHED_FOLD_COUNT)(partial(Fold, data))

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerData, (self._data, self.plugins)

    def get_fold(self, spec: FoldSpec) -> Fold:
        """Return the fold, from the cache if it is there."""
        with self._lock:
            return self._get_cached_fold(spec)


class _PluginUnpickler:
    """Import the plug-ins on a worker before unpickling, since their functions are pickled by name."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._exit_stack = ExitStack()
        self._imported_digest = ""

    def unpickle(self, payload: bytes, plugins: PluginSnapshot) -> Any:
        with self._lock:
            if plugins.files and plugins.digest != self._imported_digest:
                self._exit_stack.close()
                self._imported_digest = ""
                directory = Path(self._exit_stack.enter_context(TemporaryDirectory(prefix="cupcf-")))
                local_plugins = plugins.extract_to(directory)
                self._exit_stack.enter_context(local_plugins.enable_imports())
                local_plugins.load()
                self._imported_digest = plugins.digest
            return pickle.loads(payload)


_plugin_unpickler = _PluginUnpickler()


def _run_on_worker(data: WorkerData, spec: FoldSpec, payload: bytes, client_fingerprint: str) -> list[Any]:
    if client_fingerprint != compute_code_fingerprint():
        raise ClusterError("A worker has another version of cupcf. Install this one on every worker.")
    work_item: WorkItem[Any] = _plugin_unpickler.unpickle(payload, data.plugins)
    with limit_blas_threads():
        return work_item(data.get_fold(spec), Context())
