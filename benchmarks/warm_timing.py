"""Time a function in a running process. Both cupcf's and the peers' interpreters import this module."""

import timeit

TIME_BUDGET_SECONDS = 3
MAX_RUN_COUNT = 5
# The warm-up is a negligible share of a run that is longer than this.
LONG_RUN_SECONDS = 60


def measure_warm_seconds(function):
    """Call `function` once to load and compile its code, and return the minimum time of the subsequent calls."""
    warm_up_seconds = timeit.timeit(function, number=1)
    if warm_up_seconds > LONG_RUN_SECONDS:
        return warm_up_seconds
    durations = []
    while len(durations) < MAX_RUN_COUNT and sum(durations) < TIME_BUDGET_SECONDS:
        durations.append(timeit.timeit(function, number=1))
    return min(durations)
