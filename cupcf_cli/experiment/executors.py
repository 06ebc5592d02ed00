"""Start the executor that a config asks for."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from cupcf_cli.config.schema import ExecutionConfig
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.parallel.blas import limit_blas_threads
from cupcf_cli.parallel.executor import Executor, ThreadExecutor
from cupcf_cli.parallel.progress import Progress
from cupcf_cli.plugins.loader import PluginSnapshot
lazy from cupcf_cli.experiment.dask_executor import DaskExecutor


@contextmanager
def open_executor(config: ExecutionConfig, plugins: PluginSnapshot, progress: Progress) -> Iterator[Executor[Fold]]:
    """Yield an executor, with the plug-ins importable and BLAS on one thread. Both are restored afterwards."""
    with plugins.enable_imports(), limit_blas_threads():
        executor: Executor[Fold]
        if config.scheduler:
            executor = DaskExecutor(config.scheduler, plugins, progress)
        else:
            executor = ThreadExecutor(config.jobs, progress)
        with closing(executor):
            yield executor
