"""The BLAS thread limit, when several threads call the API at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import cupcf_cli as cf
from cupcf_cli.parallel import blas

TIMEOUT_SECONDS = 60


class ThreadLocalBlas(threading.local):
    """A BLAS such as MKL, in which each thread has its own limit."""

    num_threads = 4

    def set_num_threads(self, limit):
        self.num_threads = limit


@pytest.mark.parametrize("is_thread_local", [False, True])
def test_blas_uses_one_thread_until_the_last_overlapping_call_ends(monkeypatch, ratings_file, is_thread_local):
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    if is_thread_local:
        libraries = [ThreadLocalBlas()]
        monkeypatch.setattr(blas, "_find_blas_libraries", lambda module_count: libraries)
    observed_limits = []
    started_events = {1: threading.Event(), 2: threading.Event()}
    resume_events = {1: threading.Event(), 2: threading.Event()}

    def get_limits():
        return [library.num_threads for library in libraries]

    @cf.method("blocking")
    class Blocking:
        def __init__(self, train, call_id: int = 0):
            if call_id:
                started_events[call_id].set()
                assert resume_events[call_id].wait(TIMEOUT_SECONDS)
            observed_limits.extend(get_limits())

        def predict(self, users, items):
            return np.ones(len(users))

    def run_evaluation(call_id):
        cf.evaluate(data=ratings_file, methods=f"blocking:call_id={call_id}", only_fold=1, jobs=2)

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as first_caller, ThreadPoolExecutor(1) as second_caller:
        original_limits = get_limits()
        run_evaluation(0)
        futures = {}
        for call_id, caller in ((1, first_caller), (2, second_caller)):
            futures[call_id] = caller.submit(run_evaluation, call_id)
            assert started_events[call_id].wait(TIMEOUT_SECONDS)
        for call_id, future in futures.items():  # The first call ends first, and must leave the limit in place.
            resume_events[call_id].set()
            future.result()
        assert observed_limits == [1] * 3 * len(libraries)
        assert get_limits() == original_limits
        assert first_caller.submit(get_limits).result() == second_caller.submit(get_limits).result() == original_limits
        assert 1 not in original_limits
