"""The one loop over folds, which evaluations, timings, draws and audits all use."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from cupcf_cli.experiment.checkpoint import Checkpoint
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.fold_runner import FoldRunner
from cupcf_cli.parallel.blas import inherit_blas_limit
from cupcf_cli.parallel.executor import MAX_CONCURRENT_FOLDS, Executor
from cupcf_cli.splitting.base import PreparedData
from cupcf_cli.splitting.fold_spec import FoldSpec


def run_folds[T](
    process_fold: Callable[[FoldRunner], T],
    consume_result: Callable[[T], None],
    data: PreparedData,
    specs: Sequence[FoldSpec],
    executor: Executor[Fold],
    *,
    max_concurrency: int = MAX_CONCURRENT_FOLDS,
    checkpoint: Checkpoint | None = None,
    checkpoint_prefix: str = "",
) -> None:
    """Process several folds concurrently, and consume their results in order.

    Args:
        process_fold: Computes a fold's result, on a thread of its own. The fold is freed when it returns.
        consume_result: Called with each result, on the calling thread.
        data: The data that the folds divide.
        specs: The folds.
        executor: Runs the folds' work items, and counts the finished folds. It is closed if a fold fails.
        max_concurrency: A limit on concurrent folds, in addition to the executor's.
        checkpoint: Saves finished work items.
        checkpoint_prefix: Distinguishes these folds from others in `checkpoint`.
    """

    def run_fold(fold_index: int) -> T:
        fold = Fold(data, specs[fold_index])
        return process_fold(FoldRunner(fold, executor, checkpoint, f"{checkpoint_prefix}-{fold_index}"))

    concurrency = min(max_concurrency, executor.get_fold_concurrency(len(data.dataset)))
    pool = ThreadPoolExecutor(concurrency, initializer=inherit_blas_limit)
    try:
        for result in pool.map(run_fold, range(len(specs))):
            consume_result(result)
            executor.context.progress.advance_bar()
    except BaseException:
        executor.close()  # The other folds are waiting for their work items, so those are cancelled first.
        raise
    finally:
        pool.shutdown(cancel_futures=True)
